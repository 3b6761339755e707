"""Storing a submission, part by part. Any replica does this; it is the leader's only once it is sealed."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from hub.api.model import Json
from hub.lifecycle.model.backlog import GroupKey, GroupState, new_submission_id
from hub.store.backlog.tables import Phase, groups, is_submitted, submissions
from hub.store.db.database import Transaction

# Each group has a job or more on the manager, so further shapes share one group.
MOST_SHAPES = 32

# With OFFSET the names are looked up first, even while the statistics say that the groups are small.
_NAMESAKES = sa.text("""
    SELECT b.name, l.namespace, l.job_kind, s.name
    FROM (SELECT * FROM hub.backlog WHERE name = ANY(string_to_array(:names, ' ')) OFFSET 0) b
    JOIN hub.lots l ON l.id = b.lot_id JOIN hub.submissions s ON s.id = l.submission_id
    WHERE l.state IN ('waiting', 'held') AND (s.id = :id OR s.phase IN ('sealed', 'announced'))""")


class Identity(NamedTuple):
    name: str
    submitter: str
    home: str
    """The namespace in which the command was run. Its manifests may name others."""


class Submission(NamedTuple):
    id: str
    fingerprint: str
    phase: str
    received: int


class Entry(NamedTuple):
    name: str
    group_key: GroupKey
    manifest: str


async def find(transaction: Transaction, identity: Identity) -> Submission | None:
    """Locks it, so that a part which is sent twice is stored once."""
    own = submissions.c
    query = sa.select(*own[Submission._fields]).where(
        sa.tuple_(*own[Identity._fields]) == identity, own.phase != Phase.ABANDONED.value
    )
    row = (await transaction.execute(query.with_for_update())).first()
    return Submission(*row) if row else None


async def begin(transaction: Transaction, identity: Identity, caller: Json, fingerprint: str) -> Submission:
    """Or finds the one that has begun already."""
    values = identity._asdict() | {"id": new_submission_id(), "caller": caller}
    fresh = {"fingerprint": fingerprint, "phase": Phase.RECEIVING.value, "received": 0, "submitted_at": sa.func.now()}
    await transaction.execute(insert(submissions).values(values | fresh).on_conflict_do_nothing())
    found = await find(transaction, identity)
    assert found
    return found


async def namespaces_with(transaction: Transaction, name: str, besides: Submission) -> set[str]:
    """In which another submission has that name."""
    others = (submissions.c.name == name) & (submissions.c.id != besides.id) & is_submitted
    return set(await transaction.scalars(sa.select(groups.c.namespace).join(submissions).where(others)))


async def stock_of(transaction: Transaction, submitter: str) -> tuple[int, int]:
    """How many jobs they have stored, cancelled ones too, and in how many groups some wait."""
    waiting = sa.func.count().filter(groups.c.state == GroupState.WAITING.value, groups.c.jobs > 0)
    query = sa.select(sa.func.coalesce(sa.func.sum(groups.c.jobs), 0), waiting).select_from(groups.join(submissions))
    jobs, count = (await transaction.execute(query.where(submissions.c.submitter == submitter))).one()
    return jobs, count


async def namesakes(
    transaction: Transaction, submission: Submission, entries: Sequence[Entry]
) -> dict[tuple[str, str, str], str]:
    """By name, namespace and kind: the submission in which such a job waits."""
    # The planner would read the whole table for as long as its statistics say that it is empty.
    await transaction.execute(sa.text("SET LOCAL enable_seqscan = off"))
    names = " ".join(entry.name for entry in entries)
    found = await transaction.execute(_NAMESAKES, {"names": names, "id": submission.id})
    return {(name, namespace, kind): holder for name, namespace, kind, holder in found}


async def append(
    transaction: Transaction, submission: Submission, entries: Sequence[Entry], queues: Mapping[GroupKey, str | None]
) -> None:
    """`queues` has the ClusterQueue of each entry."""
    known = await transaction.execute(
        sa.select(groups.c.id, *groups.c[GroupKey._fields]).where(groups.c.submission_id == submission.id)
    )
    ids = {GroupKey(*group_key): group for group, *group_key in known}
    id_of: dict[GroupKey, int] = {}
    for group_key, queue in queues.items():
        kept = group_key if group_key in ids or len(ids) < MOST_SHAPES else group_key._replace(shape="")
        if kept not in ids:
            ids[kept] = await _new_group(transaction, submission, kept, queue)
        id_of[group_key] = ids[kept]
    connection = (await transaction.get_raw_connection()).driver_connection
    assert connection
    async with connection.cursor().copy("COPY hub.backlog (lot_id, number, name, manifest) FROM STDIN") as copy:
        for number, entry in enumerate(entries, submission.received):
            await copy.write_row((id_of[entry.group_key], number, entry.name, entry.manifest))
    added = Counter(id_of[entry.group_key] for entry in entries)
    grow = (
        sa.update(groups).where(groups.c.id == sa.bindparam("group")).values(jobs=groups.c.jobs + sa.bindparam("more"))
    )
    await transaction.execute(grow, [{"group": group, "more": more} for group, more in added.items()])
    await _update(transaction, submission, received=submission.received + len(entries))


async def seal(transaction: Transaction, submission: Submission, caller: Json) -> None:
    await _update(transaction, submission, phase=Phase.SEALED.value, caller=caller)


async def abandon(transaction: Transaction, submission: Submission) -> None:
    await _update(transaction, submission, phase=Phase.ABANDONED.value)


async def _new_group(transaction: Transaction, submission: Submission, group_key: GroupKey, queue: str | None) -> int:
    empty = {"state": GroupState.WAITING.value, "message": "", "jobs": 0, "changed_at": sa.func.now()}
    values = group_key._asdict() | empty | {"submission_id": submission.id, "cluster_queue": queue}
    return int((await transaction.execute(sa.insert(groups).values(values).returning(groups.c.id))).scalar_one())


async def _update(transaction: Transaction, submission: Submission, **values: object) -> None:
    statement = sa.update(submissions).where(submissions.c.id == submission.id)
    await transaction.execute(statement.values(submitted_at=sa.func.now(), **values))
