"""What the leader reads and writes as it turns the backlog into jobs. Nobody else changes a sealed submission."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from hub.api.resources import Key
from hub.lifecycle.model.backlog import (
    CreateExpectation,
    GroupKey,
    GroupState,
    JobGroup,
    job_id,
    number_of,
    submission_of,
)
from hub.lifecycle.model.verdict import VERDICT, Verdict
from hub.store.backlog.tables import backlog, groups, is_submitted, submissions
from hub.store.db.columns import Json
from hub.store.db.database import Transaction
from hub.store.schema.tables import workloads

_GROUP_KEY = groups.c[GroupKey._fields]
_FIRST = sa.select(sa.func.min(backlog.c.number)).where(backlog.c.lot_id == groups.c.id).scalar_subquery()
_WAITING = (
    sa.select(groups.c.id, groups.c.submission_id, *submissions.c["name", "caller", "submitted_at"])
    .add_columns(*groups.c["cluster_queue", "message", "jobs"], _FIRST, groups.c.verdict, *_GROUP_KEY)
    .join(submissions)
    .where(is_submitted, groups.c.state == GroupState.WAITING.value, groups.c.jobs > 0)
)
_ANNOUNCE = sa.text("UPDATE hub.submissions SET phase = 'announced' WHERE phase = 'sealed' RETURNING id::text")
_WANTED = """
    unnest(CAST(:submissions AS uuid[]), CAST(:numbers AS integer[])) AS wanted(submission_id, number)
    JOIN hub.lots l USING (submission_id)"""
_ROWS = sa.text(f"""
    SELECT l.submission_id::text, b.number, b.name, l.state, s.submitted_at, l.verdict,
           l.{", l.".join(GroupKey._fields)}
    FROM {_WANTED} JOIN hub.backlog b ON (b.lot_id, b.number) = (l.id, wanted.number)
    JOIN hub.submissions s ON s.id = l.submission_id""")
_DROP = sa.text(f"""
    WITH gone AS (
        DELETE FROM hub.backlog b USING {_WANTED} WHERE (b.lot_id, b.number) = (l.id, wanted.number) RETURNING lot_id
    )
    UPDATE hub.lots SET jobs = jobs - fewer, changed_at = now()
    FROM (SELECT lot_id, count(*) AS fewer FROM gone GROUP BY 1) counted WHERE id = lot_id""")
_DESCRIBE = sa.text("""
    UPDATE hub.lots l SET (cluster_queue, priority, message) = (new.cluster_queue, new.priority, new.message)
    FROM jsonb_populate_recordset(CAST(NULL AS hub.lots), :rows) new WHERE l.id = new.id""").bindparams(
    sa.bindparam("rows", type_=Json)
)
_JUDGE = sa.text("""
    UPDATE hub.lots l SET verdict = new.verdict FROM jsonb_populate_recordset(CAST(NULL AS hub.lots), :rows) new
    WHERE l.id = new.id RETURNING l.submission_id::text""").bindparams(sa.bindparam("rows", type_=Json))


class Row(NamedTuple):
    id: str
    name: str
    manifest: str


async def announce(transaction: Transaction) -> list[str]:
    """The submissions that were sealed since this was last asked."""
    return list(await transaction.scalars(_ANNOUNCE))


async def waiting_groups(transaction: Transaction, of: Collection[str] | None = None) -> list[JobGroup]:
    found = await transaction.execute(_WAITING if of is None else _WAITING.where(groups.c.submission_id.in_(of)))
    return [
        JobGroup(group, submission, name, caller, at, GroupKey(*key), queue, message, jobs, first, _verdict(verdict))
        for group, submission, name, caller, at, queue, message, jobs, first, verdict, *key in found
    ]


async def front(transaction: Transaction, group: JobGroup, count: int) -> list[Row]:
    query = sa.select(*backlog.c["number", "name", "manifest"]).where(
        backlog.c.lot_id == group.id, backlog.c.number >= group.first
    )
    found = await transaction.execute(query.order_by(backlog.c.number).limit(count))
    return [Row(job_id(group.submission_id, number), name, manifest) for number, name, manifest in found]


async def expectations(
    transaction: Transaction, ids: Collection[str]
) -> dict[str, tuple[CreateExpectation, GroupState]]:
    """For those of the jobs that the backlog still has."""
    found = {}
    for submission, number, name, state, at, verdict, *rest in await transaction.execute(_ROWS, _wanted(ids)):
        job, group_key = job_id(submission, number), GroupKey(*rest)
        key = Key(group_key.namespace, name)
        expectation = CreateExpectation(job, group_key.job_kind, key, at, group_key, _verdict(verdict))
        found[job] = (expectation, GroupState(state))
    return found


async def recorded(transaction: Transaction, ids: Collection[str]) -> dict[str, str]:
    """For those of the jobs that have become workloads: the UID that each had on the manager."""
    among = sa.any_(sa.literal(list(ids), sa.ARRAY(workloads.c.id.type)))
    found = await transaction.execute(sa.select(*workloads.c["id", "source_uid"]).where(workloads.c.id == among))
    return {row.id: row.source_uid for row in found}


async def drop(transaction: Transaction, ids: Collection[str]) -> None:
    await transaction.execute(_DROP, _wanted(ids))


async def describe(transaction: Transaction, changed: Sequence[JobGroup]) -> None:
    rows = [
        {
            "id": group.id,
            "cluster_queue": group.cluster_queue,
            "priority": group.group_key.priority,
            "message": group.message,
        }
        for group in changed
    ]
    if rows:
        await transaction.execute(_DESCRIBE, {"rows": rows})


async def save_verdicts(transaction: Transaction, verdicts: Mapping[int, Verdict]) -> list[str]:
    """Gives their submissions."""
    rows = [{"id": group, "verdict": VERDICT.dump_python(verdict, mode="json")} for group, verdict in verdicts.items()]
    return list(await transaction.scalars(_JUDGE, {"rows": rows}))


def _verdict(stored: object) -> Verdict | None:
    return VERDICT.validate_python(stored)


def _wanted(ids: Collection[str]) -> dict[str, object]:
    return {"submissions": list(map(submission_of, ids)), "numbers": list(map(number_of, ids))}
