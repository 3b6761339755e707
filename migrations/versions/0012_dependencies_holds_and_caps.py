"""What keeps a job out of its queue at its owner's wish: dependencies, a hold, and a submission's cap."""

from alembic import op

revision = "0012"
down_revision = "0011"
usable_from = "0007"

TABLES = """
ALTER TABLE hub.workloads ADD COLUMN verdict jsonb;
CREATE INDEX workloads_unsuccessful ON hub.workloads (id) WHERE state IN ('failed', 'deleted');

ALTER TABLE hub.submissions ADD COLUMN max_running integer, ADD COLUMN rerun_of uuid;
CREATE INDEX ix_hub_submissions_rerun_of ON hub.submissions (rerun_of);

ALTER TABLE hub.lots
    ADD COLUMN dependencies text NOT NULL DEFAULT '',
    ADD COLUMN on_hold boolean NOT NULL DEFAULT false,
    ADD COLUMN verdict jsonb;

CREATE TABLE hub.reruns (
    workload_id uuid PRIMARY KEY REFERENCES hub.workloads (id) ON DELETE CASCADE,
    rerun_id uuid NOT NULL
);
"""

VIEWS = """
CREATE OR REPLACE VIEW hub.submitted_lots AS
SELECT l.id, l.submission_id, l.namespace, l.job_kind, l.local_queue, l.priority_class, l.priority, l.shape,
       CASE WHEN why.reason IS NULL THEN l.state ELSE 'suspended' END AS state,
       l.cluster_queue,
       CASE WHEN why.reason IS NULL THEN l.message
            WHEN l.on_hold THEN 'It is on hold; `hub release` queues it again'
            ELSE coalesce(l.verdict #>> '{cause,message}', 'It waits for the jobs that it depends on')
       END AS message,
       l.jobs, l.changed_at, s.name AS submission, s.submitter, s.submitted_at,
       why.reason, l.on_hold, l.dependencies, first.id AS first_submission_id, first.max_running,
       l.state = 'waiting' AND why.reason IS NULL AND first.max_running IS NULL AS in_line,
       coalesce((l.verdict ->> 'met_at')::timestamptz, s.submitted_at) AS queued_at
FROM hub.lots l JOIN hub.submissions s ON s.id = l.submission_id
LEFT JOIN hub.submissions first ON first.id = coalesce(s.rerun_of, s.id),
LATERAL (
    SELECT CASE WHEN l.state != 'waiting' THEN NULL
                WHEN l.on_hold THEN 'OnHold'
                WHEN l.dependencies = '' THEN NULL
                WHEN l.verdict IS NULL THEN 'AwaitingDependencies'
                ELSE l.verdict #>> '{cause,reason}'
           END AS reason
) why
WHERE s.phase IN ('sealed', 'announced');

CREATE OR REPLACE VIEW report.pending_workloads AS
SELECT cluster_queue, position, namespace, name, job_kind, job_name, local_queue, priority, submitter, state, reason,
       message, submitted_at, queued_at, id
FROM (
    SELECT w.*, CASE WHEN w.cluster_queue IS NOT NULL THEN sum(w.jobs) OVER (
        PARTITION BY w.cluster_queue
        ORDER BY w.reason != 'Preempting', coalesce(u.score, 0), w.priority DESC, w.queued_at, w.arrival
        ROWS UNBOUNDED PRECEDING
    ) END AS position
    FROM (
        SELECT cluster_queue, namespace, local_queue, priority, queued_at, reason, 1 AS jobs,
               arrival, name, job_kind, job_name, submitter, state, message, submitted_at, id
        FROM hub.workloads WHERE NOT closed AND state IN ('pending', 'inadmissible')
        UNION ALL
        SELECT cluster_queue, namespace, local_queue, priority, queued_at, '', jobs,
               NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL
        FROM hub.submitted_lots WHERE in_line AND jobs > 0
    ) w
    LEFT JOIN hub.local_queue_usage u ON (u.namespace, u.name) = (w.namespace, w.local_queue)
) line
WHERE id IS NOT NULL;

COMMENT ON COLUMN report.backlog.state IS
    'waiting, suspended by a hold or a dependency, held after a restore, refused by the manager, or cancelled';
"""


def upgrade() -> None:
    op.execute(TABLES)
    op.execute(VIEWS)
