"""What `benchmarks.history.reports` asks of `hub jobs` and `hub wait`, in the terms of history.sql."""

_FILTERS = (
    "",
    *(f"--state {state}" for state in ("failed", "running", "cancelled")),
    *(f"--queue {queue}" for queue in ("gpu", "queue-7", "no-such-queue")),
    *(f"-l {selector}" for selector in ("project=project-7", "project=none", "no-such-label")),
    *(f"--user {user}" for user in ("user-7", "nobody")),
    "--since 2h",
    "--since 61d --until 60d",
    "--state failed --user user-7 --queue gpu -l project=project-21",
)
_SEARCHES = ("train-123456", "train-7777", "no-such-job", "train-1", "user-77 queue-3")


def of_history(namespace: str) -> dict[str, list[str]]:
    def lines(*options: str) -> list[str]:
        return [f"jobs {where} {option}".strip() for where in (f"-n {namespace}", "-A") for option in options]

    return {
        "lists of jobs": lines(*_FILTERS),
        "searches": lines(*_SEARCHES),
        "lists that no index serves": lines("zz", "-l !project"),
    }


OF_THE_SWEEP = ["jobs -n team-0 -s sweep", "jobs -n team-0 -s sweep --state failed", "wait -n team-0 -s sweep"]
OF_THE_BACKLOG = [
    "jobs -n team-1",
    "jobs -n team-1 -s held",
    "wait -n team-1 -s held --timeout 0",
    "jobs -n team-1 point-123456",
    "jobs -n team-1 -l project=none",
]

FILL_BACKLOG = """
    WITH submission AS (
        INSERT INTO hub.submissions (id, name, submitter, home, caller, fingerprint, phase, received, submitted_at)
        VALUES ('5eed0000-0000-4000-8000-000100000000', 'held', 'user-1', 'team-1', '{"user": "user-1"}', '',
                'announced', %(count)s, now())
        RETURNING id
    ), lot AS (
        INSERT INTO hub.lots (
            submission_id, namespace, job_kind, local_queue, priority, shape, state, message, jobs, changed_at, on_hold
        ) SELECT id, 'team-1', 'Job', 'gpu', 0, '', 'waiting', '', %(count)s, now(), true FROM submission RETURNING id
    )
    INSERT INTO hub.backlog (lot_id, number, name, manifest)
    SELECT lot.id, n, 'point-' || n, replace(%(manifest)s, 'NAME', 'point-' || n)
    FROM lot, generate_series(0, %(count)s - 1) n"""
MANIFEST = (
    '{"apiVersion":"batch/v1","kind":"Job","metadata":{"name":"NAME","namespace":"team-1","labels":'
    '{"kueue.x-k8s.io/queue-name":"gpu","project":"project-1"}},"spec":{"template":{"spec":{"restartPolicy":"Never",'
    '"containers":[{"name":"main","image":"trainer:1","command":["python","train.py","--run","NAME"],'
    '"resources":{"limits":{"nvidia.com/gpu":"1"}}}]}}}}'
)
EMPTY_BACKLOG = "TRUNCATE hub.backlog; DELETE FROM hub.submissions WHERE name = 'held'"
