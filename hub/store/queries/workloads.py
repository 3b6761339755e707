"""Finding workloads, and one workload's story."""

from collections import Counter
from collections.abc import Sequence

from hub.api import quantity
from hub.api.model import Json
from hub.store.db.database import Transaction
from hub.store.queries.rows import Scope, rows

_COLUMNS = """
    r.id::text, r.namespace, r.name, r.job_kind, r.job_name, r.state, r.reason, r.message, r.cluster AS worker,
    r.local_queue, r.cluster_queue, r.priority, r.submitter, r.submitted_at, r.started_at, r.ended_at, r.attempts,
    r.time_limit_seconds, r.reserved_start, r.reserved_worker, r.estimated_start, r.estimate_basis, r.estimate_message,
    r.estimated_at, w.pod_sets"""
_SOURCE = "hub.workloads w JOIN report.workloads r USING (id)"
_SEARCHED = ("coalesce(job_name, name)", "namespace", "submitter", "cluster_queue")
_MOST_NAMESAKES = 20
_MOST_STEPS = 1000


async def search(
    transaction: Transaction, scope: Scope, words: Sequence[str], states: Sequence[str], queue: str, limit: int
) -> list[Json]:
    """The newest first. Each word must be part of the name, namespace, submitter or ClusterQueue."""
    tests = [scope.condition]
    tests += ["state = ANY(CAST(:states AS text[]))"] * bool(states) + ["cluster_queue = :queue"] * bool(queue)
    parameters = scope.parameters | {"states": list(states), "queue": queue, "limit": limit}
    for number, word in enumerate(words):
        literal = word.replace("\\", "\\\\").replace("%", "\\%").replace("_", "\\_")
        parameters |= {f"word{number}": f"%{literal}%", f"lower{number}": f"%{literal.lower()}%"}
        likes = (f"{c} LIKE :{'word' if c == 'submitter' else 'lower'}{number}" for c in _SEARCHED)
        tests.append(f"({' OR '.join(likes)})")
    order = "ORDER BY submitted_at DESC, arrival DESC LIMIT :limit"
    parts = ["NOT closed"] + ["closed"] * (not states or bool({"succeeded", "failed", "deleted"} & set(states)))
    found = " UNION ALL ".join(
        f"(SELECT id, submitted_at, arrival FROM hub.workloads WHERE {part} AND {' AND '.join(tests)} {order})"
        for part in parts
    )
    statement = f"""
        SELECT {_COLUMNS} FROM {_SOURCE} WHERE id = ANY(ARRAY(SELECT id FROM ({found}) found {order}))
        ORDER BY w.submitted_at DESC, w.arrival DESC"""
    return [_with_requests(row) for row in await rows(transaction, statement, **parameters)]


async def named(transaction: Transaction, scope: Scope, name: str, workload_id: str | None) -> list[Json]:
    """The workloads of jobs with that name, and Workloads with it. Open ones come first, then the newest."""
    statement = f"""
        SELECT {_COLUMNS}, r.labels, w.closed, w.source_uid FROM {_SOURCE} WHERE id = ANY(ARRAY(
            SELECT id FROM hub.workloads WHERE {scope.condition}
            AND (job_name = :name OR name = :name) {"AND id = :id" if workload_id else ""}
            ORDER BY closed, submitted_at DESC, arrival DESC LIMIT {_MOST_NAMESAKES}
        )) ORDER BY r.ended_at IS NOT NULL, w.submitted_at DESC, w.arrival DESC"""
    found = await rows(transaction, statement, **scope.parameters, name=name, id=workload_id)
    return [_with_requests(row) for row in found]


async def position(transaction: Transaction, workload: Json) -> Json | None:
    statement = """
        SELECT max(position) FILTER (WHERE id = :id) AS position, count(*) + (
            SELECT coalesce(sum(jobs), 0) FROM hub.submitted_lots WHERE cluster_queue = :queue AND state = 'waiting'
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


async def open_counts(transaction: Transaction, scope: Scope) -> list[Json]:
    statement = f"""
        SELECT state, reason, count(*) AS count, min(submitted_at) AS oldest FROM hub.workloads
        WHERE NOT closed AND ended_at IS NULL AND {scope.condition} GROUP BY 1, 2
        UNION ALL
        SELECT CASE WHEN state = 'waiting' AND message = '' THEN 'pending' ELSE 'inadmissible' END,
               CASE state WHEN 'waiting' THEN 'InBacklog' ELSE initcap(state) || 'InBacklog' END,
               sum(jobs), min(submitted_at)
        FROM hub.submitted_lots WHERE state != 'cancelled' AND jobs > 0 AND {scope.condition} GROUP BY 1, 2
        ORDER BY 3 DESC, 1, 2"""
    return await rows(transaction, statement, **scope.parameters)


async def with_reason(transaction: Transaction, scope: Scope, reasons: Sequence[str], limit: int) -> list[Json]:
    """Those that have not ended, in the order of the reasons and then the oldest first."""
    statement = f"""
        SELECT namespace, coalesce(job_name, name) AS name, reason, message FROM hub.workloads
        WHERE NOT closed AND ended_at IS NULL AND {scope.condition} AND reason = ANY(CAST(:reasons AS text[]))
        ORDER BY array_position(CAST(:reasons AS text[]), reason), submitted_at, arrival LIMIT :limit"""
    return await rows(transaction, statement, **scope.parameters, reasons=list(reasons), limit=limit)


def _with_requests(row: Json) -> Json:
    pod_sets, total = row.pop("podSets"), Counter[str]()
    for pod_set in pod_sets:
        total.update({resource: amount * pod_set["count"] for resource, amount in pod_set["requests"]})
    requests = {resource: quantity.text(resource, amount) for resource, amount in sorted((+total).items())}
    return row | {"pods": sum(pod_set["count"] for pod_set in pod_sets), "requests": requests}
