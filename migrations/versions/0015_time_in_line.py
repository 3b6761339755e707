"""What the reports lacked: time in line, a namespace's part of a queue, usable capacity, preemptors and warnings."""

from alembic import op

revision = "0015"
down_revision = "0014"
usable_from = "0007"

TABLES = """
CREATE TABLE hub.line_entries (
    workload_id uuid PRIMARY KEY REFERENCES hub.workloads (id) ON DELETE CASCADE,
    at timestamptz NOT NULL
);
INSERT INTO hub.line_entries
SELECT w.id, min(t.at) FROM hub.workloads w JOIN hub.transitions t ON t.workload_id = w.id
WHERE NOT w.closed AND w.state IN ('pending', 'inadmissible', 'reserved') AND t.state IN ('pending', 'inadmissible')
AND t.id > (SELECT max(id) FROM hub.transitions WHERE workload_id = w.id AND state IN ('running', 'suspended'))
GROUP BY w.id;

CREATE TABLE hub.job_warnings (workload_id uuid PRIMARY KEY, of_keys jsonb NOT NULL, never_fits text);

ALTER TABLE hub.preemptions ADD COLUMN by_namespace text, ADD COLUMN by_name text;
ALTER TABLE hub.worker_facts ADD COLUMN drain_by timestamptz, ADD COLUMN drain_message text;
"""

VIEWS = """
CREATE VIEW report.time_in_line AS
SELECT w.id, w.cluster_queue, w.namespace, w.job_name, coalesce(e.at, w.submitted_at) AS waiting_since
FROM hub.workloads w LEFT JOIN hub.line_entries e ON e.workload_id = w.id
WHERE NOT w.closed AND w.state IN ('pending', 'inadmissible', 'reserved');

CREATE VIEW report.namespace_usage AS
SELECT w.namespace, r.cluster_queue, c.flavor, c.resource,
       hub.in_units(c.resource, sum(c.amount - div(c.amount * coalesce(a.reclaimed, 0), greatest(a.count, 1)))) AS used
FROM hub.reservations r JOIN hub.workloads w ON w.id = r.workload_id AND NOT w.closed,
     jsonb_to_recordset(r.assignments) AS a(count numeric, reclaimed numeric, charges jsonb),
     jsonb_to_recordset(a.charges) AS c(flavor text, resource text, amount numeric)
WHERE r.released_at IS NULL GROUP BY 1, 2, 3, 4;

CREATE OR REPLACE VIEW report.worker_clusters AS
SELECT w.name, w.reason = 'Active' AS active, w.reason, w.failed_attempts, w.next_attempt_at, w.message, w.kind,
       f.nodes, coalesce(f.jobs, 0) AS jobs, f.closed, f.restrictions, f.credential_expires_at, f.drain_by
FROM hub.workers w LEFT JOIN hub.worker_facts f USING (name);

CREATE OR REPLACE VIEW report.worker_capacity AS
SELECT f.name AS cluster, r.resource, hub.in_units(r.resource, r.allocatable) AS allocatable,
       hub.in_units(r.resource, r.requested) AS requested, hub.in_units(r.resource, r.used) AS used,
       hub.in_units(r.resource, r.offered) AS offered,
       CASE WHEN w.reason = 'Active' AND f.closed IS NULL
            THEN hub.in_units(r.resource, least(r.allocatable, r.offered)) ELSE 0 END AS usable
FROM hub.worker_facts f LEFT JOIN hub.workers w USING (name),
     jsonb_to_recordset(f.resources)
         AS r(resource text, allocatable float8, requested float8, used float8, offered float8);

CREATE OR REPLACE VIEW report.preemptions AS
SELECT p.at, w.namespace, w.name, w.job_name, w.priority, p.cluster_queue, p.by_cluster_queue, p.worker AS cluster,
       p.ran_seconds, p.reason, p.message, p.workload_id,
       p.by_namespace, preemptor.job_name AS by_job_name, preemptor.id AS by_workload_id
FROM hub.preemptions p LEFT JOIN hub.workloads w ON w.id = p.workload_id
LEFT JOIN LATERAL (
    SELECT id, job_name FROM hub.workloads WHERE (namespace, name) = (p.by_namespace, p.by_name)
    AND coalesce(ended_at, p.at) >= p.at ORDER BY submitted_at LIMIT 1
) preemptor ON true;
"""

# The key "" is the view's own comment.
COMMENTS = {
    "time_in_line": {
        "": "One row for each workload that is pending, inadmissible or reserved",
        "id": "The id in report.workloads",
        "cluster_queue": "The ClusterQueue",
        "namespace": "The namespace of the workload",
        "job_name": "The name of its job; null for a Workload without one",
        "waiting_since": "Its submission, or the end of its last run, hold or wait for a dependency or a cap",
    },
    "namespace_usage": {
        "": "The part of report.queue_usage that each namespace holds",
        "namespace": "The namespace of the workloads",
        "cluster_queue": "The ClusterQueue",
        "flavor": "The ResourceFlavor",
        "resource": "Such as cpu, memory or nvidia.com/gpu",
        "used": "What its workloads hold, in cores, devices, or GiB for bytes",
    },
    "worker_clusters": {
        "jobs": "The workloads of the hub that start, run or stop there",
        "drain_by": "When jobs there are next requeued, for a drain, maintenance or a smaller offer; else null",
    },
    "worker_capacity": {
        "used": "By the workloads of the hub that start, run or stop there",
        "usable": "The less of allocatable and offered; 0 while the worker is closed or not connected",
    },
    "preemptions": {
        "by_namespace": "The namespace of the job that it gave way to; null for a Workload without a job",
        "by_job_name": "The name of that job",
        "by_workload_id": "The id of that job in report.workloads",
    },
    "waits": {
        "": "The time in line before the first start, of the jobs that started in a minute, an hour or a day",
    },
}


def upgrade() -> None:
    op.execute(TABLES)
    op.execute(VIEWS)
    for view, comments in COMMENTS.items():
        for column, comment in comments.items():
            subject = f'COLUMN report.{view}."{column}"' if column else f"VIEW report.{view}"
            op.execute(f"COMMENT ON {subject} IS '{comment}'")
