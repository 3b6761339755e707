"""What a list says of the jobs that were found for it."""

from hub.api.model import Json
from hub.lifecycle.model.backlog import number_of, submission_of
from hub.store.db.database import Transaction
from hub.store.queries.arrivals import Place
from hub.store.queries.backlog import JOB_COLUMNS
from hub.store.queries.rows import rows
from hub.store.queries.workloads import COLUMNS, SOURCE, with_requests
from hub.store.schema import job_ids

_MOST_BYTES_OF_MANIFESTS = 2**23


async def of_workloads(transaction: Transaction, found: list[Json]) -> list[tuple[Place, Json]]:
    places = _places(found)
    statement = f"""
        SELECT {COLUMNS}, result.exit_code, result.exit_reason,
               (SELECT name FROM hub.submissions WHERE id = {job_ids.submission_of("w.id")}) AS submission,
               (SELECT parameters FROM hub.parameters WHERE id = w.id) AS parameters
        FROM {SOURCE}, LATERAL (
            SELECT exit_code, exit_reason FROM report.job_results WHERE workload_id = w.id OFFSET 0
        ) result WHERE w.id = ANY(CAST(:ids AS uuid[]))"""
    listed = await rows(transaction, statement, ids=list(places)) if places else []
    for row in listed:
        row |= {"number": number_of(row["id"]) if row["submission"] else None, "inBacklog": False}
    return [(places[row["id"]], with_requests(row)) for row in listed]


async def in_backlog(transaction: Transaction, found: list[Json]) -> list[tuple[Place, Json]]:
    """`manifest` is null for those that come after too many bytes of manifests, and so belong on a later page."""
    places = _places(found)
    statement = f"""
        SELECT found.id::text, {JOB_COLUMNS}, l.submission_id::text, l.changed_at,
               CASE WHEN in_line THEN l.queued_at END AS waiting_since, true AS in_backlog,
               (SELECT parameters FROM hub.parameters WHERE id = found.id) AS parameters,
               CASE WHEN sum(octet_length(b.manifest)) OVER (ORDER BY found.turn) - octet_length(b.manifest)
                   < {_MOST_BYTES_OF_MANIFESTS} THEN b.manifest END AS manifest
        FROM unnest(CAST(:ids AS uuid[]), CAST(:submissions AS uuid[]), CAST(:numbers AS integer[]))
            WITH ORDINALITY AS found(id, submission_id, number, turn)
        JOIN hub.submitted_lots l USING (submission_id)
        JOIN hub.backlog b ON (b.lot_id, b.number) = (l.id, found.number)"""
    # Not by its group, from which a job may have been moved to another since it was found.
    where = {"submissions": list(map(submission_of, places)), "numbers": list(map(number_of, places))}
    listed = await rows(transaction, statement, ids=list(places), **where) if places else []
    return [(places[row["id"]], row) for row in listed]


def _places(found: list[Json]) -> dict[str, Place]:
    return {str(row["id"]): Place(row["submittedAt"], row["arrival"], str(row["id"])) for row in found}
