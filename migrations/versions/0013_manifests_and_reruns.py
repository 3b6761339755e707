"""What is kept of a job so that it can run again, its parameters, and a submission's counts."""

from alembic import op

revision = "0013"
down_revision = "0012"
usable_from = "0007"

TABLES = """
CREATE TABLE hub.manifests (
    workload_id uuid PRIMARY KEY REFERENCES hub.workloads (id) ON DELETE CASCADE,
    manifest text NOT NULL
);

CREATE TABLE hub.parameters (id uuid PRIMARY KEY, parameters json NOT NULL);

ALTER TABLE hub.backlog ADD COLUMN replaces uuid;

CREATE TABLE hub.submission_sizes (
    submission_id uuid REFERENCES hub.submissions (id) ON DELETE CASCADE,
    namespace text,
    job_kind text,
    jobs integer NOT NULL,
    PRIMARY KEY (submission_id, namespace, job_kind)
);
INSERT INTO hub.submission_sizes
SELECT s.id, min(l.namespace), min(l.job_kind), s.received
FROM hub.submissions s JOIN hub.lots l ON l.submission_id = s.id
GROUP BY s.id HAVING count(DISTINCT (l.namespace, l.job_kind)) = 1;
"""

# A job's row leaves the backlog a moment after its workload is committed. Until then only the row is counted.
VIEWS = """
CREATE OR REPLACE VIEW report.submissions AS
SELECT l.namespace, l.submission, l.job_kind, coalesce(first.submitter, l.submitter) AS submitter, l.submitted_at,
       l.waiting, l.held, l.refused, l.cancelled, w.active, w.succeeded, w.failed, w.deleted, l.message, l.suspended,
       greatest(size.jobs - l.jobs - w.jobs, 0) AS forgotten, greatest(size.jobs, l.jobs + w.jobs) AS total,
       first.max_running, w.reruns
FROM (
    SELECT coalesce(s.rerun_of, s.id) AS first_id, l.namespace, l.submission, l.job_kind,
           min(l.submitter) AS submitter, min(l.submitted_at) AS submitted_at,
           array_agg(DISTINCT s.id) AS submission_ids, sum(jobs) AS jobs,
           coalesce(sum(jobs) FILTER (WHERE state = 'waiting'), 0) AS waiting,
           coalesce(sum(jobs) FILTER (WHERE state = 'suspended'), 0) AS suspended,
           coalesce(sum(jobs) FILTER (WHERE state = 'held'), 0) AS held,
           coalesce(sum(jobs) FILTER (WHERE state = 'refused'), 0) AS refused,
           coalesce(sum(jobs) FILTER (WHERE state = 'cancelled'), 0) AS cancelled,
           coalesce(max(message) FILTER (WHERE state != 'cancelled' AND jobs > 0), '') AS message
    FROM hub.submitted_lots l JOIN hub.submissions s ON s.id = l.submission_id GROUP BY 1, 2, 3, 4
) l
LEFT JOIN hub.submissions first ON first.id = l.first_id
LEFT JOIN hub.submission_sizes size
    ON (size.submission_id, size.namespace, size.job_kind) = (l.first_id, l.namespace, l.job_kind),
LATERAL (
    SELECT count(*) FILTER (WHERE NOT replaced) AS jobs, count(*) FILTER (WHERE replaced) AS reruns,
           count(*) FILTER (WHERE NOT replaced AND ended_at IS NULL) AS active,
           count(*) FILTER (WHERE NOT replaced AND state = 'succeeded') AS succeeded,
           count(*) FILTER (WHERE NOT replaced AND state = 'failed') AS failed,
           count(*) FILTER (WHERE NOT replaced AND state = 'deleted') AS deleted
    FROM unnest(l.submission_ids) AS own(id), LATERAL (
        SELECT w.namespace, w.job_kind, w.state, w.ended_at, r.workload_id IS NOT NULL AS replaced
        FROM hub.workloads w
        LEFT JOIN hub.reruns r ON r.workload_id = w.id
            AND r.workload_id BETWEEN own.id AND (left(own.id::text, 28) || 'ffffffff')::uuid
        WHERE w.id BETWEEN own.id AND (left(own.id::text, 28) || 'ffffffff')::uuid AND (w.closed OR NOT EXISTS (
            SELECT FROM (SELECT * FROM hub.backlog WHERE name = w.job_name COLLATE "C" OFFSET 0) b
            JOIN hub.lots its ON its.id = b.lot_id
            WHERE its.submission_id = own.id AND lpad(to_hex(b.number), 8, '0') = right(w.id::text, 8)
        )) OFFSET 0
    ) its WHERE (its.namespace, its.job_kind) = (l.namespace, l.job_kind)
) w;

CREATE VIEW report.parameters AS
SELECT w.namespace, s.name AS submission, w.job_kind, w.job_name, w.state, p.parameters::jsonb AS parameters,
       EXISTS (SELECT FROM hub.reruns WHERE workload_id = w.id) AS replaced, w.id
FROM hub.submissions s
JOIN hub.workloads w ON w.id BETWEEN s.id AND (left(s.id::text, 28) || 'ffffffff')::uuid
JOIN hub.parameters p ON p.id = w.id
UNION ALL
SELECT b.namespace, b.submission, b.job_kind, b.job_name, b.state, p.parameters::jsonb, false, b.id
FROM report.backlog b JOIN hub.parameters p ON p.id = b.id
WHERE NOT EXISTS (SELECT FROM hub.workloads WHERE id = b.id);
"""

# The key "" is the view's own comment.
COMMENTS = {
    "submissions": {
        "": "One row for each submission with its reruns, namespace and kind of job",
        "suspended": "Jobs in the backlog that are on hold, or wait for their dependencies",
        "forgotten": "Jobs without a record: it was pruned, or they ended between a backup and its restore",
        "total": "All of its jobs. The counts from waiting to forgotten add up to it",
        "max_running": "How many of its jobs may run at once; null for any number",
        "reruns": "Runs that a later run has replaced. They are in no other count",
    },
    "parameters": {
        "": "One row for each job that hub submit --params made, in the backlog or since",
        "namespace": "The namespace of the job",
        "submission": "The name of its submission",
        "job_kind": "Its kind",
        "job_name": "Its name",
        "state": "As in report.workloads, or until it is created, as in report.backlog",
        "parameters": "Its row of the file: an object with a text for each column",
        "replaced": "Whether it has been run again, so that a later row stands for it",
        "id": "Its id in report.workloads or report.backlog",
    },
}


def upgrade() -> None:
    op.execute(TABLES)
    op.execute(VIEWS)
    for view, comments in COMMENTS.items():
        for column, comment in comments.items():
            subject = f'COLUMN report.{view}."{column}"' if column else f"VIEW report.{view}"
            op.execute(f"COMMENT ON {subject} IS '{comment}'")
