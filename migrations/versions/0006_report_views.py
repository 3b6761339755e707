"""The views over those tables, and a comment on every view and column of the schema report."""

from alembic import op

revision = "0006"
down_revision = "0005"

ACCOUNT = (
    "day, namespace, submitter, job_kind, local_queue, cluster_queue, worker AS cluster, flavor, resource, "
    "hours, lost_hours"
)
FACET = "facet, value, day, namespace, job_kind, cluster_queue, resource, hours, lost_hours"

VIEWS = f"""
CREATE OR REPLACE VIEW report.worker_clusters AS
SELECT w.name, w.reason = 'Active' AS active, w.reason, w.failed_attempts, w.next_attempt_at, w.message, w.kind,
       f.nodes, coalesce(f.jobs, 0) AS jobs, f.closed, f.restrictions, f.credential_expires_at
FROM hub.workers w LEFT JOIN hub.worker_facts f USING (name);

CREATE VIEW report.worker_capacity AS
SELECT f.name AS cluster, r.resource, hub.in_units(r.resource, r.allocatable) AS allocatable,
       hub.in_units(r.resource, r.requested) AS requested, hub.in_units(r.resource, r.used) AS used,
       hub.in_units(r.resource, r.offered) AS offered
FROM hub.worker_facts f,
     jsonb_to_recordset(f.resources)
         AS r(resource text, allocatable float8, requested float8, used float8, offered float8);

CREATE VIEW report.connection_history AS
SELECT worker AS cluster, at, reason = 'Active' AS active, reason, message, failed_attempts, id
FROM hub.connection_changes;

CREATE VIEW report.offers AS
SELECT o.namespace, o.name, o.worker AS cluster, o.state, o.expires_at, r.resource,
       hub.in_units(r.resource, r.offered) AS offered, hub.in_units(r.resource, r.used) AS used, r.price
FROM hub.offers o
LEFT JOIN jsonb_to_recordset(o.resources) AS r(resource text, offered float8, used float8, price float8) ON true;

CREATE VIEW report.garbage_collections AS
SELECT at, worker AS cluster, kind, namespace, name, uid FROM hub.collections;

CREATE VIEW report.preemptions AS
SELECT p.at, w.namespace, w.name, w.job_name, w.priority, p.cluster_queue, p.by_cluster_queue, p.worker AS cluster,
       p.ran_seconds, p.reason, p.message, p.workload_id
FROM hub.preemptions p LEFT JOIN hub.workloads w ON w.id = p.workload_id;

CREATE VIEW report.exit_codes AS
SELECT w.namespace, w.job_name, a.number, c.pod, c.name AS container, c.node, c.exit_code, c.reason,
       c.attempt_id, a.workload_id
FROM hub.containers c
JOIN hub.attempts a ON a.id = c.attempt_id
JOIN hub.workloads w ON w.id = a.workload_id;

CREATE VIEW report.pending_workloads AS
SELECT w.cluster_queue,
       CASE WHEN w.cluster_queue IS NOT NULL THEN row_number() OVER (
           PARTITION BY w.cluster_queue
           ORDER BY w.reason != 'Preempting', coalesce(u.score, 0), w.priority DESC, w.queued_at, w.arrival
       ) END AS position,
       w.namespace, w.name, w.job_kind, w.job_name, w.local_queue, w.priority, w.submitter, w.state, w.reason,
       w.message, w.submitted_at, w.queued_at, w.id
FROM hub.workloads w
LEFT JOIN hub.local_queue_usage u ON (u.namespace, u.name) = (w.namespace, w.local_queue)
WHERE NOT w.closed AND w.state IN ('pending', 'inadmissible');

CREATE VIEW report.queue_usage AS
SELECT cluster_queue, q.cohort, flavor, resource, hub.in_units(resource, sum(used)) AS used,
       hub.in_units(resource, sum(nominal)) AS nominal_quota,
       hub.in_units(resource, greatest(0, sum(used) - sum(nominal))) AS borrowed
FROM (
    SELECT q.name AS cluster_queue, each.flavor, each.resource, 0 AS used, each.nominal
    FROM hub.cluster_queues q, jsonb_to_recordset(q.quotas) AS each(flavor text, resource text, nominal numeric)
    UNION ALL
    SELECT cluster_queue, charge->>'flavor', charge->>'resource',
           (charge->'amount')::numeric - div((charge->'amount')::numeric * reclaimed, greatest(pods, 1)), 0
    FROM (
        SELECT cluster_queue, jsonb_array_elements(assignment->'charges') AS charge,
               (assignment->'count')::numeric AS pods, coalesce((assignment->'reclaimed')::numeric, 0) AS reclaimed
        FROM (
            SELECT cluster_queue, jsonb_array_elements(assignments) AS assignment
            FROM hub.reservations WHERE released_at IS NULL
        ) assignments
    ) charges
) amounts
LEFT JOIN hub.cluster_queues q ON q.name = cluster_queue
GROUP BY cluster_queue, q.cohort, flavor, resource;

CREATE VIEW report.queue_history AS
SELECT at, step_seconds, cluster_queue, pending, admitted FROM hub.queue_samples;

CREATE VIEW report.queue_usage_history AS
SELECT at, step_seconds, cluster_queue, flavor, resource, hub.in_units(resource, used) AS used,
       hub.in_units(resource, nominal) AS nominal_quota
FROM hub.quota_samples;

CREATE VIEW report.waits AS
SELECT at, step_seconds, cluster_queue, started, p50 AS p50_seconds, p90 AS p90_seconds, p99 AS p99_seconds,
       longest AS max_seconds
FROM hub.waits;

CREATE VIEW report.resource_hours AS
SELECT {ACCOUNT} FROM hub.daily_usage
UNION ALL
SELECT {ACCOUNT} FROM hub.unsettled_usage;

CREATE VIEW report.resource_hours_by_label AS
SELECT label, value, {ACCOUNT} FROM hub.daily_label_usage
UNION ALL
SELECT key, value, {ACCOUNT} FROM hub.unsettled_usage, jsonb_each_text(labels);

CREATE VIEW report.resource_hours_by_facet AS
SELECT {FACET} FROM hub.daily_facet_usage
UNION ALL
SELECT {FACET} FROM hub.unsettled_usage, hub.facets(submitter, local_queue, flavor, worker, labels);
"""

UNITS = "in cores, devices, or GiB for bytes"

# For a column that means the same in every view, unless the view says otherwise.
COMMON = {
    "cluster": "The worker, or (manager)",
    "cluster_queue": "The ClusterQueue",
    "cohort": "The ClusterQueue's cohort, if any",
    "failed_attempts": "Tries to connect that have failed in a row",
    "flavor": "The ResourceFlavor",
    "job_kind": "The kind of its job; null for a Workload without one",
    "job_name": "The name of its job; null for a Workload without one",
    "local_queue": "The LocalQueue that it was submitted to",
    "message": "The cause, as a sentence",
    "name": "The name of the Workload",
    "namespace": "The workload's namespace",
    "nominal_quota": f"The queue's own quota, {UNITS}",
    "number": "Which attempt of the workload, from 1",
    "priority": "Higher goes first",
    "reason": "The cause, as one word",
    "resource": "Such as cpu, memory or nvidia.com/gpu",
    "step_seconds": "A sample is the first of an hour (3600), else of five minutes (300), else of ten seconds (10)",
    "submitted_at": "When it was created on the manager",
    "submitter": "The Kubernetes user who submitted it",
    "workload_id": "The id in report.workloads",
}
HOURS = {
    "day": "The day in UTC",
    "flavor": "The ResourceFlavor; null for a resource that is not charged to quota",
    "hours": f"Requests, {UNITS}, times the hours that attempts ran. Running ones count until now",
    "lost_hours": "The same from the loss of contact with a worker until the attempt was given up. Not in hours",
}

# The key "" is the view's own comment.
COMMENTS = {
    "workloads": {
        "": "One row for each job that was queued, and for each Workload without a job",
        "state": "pending, inadmissible, suspended, reserved, admitted, running, stopping, succeeded, failed, deleted",
        "cluster": "The worker that has it, or that had it last if it has ended",
        "labels": "The job's labels",
        "started_at": "When its latest attempt started",
        "ended_at": "When it succeeded, failed or was deleted",
        "attempts": "How many attempts it has had",
        "id": "Unique, also when a name is used again",
    },
    "attempts": {
        "": "One row for each try at running a workload on a worker",
        "assigned_at": "When the hub chose the worker",
        "started_at": "When the hub released the job there; null if it never did",
        "ended_at": "When the hub saw the end; or when the job says that it finished, if that is over 30 s earlier",
        "outcome": "Null while it lasts; then succeeded, failed, deleted, suspended, evicted, preempted, lost, refused",
        "id": "The label federation.hub/attempt on the remote job and its pods",
    },
    "transitions": {
        "": "One row whenever a workload's state or reason changes",
        "at": "When it changed",
        "state": "The new state",
        "id": "Gives the order",
    },
    "exit_codes": {
        "": "One row for each container that an attempt had when its job was removed from the worker",
        "pod": "The pod on the worker",
        "container": "The container's name",
        "node": "The node that the pod was on",
        "exit_code": "Null if the container had not ended",
        "reason": "Its state, such as Completed, Error, OOMKilled or Running",
        "attempt_id": "The id in report.attempts",
    },
    "pending_workloads": {
        "": "One row for each workload that waits for quota",
        "position": "Its place in the ClusterQueue's line, from 1; null if it has no ClusterQueue",
        "state": "pending, or inadmissible if something must be mended first",
        "queued_at": "Its age in the line: the submission, or an eviction that sent it to the back",
        "id": "The id in report.workloads",
    },
    "preemptions": {
        "": "One row whenever a workload had to give way to another",
        "at": "When it was told to stop",
        "cluster_queue": "The victim's ClusterQueue",
        "by_cluster_queue": "The ClusterQueue of the workload that it gave way to",
        "ran_seconds": "How long its attempt had run",
    },
    "cluster_queues": {
        "": "One row for each ClusterQueue",
        "name": "The ClusterQueue",
        "pending": "Workloads that are pending or inadmissible",
        "admitted": "Workloads that hold quota",
        "reserved": "Those of them that wait for an admission check or a worker's queue",
        "active": "Whether it admits workloads",
    },
    "queue_usage": {
        "": "Use against quota now, for each ClusterQueue, flavor and resource",
        "used": f"What its workloads hold, {UNITS}",
        "borrowed": "The part of used above nominal_quota",
    },
    "queue_history": {
        "": "Samples of each ClusterQueue's counts. Older ones are thinned out",
        "at": "When it was sampled",
        "pending": "Workloads that were pending or inadmissible",
        "admitted": "Workloads that held quota",
    },
    "queue_usage_history": {
        "": "Samples of report.queue_usage. Older ones are thinned out",
        "at": "When it was sampled",
        "used": f"What its workloads held, {UNITS}",
    },
    "waits": {
        "": "The time from submission to first start, of the jobs that started in a minute, an hour or a day",
        "at": "The start of the period",
        "step_seconds": "Its length: 60, 3600 or 86400. Each job counts in all three, so choose one",
        "started": "How many jobs started for the first time",
        "p50_seconds": "The median wait",
        "p90_seconds": "The 90th percentile",
        "p99_seconds": "The 99th percentile",
        "max_seconds": "The longest wait",
    },
    "resource_hours": {"": "Resource-hours by day. Several rows can have the same keys, so sum them"} | HOURS,
    "resource_hours_by_label": {
        "": "report.resource_hours once for each label of a job. Choose one of history.usageLabels, and sum",
        "label": "The label's key",
        "value": "The label's value",
    }
    | HOURS,
    "resource_hours_by_facet": {
        "": "The same hours in far fewer rows, split by one thing at a time. Choose one facet, and sum",
        "facet": "submitter, local_queue, flavor or cluster, as in report.resource_hours; or label:KEY",
        "value": "Of that column or label",
    }
    | HOURS,
    "worker_clusters": {
        "": "One row for each worker",
        "name": "The MultiKueueCluster",
        "active": "Whether the hub is connected to it",
        "next_attempt_at": "When the hub tries to connect again",
        "kind": "Plain or Queued; null until it has connected",
        "nodes": "Its usable nodes; null if the hub does not see them",
        "jobs": "The hub's workloads that run there or are on their way",
        "closed": "Why it gets no new work, such as a cordon; else null",
        "restrictions": "What the hub's account may not do there, and what that costs; else null",
        "credential_expires_at": "When the credential in its kubeconfig expires, if it says",
    },
    "worker_capacity": {
        "": "What each worker has of each resource, and how much is in use",
        "allocatable": f"Of its usable nodes, {UNITS}; null if the hub does not see them",
        "requested": "By all pods on those nodes, the hub's and other people's",
        "used": "By the hub's workloads",
        "offered": "The limit that its offers set; null if there is none",
    },
    "connection_history": {
        "": "One row whenever the state of a worker's connection changes, or a try fails",
        "at": "When it changed",
        "active": "Whether the hub was connected from then on",
        "id": "Gives the order",
    },
    "outages": {
        "": "One row for each worker that cannot be reached now",
        "since": "When contact was lost",
        "seconds": "How much of that counts towards losing it. It stops at the timeout",
        "fate": "open, held by the brake, lost or forgotten",
    },
    "offers": {
        "": "One row for each resource of each ResourceOffer",
        "namespace": "The offer's namespace",
        "name": "The offer's name",
        "cluster": "The worker; null while no ForeignCluster has the offer's cluster id",
        "state": "Live, Pending, ManualActionRequired, Refused, Withdrawn, Expired or Ignored",
        "expires_at": "When it ends by itself, if ever",
        "offered": f"The amount, {UNITS}",
        "used": "The part that the hub's workloads use",
        "price": "For one such unit, if the offer gives one",
    },
    "garbage_collections": {
        "": "One row for each orphan that the hub deleted on a worker",
        "at": "When it was deleted",
        "kind": "Its kind",
        "namespace": "Its namespace",
        "name": "Its name",
        "uid": "Its UID on the worker",
    },
    "audits": {
        "": "One row for each difference in quota use that the audit repaired",
        "at": "When it was repaired",
        "place": "memory or database",
    },
}


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def upgrade() -> None:
    op.execute(VIEWS)
    connection = op.get_bind()
    for view, own in COMMENTS.items():
        op.execute(f"COMMENT ON VIEW report.{view} IS {_literal(own[''])}")
        for column in connection.exec_driver_sql(f"SELECT * FROM report.{view} LIMIT 0").keys():  # noqa: SIM118
            op.execute(f'COMMENT ON COLUMN report.{view}."{column}" IS {_literal((COMMON | own)[column])}')
