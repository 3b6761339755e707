"""Finding the jobs in the backlog that a user means. It only reads, so nobody waits for it."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import JSONB

from hub.api.selectors import Selector, selects
from hub.lifecycle.model.backlog import GroupState
from hub.store.backlog.tables import backlog, groups, is_submitted, submissions
from hub.store.db.database import Transaction
from hub.store.schema.backlog_labels import ADDED_LABELS, labels_of

JOBS_PER_STEP = 4000
_BYTES_PER_STEP = 4 * 2**20
_LABELS = sa.literal_column(labels_of(backlog.name, groups.name, f"{submissions.name}.name"), JSONB)


class Selection(NamedTuple):
    """A job must match each part that is given."""

    namespace: str
    kinds: Collection[str]
    submission: str = ""
    job: str = ""
    """A name, in the form that the previous release's orders have."""
    jobs: Sequence[str] = ()
    """Each is NAME or KIND/NAME."""
    selector: str = ""
    workload_id: str = ""
    only_submitted: bool = True
    """Jobs on the manager count only if they came from the backlog."""


class Group(NamedTuple):
    id: int
    submission_id: str
    job_kind: str
    local_queue: str
    state: str
    """A `GroupState`."""
    on_hold: bool
    jobs: int


class Named(NamedTuple):
    group: Group
    number: int
    name: str


class Step(NamedTuple):
    numbers: list[int]
    end: int
    """Where the next one starts."""


def _groups(chosen: Selection) -> sa.Select[Any]:
    query = sa.select(*groups.c[Group._fields]).join_from(groups, submissions)
    query = query.where(is_submitted, groups.c.state != GroupState.CANCELLED.value, groups.c.jobs > 0)
    query = query.where(groups.c.namespace == chosen.namespace, groups.c.job_kind.in_(chosen.kinds))
    return query.where(submissions.c.name == chosen.submission) if chosen.submission else query


async def groups_of(transaction: Transaction, chosen: Selection, submission_id: str | None = None) -> list[Group]:
    """Those that may have chosen jobs, whatever the names and the selector."""
    query = _groups(chosen).where(groups.c.submission_id == submission_id) if submission_id else _groups(chosen)
    return [Group._make(row) for row in await transaction.execute(query.order_by(groups.c.id))]


async def named(transaction: Transaction, chosen: Selection, names: Collection[str], selector: Selector) -> list[Named]:
    query = _groups(chosen).add_columns(*backlog.c["number", "name"], _LABELS if selector else sa.null())
    query = query.join(backlog, backlog.c.lot_id == groups.c.id).where(backlog.c.name.in_(names))
    return [
        Named(Group(*group), number, name)
        for *group, number, name, labels in await transaction.execute(query)
        if selects(selector, labels or {})
    ]


async def step(
    transaction: Transaction, chosen: Selection, submission_id: str, start: int, selector: Selector
) -> Step | None:
    """Reads a bounded part of a submission, from that number on. None at its end.

    It goes by number and not by group, since a job can move to another group between two steps.
    """
    ids = [group.id for group in await groups_of(transaction, chosen, submission_id)]
    lowest = sa.select(sa.func.min(backlog.c.number)).where(backlog.c.lot_id == groups.c.id, backlog.c.number >= start)
    first = await transaction.scalar(sa.select(sa.func.min(lowest.scalar_subquery())).where(groups.c.id.in_(ids)))
    if first is None:
        return None
    ahead = backlog.c.lot_id.in_(ids) & (backlog.c.number >= first)
    size = sa.func.sum(sa.func.octet_length(backlog.c.manifest)).over(order_by=backlog.c.number)
    sizes = sa.select(backlog.c.number, size.label("size")).where(ahead, backlog.c.number < first + JOBS_PER_STEP)
    counted = sizes.subquery()
    last = await transaction.scalar(sa.select(sa.func.min(counted.c.number)).where(counted.c.size > _BYTES_PER_STEP))
    end = first + JOBS_PER_STEP if last is None else last + 1
    read = sa.select(backlog.c.number, _LABELS.label("labels")).where(ahead, backlog.c.number < end)
    joined = groups.join(submissions).join(backlog, backlog.c.lot_id == groups.c.id)
    rows = read.select_from(joined).where(*_mentions(selector)).subquery()
    found = await transaction.execute(sa.select(rows.c.labels, sa.func.array_agg(rows.c.number)).group_by("labels"))
    matching = (numbers for labels, numbers in found if selects(selector, labels))
    return Step([number for numbers in matching for number in numbers], end)


def _mentions(selector: Selector) -> list[sa.ColumnElement[bool]]:
    """A manifest without the text of a wanted label need not be parsed."""
    wanted = [each for each in selector if each.operator in ("In", "Exists") and each.key not in ADDED_LABELS]
    texts = (each.values[0] if len(each.values) == 1 else each.key for each in wanted[:3])
    return [sa.func.strpos(backlog.c.manifest, f'"{text}"') > 0 for text in texts]


async def by_group(
    transaction: Transaction, chosen: Selection, submission_id: str, numbers: Collection[int]
) -> list[tuple[Group, list[int]]]:
    """Where those jobs of a submission are now."""
    by_id = {group.id: group for group in await groups_of(transaction, chosen, submission_id)}
    query = sa.select(backlog.c.lot_id, sa.func.array_agg(backlog.c.number)).group_by(backlog.c.lot_id)
    found = await transaction.execute(query.where(backlog.c.lot_id.in_(by_id), is_among(numbers)).order_by("lot_id"))
    return [(by_id[group], list(there)) for group, there in found]


def is_among(numbers: Collection[int]) -> sa.ColumnElement[bool]:
    """The range keeps the plan good while a new submission has no statistics."""
    listed = backlog.c.number == sa.any_(sa.literal(sorted(numbers), sa.ARRAY(sa.Integer)))
    return backlog.c.number.between(min(numbers), max(numbers)) & listed
