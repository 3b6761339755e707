"""Estimated starts, and their columns in report.workloads beside the time limit and the reserved start."""

from alembic import op

revision = "0010"
down_revision = "0009"
usable_from = "0007"

TABLES = """
CREATE TABLE hub.start_estimates (
    workload_id uuid PRIMARY KEY,
    cluster_queue text NOT NULL,
    attempts integer NOT NULL,
    start timestamptz,
    basis text NOT NULL,
    message text NOT NULL,
    estimated_at timestamptz NOT NULL
);

CREATE TABLE hub.truncated_queues (cluster_queue text PRIMARY KEY, estimated_at timestamptz NOT NULL);

CREATE INDEX workloads_finished_by_submitter ON hub.workloads (namespace, left(coalesce(submitter, ''), 200), ended_at)
WHERE state IN ('succeeded', 'failed');
"""

# An estimate counts only for the wait that it was made for: in that queue, and after that many attempts.
VIEW = """
CREATE OR REPLACE VIEW report.workloads AS
SELECT w.namespace, w.name, w.job_name, w.cluster_queue, w.state,
       CASE WHEN a.ended_at IS NULL OR w.ended_at IS NOT NULL THEN a.worker END AS cluster,
       w.reason, w.message, w.job_kind, w.local_queue, w.priority, w.submitter, w.labels,
       w.submitted_at, a.started_at, w.ended_at, coalesce(a.number, 0) AS attempts, w.id,
       least(w.deadline_seconds, w.queue_seconds, CASE
           WHEN w.max_seconds IS NULL OR w.ended_at IS NOT NULL THEN w.max_seconds
           ELSE greatest(1, ceil(w.max_seconds - coalesce((w.timing ->> 'ran_seconds')::float8, 0)))::integer
       END) AS time_limit_seconds,
       reserved.start AS reserved_start,
       CASE WHEN reserved.start IS NOT NULL THEN w.reserved_start ->> 'worker' END AS reserved_worker,
       least(e.start, reserved.start) AS estimated_start,
       coalesce(other.basis, e.basis) AS estimate_basis,
       CASE other.basis
           WHEN 'ReservedStart' THEN 'Its start is reserved. It may start earlier, but later only if work of a higher '
                                     || 'priority arrives, capacity is lost or a job is slow to stop'
           WHEN 'NotQueued' THEN 'It is not in its queue'
           WHEN 'WorkerQueue' THEN 'A worker''s own queue decides when it starts'
           WHEN 'HasQuota' THEN 'It has its quota, and waits for its admission checks or for a worker'
           WHEN 'TooFarBack' THEN 'It is too far back in its queue'
           WHEN 'NotYet' THEN 'The hub has not estimated it yet'
           ELSE e.message
       END AS estimate_message,
       CASE WHEN other.basis = 'TooFarBack' THEN t.estimated_at ELSE e.estimated_at END AS estimated_at
FROM hub.workloads w
LEFT JOIN LATERAL (
    SELECT * FROM hub.attempts WHERE workload_id = w.id ORDER BY number DESC LIMIT 1
) a ON true
LEFT JOIN hub.start_estimates e ON e.workload_id = w.id AND w.state = 'pending'
    AND e.cluster_queue = w.cluster_queue AND e.attempts = coalesce(a.number, 0)
LEFT JOIN hub.truncated_queues t ON t.cluster_queue = w.cluster_queue AND t.estimated_at >= w.queued_at
CROSS JOIN LATERAL (
    SELECT CASE WHEN w.state = 'pending' AND NOT (w.reserved_start ->> 'is_open_ended')::boolean
                THEN (w.reserved_start ->> 'at')::timestamptz END AS start
) reserved
CROSS JOIN LATERAL (
    SELECT CASE
        WHEN w.state IN ('inadmissible', 'suspended') THEN 'NotQueued'
        WHEN w.state = 'reserved' AND w.search -> 'nominations' != '[]' THEN 'WorkerQueue'
        WHEN w.state = 'reserved' THEN 'HasQuota'
        WHEN w.state != 'pending' THEN NULL
        WHEN reserved.start <= coalesce(e.start, 'infinity') THEN 'ReservedStart'
        WHEN e.basis IS NOT NULL THEN NULL
        WHEN t.cluster_queue IS NOT NULL THEN 'TooFarBack'
        ELSE 'NotYet'
    END AS basis
) other;
"""

COMMENTS = {
    "time_limit_seconds": "How long its present or next admission can last; null without a limit",
    "reserved_start": "When it starts at the latest, while it is pending and has a reserved start",
    "reserved_worker": "The worker on which room is kept for that start",
    "estimated_start": "When it is expected to start, never after reserved_start; null if the hub cannot know",
    "estimate_basis": "ReservedStart, TimeLimits or History, or why there is no time; null unless it waits",
    "estimate_message": "The same, as a sentence",
    "estimated_at": "When a forecast first gave this estimate; null if none has looked at this wait",
}


def upgrade() -> None:
    op.execute(TABLES)
    op.execute(VIEW)
    for column, comment in COMMENTS.items():
        op.execute(f"COMMENT ON COLUMN report.workloads.{column} IS '{comment}'")
