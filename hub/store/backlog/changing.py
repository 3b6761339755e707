"""Changing the state, priority, hold or cap of jobs in the backlog. Only the leader does this."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import sqlalchemy as sa

from hub.lifecycle.model.backlog import GroupKey, GroupState
from hub.store.backlog.choosing import Selection, is_among
from hub.store.backlog.tables import backlog, groups, is_submitted, submissions
from hub.store.db.database import Transaction

__all__ = ["Selection"]

_ALIKE = ("submission_id", "state", *GroupKey._fields)
_FIRST_ID = sa.func.coalesce(submissions.c.rerun_of, submissions.c.id)


class Changed(NamedTuple):
    jobs: int
    submissions: set[str]


async def change_groups(transaction: Transaction, ids: Collection[int], values: Mapping[str, object]) -> None:
    statement = sa.update(groups).where(groups.c.id.in_(ids))
    await transaction.execute(statement.values(changed_at=sa.func.now(), **values))


async def move(
    transaction: Transaction, group_id: int, number: int, values: Mapping[str, object], refusal: str | None = None
) -> None:
    """One that was moved or cancelled stays where it is."""
    is_there = sa.exists().where(backlog.c.lot_id == group_id, backlog.c.number == number)
    is_open = sa.exists().where(groups.c.id == group_id, groups.c.state != GroupState.CANCELLED.value)
    if await transaction.scalar(sa.select(is_there & is_open)):
        await move_all(transaction, group_id, [number], values, refusal)


async def move_all(
    transaction: Transaction,
    group_id: int,
    numbers: Collection[int],
    values: Mapping[str, object],
    refusal: str | None = None,
) -> None:
    """Puts those jobs of the group into one that is like it but for the `values`."""
    shrink = sa.update(groups).where(groups.c.id == group_id).values(jobs=groups.c.jobs - len(numbers))
    source = (await transaction.execute(shrink.returning(groups))).mappings().one()
    wanted = {**source, **values, "changed_at": sa.func.now()}
    alike = sa.select(groups.c.id).where(*(groups.c[name] == wanted[name] for name in _ALIKE)).limit(1)
    grown = {"jobs": groups.c.jobs + len(numbers), "message": wanted["message"], "changed_at": sa.func.now()}
    grow = sa.update(groups).where(groups.c.id == alike.scalar_subquery().correlate(None)).values(grown)
    target = await transaction.scalar(grow.returning(groups.c.id))
    if target is None:
        del wanted["id"]
        new = sa.insert(groups).values(wanted | {"jobs": len(numbers)})
        target = await transaction.scalar(new.returning(groups.c.id))
    own = sa.update(backlog).where(backlog.c.lot_id == group_id, is_among(numbers))
    await transaction.execute(own.values(lot_id=target, refusal=refusal or backlog.c.refusal))


async def change_all(
    transaction: Transaction, before: Collection[GroupState], after: GroupState, message: str
) -> Changed:
    statement = sa.update(groups).where(groups.c.submission_id == submissions.c.id, is_submitted, groups.c.jobs > 0)
    statement = statement.where(groups.c.state.in_(before)).values(state=after.value, message=message)
    found = (await transaction.execute(statement.returning(*groups.c["submission_id", "jobs"]))).all()
    return Changed(sum(row.jobs for row in found), {row.submission_id for row in found})


async def set_cap(transaction: Transaction, chosen: Selection, max_running: int | None) -> set[str]:
    """Gives the ids of the submissions, with their reruns."""
    firsts = list(await transaction.scalars(_firsts(chosen.namespace, chosen.submission)))
    await transaction.execute(
        sa.update(submissions).where(submissions.c.id.in_(firsts)).values(max_running=max_running)
    )
    return {*firsts, *await transaction.scalars(sa.select(submissions.c.id).where(submissions.c.rerun_of.in_(firsts)))}


async def under_the_cap(transaction: Transaction, namespace: str, submission: str) -> list[tuple[str, str]]:
    """Each namespace and kind of job that the submission has, since one cap covers them all."""
    query = sa.select(*groups.c["namespace", "job_kind"]).distinct().join_from(groups, submissions)
    query = query.where(submissions.c.name == submission, _FIRST_ID.in_(_firsts(namespace, submission).correlate(None)))
    return [(row.namespace, row.job_kind) for row in await transaction.execute(query)]


def _firsts(namespace: str, submission: str) -> sa.Select[str]:
    query = sa.select(_FIRST_ID).distinct().join_from(submissions, groups)
    return query.where(is_submitted, submissions.c.name == submission, groups.c.namespace == namespace)
