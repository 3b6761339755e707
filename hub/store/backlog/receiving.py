"""Storing a submission, part by part. Any replica does this; it is the leader's only once it is sealed."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from hub.api.model import Json
from hub.lifecycle.model.backlog import GroupKey, GroupState, job_id, new_submission_id
from hub.store.backlog.grouping import grow_groups
from hub.store.backlog.tables import Phase, groups, is_submitted, submission_sizes, submissions
from hub.store.db.database import Transaction

# With OFFSET the names are looked up first, even while the statistics say that the groups are small.
_NAMESAKES = sa.text("""
    SELECT b.name, l.namespace, l.job_kind, s.name
    FROM (SELECT * FROM hub.backlog WHERE name = ANY(string_to_array(:names, ' ')) OFFSET 0) b
    JOIN hub.lots l ON l.id = b.lot_id JOIN hub.submissions s ON s.id = l.submission_id
    WHERE l.state IN ('waiting', 'held') AND (s.id = :id OR s.phase IN ('sealed', 'announced'))""")
_GROW_SIZE = insert(submission_sizes).on_conflict_do_update(
    index_elements=list(submission_sizes.primary_key),
    set_={"jobs": submission_sizes.c.jobs + insert(submission_sizes).excluded.jobs},
)


class Identity(NamedTuple):
    name: str
    submitter: str
    home: str
    """The namespace in which the command was run. Its manifests may name others."""

    def of_rerun(self, fingerprint: str) -> "Identity":
        """A rerun has the name of its submission, so this is what tells the two apart."""
        return self._replace(home=f"{self.home}/{fingerprint}")


class Submission(NamedTuple):
    id: str
    fingerprint: str
    phase: str
    received: int
    max_running: int | None


class Entry(NamedTuple):
    name: str
    group_key: GroupKey
    manifest: str
    parameters: str | None = None
    """A JSON object."""
    replaces: str | None = None
    """The id of the job that it runs again."""


class Stock(NamedTuple):
    """What one user has in the backlog."""

    jobs: int
    """Cancelled ones too."""
    groups: int
    """In which some wait."""
    dependencies: int
    """How many different ones those groups have."""


async def find(transaction: Transaction, identity: Identity) -> Submission | None:
    """Locks it, so that a part which is sent twice is stored once."""
    own = submissions.c
    query = sa.select(*own[Submission._fields]).where(
        sa.tuple_(*own[Identity._fields]) == identity, own.phase != Phase.ABANDONED.value
    )
    row = (await transaction.execute(query.with_for_update())).first()
    return Submission(*row) if row else None


async def begin(
    transaction: Transaction, identity: Identity, caller: Json, fingerprint: str, rerun_of: str | None = None
) -> Submission:
    """Or finds the one that has begun already."""
    values = identity._asdict() | {"id": new_submission_id(), "caller": caller, "rerun_of": rerun_of}
    fresh = {"fingerprint": fingerprint, "phase": Phase.RECEIVING.value, "received": 0, "submitted_at": sa.func.now()}
    await transaction.execute(insert(submissions).values(values | fresh).on_conflict_do_nothing())
    found = await find(transaction, identity)
    assert found
    return found


async def namespaces_with(transaction: Transaction, name: str, besides: Submission) -> set[str]:
    """In which another submission has that name."""
    others = (submissions.c.name == name) & (submissions.c.id != besides.id) & is_submitted
    return set(await transaction.scalars(sa.select(groups.c.namespace).join(submissions).where(others)))


async def stock_of(transaction: Transaction, submitter: str) -> Stock:
    is_waiting = (groups.c.state == GroupState.WAITING.value) & (groups.c.jobs > 0)
    is_waiting &= submissions.c.phase != Phase.ABANDONED.value
    query = sa.select(
        sa.func.coalesce(sa.func.sum(groups.c.jobs), 0),
        sa.func.count().filter(is_waiting),
        sa.func.count(groups.c.dependencies.distinct()).filter(is_waiting),
    )
    query = query.select_from(groups.join(submissions)).where(submissions.c.submitter == submitter)
    return Stock(*(await transaction.execute(query)).one())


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
    id_of = await grow_groups(transaction, submission.id, Counter(entry.group_key for entry in entries), queues)
    numbered = list(enumerate(entries, submission.received))
    await _copy(
        transaction,
        "backlog (lot_id, number, name, manifest, replaces)",
        [(id_of[each.group_key], number, each.name, each.manifest, each.replaces) for number, each in numbered],
    )
    await _copy(
        transaction,
        "parameters (id, parameters)",
        [(job_id(submission.id, number), each.parameters) for number, each in numbered if each.parameters],
    )
    sizes = Counter((entry.group_key.namespace, entry.group_key.job_kind) for entry in entries)
    await transaction.execute(
        _GROW_SIZE,
        [
            {"submission_id": submission.id, "namespace": namespace, "job_kind": kind, "jobs": jobs}
            for (namespace, kind), jobs in sizes.items()
        ],
    )
    await _update(transaction, submission, received=submission.received + len(entries))


async def seal(transaction: Transaction, submission: Submission, caller: Json, max_running: int | None = None) -> None:
    await _update(transaction, submission, phase=Phase.SEALED.value, caller=caller, max_running=max_running)


async def abandon(transaction: Transaction, submission: Submission) -> None:
    await _update(transaction, submission, phase=Phase.ABANDONED.value)


async def _copy(transaction: Transaction, table: str, rows: Sequence[Sequence[object]]) -> None:
    if rows:
        connection = (await transaction.get_raw_connection()).driver_connection
        assert connection
        async with connection.cursor().copy(f"COPY hub.{table} FROM STDIN") as copy:
            for row in rows:
                await copy.write_row(row)


async def _update(transaction: Transaction, submission: Submission, **values: object) -> None:
    statement = sa.update(submissions).where(submissions.c.id == submission.id)
    await transaction.execute(statement.values(submitted_at=sa.func.now(), **values))
