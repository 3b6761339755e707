"""Changing the state or priority of one job in the backlog, or of a submission's. Only the leader does this."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import sqlalchemy as sa

from hub.lifecycle.model.backlog import GroupKey, GroupState
from hub.store.backlog.tables import backlog, groups, is_submitted, submissions
from hub.store.db.database import Transaction

_ALIKE = ("submission_id", "state", *GroupKey._fields)


class Selection(NamedTuple):
    namespace: str
    kinds: Collection[str]
    submission: str = ""
    job: str = ""


class Changed(NamedTuple):
    jobs: int
    submissions: set[str]


async def change(
    transaction: Transaction, chosen: Selection, states: Collection[GroupState], values: Mapping[str, object]
) -> Changed:
    """Gives the `values` to those of the chosen jobs that are in one of the `states`."""
    query = sa.select(*groups.c["id", "submission_id", "jobs"]).join(submissions)
    query = query.where(is_submitted, groups.c.state.in_(states), groups.c.jobs > 0)
    query = query.where(groups.c.namespace == chosen.namespace, groups.c.job_kind.in_(chosen.kinds))
    query = query.where(submissions.c.name == chosen.submission) if chosen.submission else query
    if chosen.job:
        query = query.add_columns(backlog.c.number).join(backlog, backlog.c.lot_id == groups.c.id)
        found = (await transaction.execute(query.where(backlog.c.name == chosen.job))).all()
        for row in found:
            await move(transaction, row.id, row.number, values)
        return Changed(len(found), {row.submission_id for row in found})
    found = (await transaction.execute(query)).all()
    statement = sa.update(groups).where(groups.c.id.in_([row.id for row in found]))
    await transaction.execute(statement.values(changed_at=sa.func.now(), **values))
    return Changed(sum(row.jobs for row in found), {row.submission_id for row in found})


async def move(
    transaction: Transaction, group_id: int, number: int, values: Mapping[str, object], refusal: str | None = None
) -> None:
    """Puts the job into a group that is like its own but for the `values`. One that was moved or cancelled stays."""
    is_there = sa.exists().where(backlog.c.lot_id == group_id, backlog.c.number == number)
    shrink = sa.update(groups).where(groups.c.id == group_id, groups.c.state != GroupState.CANCELLED.value, is_there)
    source = (await transaction.execute(shrink.values(jobs=groups.c.jobs - 1).returning(groups))).mappings().first()
    if source is None:
        return
    wanted = {**source, **values, "changed_at": sa.func.now()}
    alike = sa.select(groups.c.id).where(*(groups.c[name] == wanted[name] for name in _ALIKE)).limit(1)
    grown = {"jobs": groups.c.jobs + 1, "message": wanted["message"], "changed_at": sa.func.now()}
    grow = sa.update(groups).where(groups.c.id == alike.scalar_subquery().correlate(None)).values(grown)
    target = await transaction.scalar(grow.returning(groups.c.id))
    if target is None:
        del wanted["id"]
        target = await transaction.scalar(sa.insert(groups).values(wanted | {"jobs": 1}).returning(groups.c.id))
    own = sa.update(backlog).where(backlog.c.lot_id == group_id, backlog.c.number == number)
    await transaction.execute(own.values(lot_id=target, refusal=refusal or backlog.c.refusal))


async def change_all(
    transaction: Transaction, before: Collection[GroupState], after: GroupState, message: str
) -> Changed:
    statement = sa.update(groups).where(groups.c.submission_id == submissions.c.id, is_submitted, groups.c.jobs > 0)
    statement = statement.where(groups.c.state.in_(before)).values(state=after.value, message=message)
    found = (await transaction.execute(statement.returning(*groups.c["submission_id", "jobs"]))).all()
    return Changed(sum(row.jobs for row in found), {row.submission_id for row in found})
