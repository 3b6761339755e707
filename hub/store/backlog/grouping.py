"""Which of a submission's groups takes each of its new jobs."""

from collections import Counter
from collections.abc import Mapping

import sqlalchemy as sa

from hub.api.model import Json
from hub.lifecycle.model.backlog import GroupKey, GroupState
from hub.store.backlog.tables import groups
from hub.store.db.database import Transaction

# Each group has a job or more on the manager, so further shapes share one group.
MOST_SHAPES = 32

_GROW_GROUPS = sa.text("""
    UPDATE hub.lots l SET jobs = jobs + added.more FROM (
        SELECT id, sum(more) AS more FROM unnest(CAST(:ids AS bigint[]), CAST(:more AS integer[])) AS each(id, more)
        GROUP BY id
    ) added WHERE l.id = added.id""")


async def grow_groups(
    transaction: Transaction, submission_id: str, added: Counter[GroupKey], queues: Mapping[GroupKey, str | None]
) -> dict[GroupKey, int]:
    """The id of the group that takes the jobs with each key. One statement makes them all, as each job may need one."""
    own = sa.select(groups.c.id, *groups.c[GroupKey._fields]).where(groups.c.submission_id == submission_id)
    ids = {GroupKey(*group_key): group for group, *group_key in await transaction.execute(own)}
    stored_as: dict[GroupKey, GroupKey] = {}
    new: dict[GroupKey, Json] = {}
    for group_key in added:
        has_room = group_key in ids or len(ids) + len(new) < MOST_SHAPES
        kept = stored_as[group_key] = group_key if has_room else group_key._replace(shape="")
        if kept not in ids:
            new[kept] = kept._asdict() | {"submission_id": submission_id, "cluster_queue": queues[group_key]}
    if new:
        empty = sa.insert(groups).values(state=GroupState.WAITING.value, message="", jobs=0, changed_at=sa.func.now())
        made = await transaction.execute(empty.returning(*own.selected_columns), list(new.values()))
        ids |= {GroupKey(*group_key): group for group, *group_key in made}
    id_of = {group_key: ids[kept] for group_key, kept in stored_as.items()}
    await transaction.execute(_GROW_GROUPS, {"ids": list(id_of.values()), "more": [added[key] for key in id_of]})
    return id_of
