"""One page of a list of jobs.

A job's row leaves the backlog only after its workload is committed, under the same id and in the same place of the
order. So the backlog is read first: a job that moves meanwhile is found twice rather than not at all.
"""

from datetime import datetime
from typing import NamedTuple

from hub.api.model import Json
from hub.lifecycle.model.backlog import job_id, number_of, submission_of
from hub.lifecycle.model.records import ENDED
from hub.store.db.database import Transaction
from hub.store.queries.arrivals import Place
from hub.store.queries.job_list import items
from hub.store.queries.job_list.filters import IN_BACKLOG, Conditions, JobFilter
from hub.store.queries.rows import Scope, rows
from hub.store.schema import job_ids

_NEWEST_FIRST = "ORDER BY submitted_at DESC, arrival DESC, id DESC"
_LAST_NUMBER = 2**31 - 1
_RECENT_FOR_EACH_ROW = 40
_JOB_ID = job_ids.job_id_of("l.submission_id", "b.number")
_NOT_CREATED = f"NOT EXISTS (SELECT FROM hub.workloads WHERE id = {_JOB_ID} OFFSET 0)"


class Submitted(NamedTuple):
    """A submission, or one of its reruns."""

    id: str
    at: datetime


async def newest(
    transaction: Transaction, wanted: JobFilter, after: Place | None, limit: int
) -> list[tuple[Place, Json]]:
    where = Conditions(wanted)
    is_older = highest_number = None
    if after:
        at, arrival, last_id = map(where.bound, after)
        # The first of the two is what the index can answer.
        is_older = f"""(submitted_at, arrival) <= ({at}, {arrival})
            AND ((submitted_at, arrival) < ({at}, {arrival}) OR id < CAST({last_id} AS uuid))"""
        highest_number = f"CASE WHEN l.submitted_at < {at} THEN {_LAST_NUMBER} ELSE {arrival} END"
    statement = f"""
        SELECT b.* FROM hub.submitted_lots l, LATERAL (
            SELECT * FROM (
                SELECT l.submitted_at, b.number AS arrival, {_JOB_ID} AS id FROM hub.backlog b
                WHERE b.lot_id = l.id AND b.number <= {highest_number or _LAST_NUMBER}
                  AND {where.on_backlog_row()} AND {_NOT_CREATED}
            ) its WHERE {is_older or "true"} ORDER BY arrival DESC LIMIT {limit}
        ) b
        WHERE l.jobs > 0 AND l.id IN (
            SELECT id FROM hub.submitted_lots l WHERE {where.on_group(IN_BACKLOG)}
            {f"AND submitted_at <= {where.bound(after.submitted_at)}" if after else ""}
        ) ORDER BY b.submitted_at DESC, b.arrival DESC, b.id DESC LIMIT {limit}"""
    in_backlog = await items.in_backlog(transaction, await rows(transaction, statement, **where.parameters))
    found = [] if wanted.only_backlog else await _newest_workloads(transaction, wanted, where, is_older, limit)
    return _merged(in_backlog, await items.of_workloads(transaction, found), newest_first=True)[:limit]


async def _newest_workloads(
    transaction: Transaction, wanted: JobFilter, where: Conditions, is_older: str | None, limit: int
) -> list[Json]:
    async def among(source: str, fence: str = "") -> list[Json]:
        matching = f"SELECT submitted_at, arrival, id FROM {source} AND {where.on_workload()} {fence}"
        statement = f"SELECT * FROM ({matching}) matching {_NEWEST_FIRST} LIMIT {limit}"
        return await rows(transaction, statement, **where.parameters)

    older = f"hub.workloads WHERE {is_older or 'true'}"
    found = await among(f"{older} AND NOT closed")
    if not _may_be_closed(wanted):
        return found
    if not wanted.is_by_label_or_queue:
        return found + await among(f"{older} AND closed")
    # Postgres would walk the history by age for any label or queue that it takes to be common, and read every row if
    # that is rare or old. So only the latest stretch is walked. OFFSET then has it find all matches by their index.
    until = f"AND submitted_at < {where.bound(wanted.until)}" if wanted.until else ""
    stretch = f"SELECT * FROM {older} AND closed {until} ORDER BY submitted_at DESC, arrival DESC"
    recent = await among(f"({stretch} FETCH FIRST {_RECENT_FOR_EACH_ROW * limit} ROWS WITH TIES) recent WHERE true")
    return found + (recent if len(recent) == limit else await among(f"{older} AND closed", "OFFSET 0"))


async def submitted_as(transaction: Transaction, scope: Scope, name: str) -> list[Submitted]:
    """The oldest first. Several users may have given one name."""
    statement = f"""
        SELECT DISTINCT submission_id::text AS id, submitted_at AS at FROM hub.submitted_lots
        WHERE {scope.condition} AND submission = :name ORDER BY 2, 1"""
    return [Submitted(**row) for row in await rows(transaction, statement, **scope.parameters, name=name)]


async def of_submission(
    transaction: Transaction, wanted: JobFilter, parts: list[Submitted], after: Place | None, limit: int
) -> list[tuple[Place, Json]]:
    """In the order in which they were submitted, without the runs that later ones have replaced."""
    page: list[tuple[Place, Json]] = []
    for part in parts:
        stopped_in = (after.submitted_at, submission_of(after.id)) if after else None
        if len(page) == limit or (stopped_in and (part.at, part.id) < stopped_in):
            continue
        first = number_of(after.id) + 1 if after and stopped_in == (part.at, part.id) else 0
        page += await _of_part(transaction, wanted, part, first, limit - len(page))
    return page


async def _of_part(
    transaction: Transaction, wanted: JobFilter, part: Submitted, first: int, limit: int
) -> list[tuple[Place, Json]]:
    where = Conditions(wanted)
    place = f"CAST({where.bound(part.at)} AS timestamptz) AS submitted_at, 0 AS arrival"
    statement = f"""
        SELECT {place}, b.* FROM hub.submitted_lots l, LATERAL (
            SELECT {_JOB_ID} AS id FROM hub.backlog b
            WHERE b.lot_id = l.id AND b.number >= {first} AND {where.on_backlog_row()} AND {_NOT_CREATED}
            ORDER BY b.number LIMIT {limit}
        ) b WHERE l.submission_id = {where.bound(part.id)} AND l.jobs > 0 AND {where.on_group(IN_BACKLOG)}
        ORDER BY b.id LIMIT {limit}"""
    in_backlog = await items.in_backlog(transaction, await rows(transaction, statement, **where.parameters))
    lowest, highest = (where.bound(job_id(part.id, min(number, 2**32 - 1))) for number in (first, _LAST_NUMBER))
    statement = f"""
        SELECT {place}, id FROM hub.workloads w
        WHERE id BETWEEN {lowest} AND {highest} AND {where.on_workload()}
          {"" if _may_be_closed(wanted) else "AND NOT closed"}
          AND NOT EXISTS (SELECT FROM hub.reruns WHERE workload_id = w.id OFFSET 0)
        ORDER BY id LIMIT {limit}"""
    found = [] if wanted.only_backlog else await rows(transaction, statement, **where.parameters)
    return _merged(in_backlog, await items.of_workloads(transaction, found), newest_first=False)[:limit]


def _may_be_closed(wanted: JobFilter) -> bool:
    return not wanted.states or not ENDED.isdisjoint(wanted.states)


def _merged(*parts: list[tuple[Place, Json]], newest_first: bool) -> list[tuple[Place, Json]]:
    """Of a job that was found twice, the later sighting stays."""
    by_id = {place.id: (place, item) for part in parts for place, item in part}
    return sorted(by_id.values(), key=lambda each: each[0], reverse=newest_first)
