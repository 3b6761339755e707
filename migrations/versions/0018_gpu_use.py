"""Samples of GPU use, each attempt's totals of them, and how the sampling of each worker stands."""

from alembic import op

revision = "0018"
down_revision = "0017"
usable_from = "0007"

HOURS = """
    gpu_hours double precision NOT NULL,
    busy_gpu_hours double precision NOT NULL,
    idle_gpu_hours double precision NOT NULL"""

TABLES = f"""
CREATE TABLE hub.gpu_use (
    attempt_id text PRIMARY KEY REFERENCES hub.attempts ON DELETE CASCADE,
    workload_id uuid NOT NULL,
    namespace text NOT NULL,
    worker text NOT NULL,
    job_kind text,
    sampled_from timestamptz NOT NULL,
    sampled_at timestamptz NOT NULL,
    {HOURS},
    idle_cost numeric,
    peak_memory_gib double precision,
    gpus integer NOT NULL,
    utilization double precision NOT NULL,
    memory_gib double precision,
    idle_since timestamptz,
    listed_until timestamptz
);
CREATE INDEX gpu_use_by_workload ON hub.gpu_use (workload_id);
CREATE INDEX gpu_use_by_time ON hub.gpu_use (sampled_at);
CREATE INDEX gpu_use_listed ON hub.gpu_use (listed_until) WHERE listed_until IS NOT NULL;

CREATE TABLE hub.gpu_samples (
    attempt_id text REFERENCES hub.attempts ON DELETE CASCADE,
    step_seconds integer,
    at timestamptz,
    {HOURS},
    memory_gib double precision,
    PRIMARY KEY (attempt_id, step_seconds, at)
);
CREATE INDEX gpu_samples_by_time ON hub.gpu_samples (step_seconds, at);

CREATE TABLE hub.gpu_sampling (
    worker text PRIMARY KEY,
    address text,
    reason text NOT NULL,
    message text NOT NULL,
    since timestamptz NOT NULL,
    checked_at timestamptz NOT NULL,
    expires_at timestamptz NOT NULL,
    gpus integer,
    pods integer,
    unread_pods integer
);
"""

# Postgres leaves out a LEFT JOIN whose columns a query does not use.
VIEWS = """
CREATE VIEW report.gpu_use AS
SELECT u.namespace, u.job_kind, w.job_name, w.submitter, w.local_queue, r.cluster_queue, u.worker AS cluster,
       a.number, a.outcome, u.gpus, u.gpu_hours, 100 * u.busy_gpu_hours / u.gpu_hours AS mean_utilization,
       u.peak_memory_gib, u.idle_gpu_hours, trim_scale(round(u.idle_cost, 9)) AS idle_cost,
       u.sampled_from, u.sampled_at, u.attempt_id, u.workload_id
FROM hub.gpu_use u
LEFT JOIN hub.workloads w ON w.id = u.workload_id
LEFT JOIN hub.attempts a ON a.id = u.attempt_id
LEFT JOIN hub.reservations r ON r.id = a.reservation_id;

CREATE VIEW report.idle_jobs AS
SELECT u.namespace, u.job_kind, w.job_name, w.submitter, w.local_queue, r.cluster_queue, u.worker AS cluster,
       a.number, u.gpus, u.utilization, u.memory_gib, u.idle_since, u.sampled_at, u.idle_gpu_hours,
       trim_scale(round(u.idle_cost, 9)) AS idle_cost, u.attempt_id, u.workload_id
FROM hub.gpu_use u
JOIN hub.attempts a ON a.id = u.attempt_id
JOIN hub.workloads w ON w.id = u.workload_id
JOIN hub.reservations r ON r.id = a.reservation_id
WHERE u.listed_until > now() AND a.ended_at IS NULL;

CREATE VIEW report.gpu_samples AS
SELECT w.namespace, w.job_kind, w.job_name, a.number, a.worker AS cluster, s.step_seconds, s.at, s.gpu_hours,
       s.idle_gpu_hours, 100 * s.busy_gpu_hours / s.gpu_hours AS utilization, s.memory_gib, s.attempt_id, a.workload_id
FROM hub.gpu_samples s
LEFT JOIN hub.attempts a ON a.id = s.attempt_id
LEFT JOIN hub.workloads w ON w.id = a.workload_id;

CREATE VIEW report.gpu_sampling AS
SELECT worker AS cluster, address, reason = 'Sampling' AS working, reason, message, since, checked_at,
       gpus, pods, unread_pods
FROM hub.gpu_sampling WHERE expires_at > now();
"""

ATTEMPT = {
    "namespace": "The namespace of the job",
    "job_kind": "Such as Job or PyTorchJob",
    "job_name": "The name of the job",
    "number": "Of the attempt, from 1",
    "cluster": "The worker",
    "attempt_id": "The id in report.attempts",
    "workload_id": "The id in report.workloads",
}
TOTALS = {
    **ATTEMPT,
    "submitter": "Who created the job",
    "local_queue": "The LocalQueue that the job names",
    "cluster_queue": "The ClusterQueue whose quota the attempt holds or held",
    "gpus": "How many GPUs or MIG instances the latest sample had",
    "idle_gpu_hours": "Of the whole attempt: the hours in which a GPU was below gpuUse.idlePercent",
    "idle_cost": "Of those hours, at the prices of their time; null if none had a price",
    "sampled_at": "The time of the latest sample",
}

# The key "" is the view's own comment.
COMMENTS = {
    "gpu_use": {
        "": "One row for each attempt whose GPUs were sampled. Time without a reading is in none of its figures",
        **TOTALS,
        "outcome": "How the attempt ended; null while it runs",
        "gpu_hours": "The hours that have readings",
        "mean_utilization": "In percent, over those hours",
        "peak_memory_gib": "The most that was used on one GPU; null if that is not exported",
        "sampled_from": "When the time of the first sample began",
    },
    "idle_jobs": {
        "": "One row for each running attempt whose GPUs have all been below gpuUse.idlePercent for gpuUse.idleAfter",
        **TOTALS,
        "utilization": "In percent, the mean of its GPUs in the latest sample",
        "memory_gib": "The most that was used on one GPU in the latest sample",
        "idle_since": "The time of the first of its unbroken idle samples",
    },
    "gpu_samples": {
        "": "One row for each attempt and period with a sample. The periods overlap, so choose one step_seconds",
        **ATTEMPT,
        "step_seconds": "The length of the period: 300 or 3600",
        "at": "When the period began",
        "gpu_hours": "The hours that have readings",
        "idle_gpu_hours": "Those in which a GPU was below gpuUse.idlePercent",
        "utilization": "In percent, the mean over gpu_hours",
        "memory_gib": "The most that was used on one GPU",
    },
    "gpu_sampling": {
        "": "One row for each worker that has a Prometheus, while a replica leads",
        "cluster": "The worker",
        "address": "Of its Prometheus; null if the annotation cannot be read",
        "working": "Whether the latest try went well",
        "reason": "Sampling, or the trouble as one word",
        "message": "The same for people, with what to check",
        "since": "When the reason became this one",
        "checked_at": "The time of the latest try",
        "gpus": "How many GPUs or MIG instances the answer had, whoever uses them",
        "pods": "How many pods of jobs have held GPUs there for long enough to have metrics",
        "unread_pods": "How many of those have none",
    },
}


def upgrade() -> None:
    op.execute(TABLES)
    op.execute(VIEWS)
    for view, comments in COMMENTS.items():
        for column, comment in comments.items():
            subject = f'COLUMN report.{view}."{column}"' if column else f"VIEW report.{view}"
            op.execute(f"COMMENT ON {subject} IS '{comment}'")
