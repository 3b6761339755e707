"""Finding workloads, and one workload's story."""

from collections import Counter

from hub.api import keys, quantity
from hub.api.model import Json
from hub.store.db.database import Transaction
from hub.store.queries.accounting.budgets import IS_HELD
from hub.store.queries.backlog import JOB_COLUMNS
from hub.store.queries.rows import Scope, rows

_DRAIN = """
    FROM hub.worker_facts WHERE name = r.cluster AND w.state IN ('admitted', 'running')
    AND coalesce(r.started_at + r.time_limit_seconds * interval '1s', 'infinity') > drain_by"""
COLUMNS = f"""
    r.id::text, r.namespace, r.name, r.job_kind, r.job_name, r.state, r.reason, r.message, r.cluster AS worker,
    r.local_queue, r.cluster_queue, r.priority, r.submitter, r.submitted_at, r.started_at, r.ended_at, r.attempts,
    r.time_limit_seconds, r.reserved_start, r.reserved_worker, r.estimated_start, r.estimate_basis, r.estimate_message,
    r.estimated_at, w.lowered_from, w.pod_sets, (SELECT waiting_since FROM report.time_in_line WHERE id = w.id),
    (SELECT drain_by {_DRAIN}), (SELECT drain_message {_DRAIN}), (
        SELECT jsonb_object_agg(a.pod_set, a.count ORDER BY reserved_at)
        FROM hub.reservations, jsonb_to_recordset(assignments) AS a(pod_set text, count bigint)
        WHERE workload_id = w.id AND (released_at IS NULL OR released_at >= w.ended_at)
    ) AS admitted_pods"""
SOURCE = "hub.workloads w JOIN report.workloads r USING (id)"
_MOST_NAMESAKES = 20
_MOST_STEPS = 1000


async def named(transaction: Transaction, scope: Scope, name: str, workload_id: str | None) -> list[Json]:
    """The workloads of jobs with that name, and Workloads with it. Open ones come first, then the newest."""
    statement = f"""
        SELECT {COLUMNS}, r.labels, r.labels ->> :label AS submission, w.closed, w.source_uid
        FROM {SOURCE} WHERE id = ANY(ARRAY(
            SELECT id FROM hub.workloads WHERE {scope.condition}
            AND (job_name = :name OR name = :name) {"AND id = :id" if workload_id else ""}
            ORDER BY closed, submitted_at DESC, arrival DESC LIMIT {_MOST_NAMESAKES}
        )) ORDER BY r.ended_at IS NOT NULL, w.submitted_at DESC, w.arrival DESC"""
    found = await rows(transaction, statement, **scope.parameters, name=name, id=workload_id, label=keys.SUBMISSION)
    return [with_requests(row) for row in found]


async def named_in_backlog(transaction: Transaction, scope: Scope, name: str) -> list[Json]:
    statement = f"""
        SELECT {JOB_COLUMNS}, CASE WHEN in_line THEN l.queued_at END AS waiting_since,
               l.id AS lot, l.submission_id::text, l.changed_at, b.manifest, (
                   SELECT reason FROM hub.workloads
                   WHERE l.message != '' AND {IS_HELD} AND namespace = l.namespace AND message = l.message LIMIT 1
               ) AS held_by
        FROM hub.submitted_lots l JOIN hub.backlog b ON b.lot_id = l.id
        WHERE {scope.condition} AND b.name = :name ORDER BY submitted_at DESC LIMIT {_MOST_NAMESAKES}"""
    return await rows(transaction, statement, **scope.parameters, name=name)


async def position(transaction: Transaction, workload: Json) -> Json | None:
    statement = """
        SELECT max(position) FILTER (WHERE id = :id) AS position, count(*) + (
            SELECT coalesce(sum(jobs), 0) FROM hub.submitted_lots WHERE cluster_queue = :queue AND in_line
        ) AS of
        FROM report.pending_workloads WHERE cluster_queue = :queue"""
    (row,) = await rows(transaction, statement, id=workload["id"], queue=workload["clusterQueue"])
    return row if row["position"] else None


async def attempts(transaction: Transaction, workload: Json) -> list[Json]:
    statement = """
        SELECT id, number, cluster AS worker, cluster_queue, assigned_at, started_at, ended_at, outcome, message,
               (SELECT array_agg(DISTINCT exit_code) FROM hub.containers
                WHERE attempt_id = a.id AND exit_code IS NOT NULL) AS exit_codes
        FROM report.attempts a WHERE workload_id = :id ORDER BY number, assigned_at"""
    return await rows(transaction, statement, id=workload["id"])


async def transitions(transaction: Transaction, workload: Json) -> list[Json]:
    """The latest, if there are very many."""
    statement = f"""
        SELECT at, state, reason, message, cluster AS worker FROM report.transitions
        WHERE workload_id = :id ORDER BY id DESC LIMIT {_MOST_STEPS}"""
    return (await rows(transaction, statement, id=workload["id"]))[::-1]


async def interruptions(transaction: Transaction, workload: Json) -> list[Json]:
    """Each time that it had to stop without having ended, the oldest first. Quota alone can be preempted too."""
    statement = """
        SELECT p.at, a.number AS attempt, p.cluster AS worker, 'preempted' AS outcome, p.reason, p.message,
               p.ran_seconds, (
                   SELECT json_build_object('namespace', namespace, 'name', job_name, 'kind', job_kind, 'id', id)
                   FROM hub.workloads WHERE id = p.by_workload_id
               ) AS preemptor
        FROM report.preemptions p LEFT JOIN hub.attempts a ON a.workload_id = p.workload_id AND a.worker = p.cluster
            AND p.at BETWEEN a.assigned_at AND coalesce(a.ended_at, p.at)
        WHERE p.workload_id = :id AND coalesce(a.outcome, '') NOT IN ('succeeded', 'failed')
        UNION ALL
        SELECT t.at, a.number, a.worker, a.outcome, t.reason, t.message,
               greatest(0, date_part('epoch', t.at - a.started_at)), NULL
        FROM hub.attempts a JOIN (
            SELECT DISTINCT ON (attempt_id) * FROM hub.transitions WHERE workload_id = :id AND state = 'stopping'
            ORDER BY attempt_id, id
        ) t ON t.attempt_id = a.id
        WHERE a.workload_id = :id AND a.outcome IN ('evicted', 'lost', 'suspended') ORDER BY 1"""
    return await rows(transaction, statement, id=workload["id"])


async def warnings(transaction: Transaction, workload: Json) -> list[str]:
    found = await rows(transaction, "SELECT * FROM hub.job_warnings WHERE workload_id = :id", id=workload["id"])
    return [text for row in found for text in (*row["ofKeys"], row["neverFits"]) if text]


def with_requests(row: Json) -> Json:
    """Of the pods that it was admitted with, which can be fewer than it asked for."""
    pod_sets, admitted, total = row.pop("podSets"), row.pop("admittedPods") or {}, Counter[str]()
    counts = [admitted.get(pod_set["name"], pod_set["count"]) for pod_set in pod_sets]
    for pod_set, count in zip(pod_sets, counts, strict=True):
        total.update({resource: amount * count for resource, amount in pod_set["requests"]})
    requests = {resource: quantity.text(resource, amount) for resource, amount in sorted((+total).items())}
    return row | {"pods": sum(counts), "requestedPods": sum(each["count"] for each in pod_sets), "requests": requests}
