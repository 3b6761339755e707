"""What `benchmarks.history.reports` asks about costs, budgets and waste, in the terms of history.sql."""

from datetime import UTC, datetime, timedelta

DASHBOARD = "costs"

# The load's queues have the budgets. `status` shows them.
COMMANDS = [
    *(f"usage -A --cost --month last --by month,user,worker -o {output}" for output in ("table", "csv", "json")),
    "usage -n team-7 --cost --month last --by user,worker",
    *(f"usage -A --cost --from 90d --by {groups}" for groups in ("month,namespace", "label:project")),
    *(f"waste {where} --month last" for where in ("-A", "-n team-7", "-A --sort cost", "-A --resource gpu")),
    "waste -A --from 90d",
    "status",
]

_RECENT = "sampled_at > now() - interval '30 days'"
_LAST_WEEK = "sampled_at > now() - interval '7 days'"
GPU_QUERIES = [
    "SELECT * FROM report.idle_jobs",
    f"SELECT * FROM report.gpu_use WHERE {_RECENT} ORDER BY idle_gpu_hours DESC LIMIT 20",
    f"SELECT namespace, sum(idle_gpu_hours) FROM report.gpu_use WHERE {_RECENT} GROUP BY 1",
    f"SELECT submitter, sum(idle_gpu_hours), sum(idle_cost) FROM report.gpu_use WHERE {_LAST_WEEK} GROUP BY 1",
]
SAMPLES_OF_A_JOB = "SELECT * FROM report.gpu_samples WHERE namespace = '{}' AND job_name = '{}' AND step_seconds = 3600"


def pages() -> list[str]:
    month = f"month={datetime.now(UTC).replace(day=1) - timedelta(days=1):%Y-%m}"
    views = (month, f"{month}&by=user&then=worker", f"{month}&view=waste", f"{month}&view=waste&sort=cost")
    return [f"costs?{view}" for view in (*views, "view=budgets")]
