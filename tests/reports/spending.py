"""A namespace whose GPUs have a price and whose cores have none, with budgets, a failure and an idle job."""

from datetime import UTC, datetime, timedelta

from hub.api import resources
from tests.support.fleets.gpu_fleet import GPU, ours
from tests.support.objects import manifests
from tests.support.waiting import eventually

_IDLE = """
    INSERT INTO hub.gpu_use (
        attempt_id, workload_id, namespace, worker, job_kind, sampled_from, sampled_at, gpu_hours, busy_gpu_hours,
        idle_gpu_hours, idle_cost, gpus, utilization, idle_since, listed_until
    )
    SELECT id, workload_id, namespace, cluster, 'Job', now() - interval '4 hours', now(), 16, 2,
           12, 1234.5, 4, 1.5, now() - interval '3 hours', now() + interval '1 day'
    FROM report.attempts WHERE namespace = %s AND job_name = 'notebook'"""


class Spending:
    def __init__(self, fleet, user):
        self.user, self.team, self.namespace = user, user.team, user.team.name
        team, today = user.team, datetime.now(UTC).date()
        # They cover the run, even if it crosses midnight.
        self.days = {"from": str(today - timedelta(days=1)), "to": str(today + timedelta(days=1))}
        team.make(resources.RESOURCE_FLAVORS, metadata={"annotations": ours(prices=f"{GPU}=3600000")})
        team.queue(resourceGroups=[manifests.resource_group({team.name: {"cpu": 10, GPU: 2}})])
        roomy = ours(budget="cost=5000000000/month")
        # One of nothing is spent at any time of day.
        spent = ours(budget=f"{GPU}=0h/day", on_budget_spent="LowerPriority")
        fleet.manager.patch(resources.CLUSTER_QUEUES, team.name, {"metadata": {"annotations": roomy}})
        fleet.manager.patch(resources.LOCAL_QUEUES, "queue", {"metadata": {"annotations": spent}}, team.name)
        eventually(lambda: len(team.sql("SELECT 1 FROM report.budgets WHERE %s IN (namespace, queue)", team.name)) == 2)
        user.create("fine", "sleep 1", requests={"cpu": 1, GPU: 1})
        user.create("broken", "sleep 1; exit 1", requests={"cpu": 1, GPU: 1})
        user.create("wide", requests={GPU: 3})
        # Without GPUs, so that its cost does not grow. The sampling itself is tested with a real Prometheus elsewhere.
        team.run("notebook")
        team.sql(_IDLE, team.name)
        team.reaches("fine", "succeeded")
        team.reaches("broken", "failed")
        eventually(lambda: all(team.attempts(name)[0][1] for name in ("fine", "broken")))

    def cost(self, *jobs):
        """By the attempts' own times: a thousand for each second of a GPU."""
        attempts = [attempt for job in jobs for attempt in self.team.rows("attempts", job, "number")]
        return sum(1000 * (attempt["ended_at"] - attempt["started_at"]).total_seconds() for attempt in attempts)
