"""Who follows which submission, and which of those submissions have ended.

No one transaction ends a submission: its last job can end, be cancelled or be refused. So a follower is stored with
the end of any of its jobs, and stays until the transaction that adds the notification marks it as told.
"""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from hub.api import keys
from hub.store.db.batches import Rows, Write, write_all
from hub.store.db.database import Transaction
from hub.store.schema.deactivation import IS_DEACTIVATED, RUN_STATE
from hub.store.schema.job_ids import of_submission, submission_of
from hub.store.schema.notification_tables import followers

AT_ONCE = 20


class Follower(NamedTuple):
    submission_id: str
    namespace: str
    receiver: str
    by_admin: bool
    ending: str


class Group(NamedTuple):
    """Of the backlog."""

    id: int
    submission_id: str
    submission: str
    submitter: str
    submitted_at: datetime
    namespace: str
    job_kind: str
    local_queue: str
    cluster_queue: str | None
    is_open: bool
    """Its jobs are neither refused nor cancelled."""
    waiting_since: datetime | None
    """If it is in line."""
    message: str


class Ended(NamedTuple):
    """The part of a submission that is in one namespace."""

    id: str
    namespace: str
    name: str
    submitter: str
    submitted_at: datetime
    job_kind: str | None
    """None if it has several."""
    jobs: int
    counts: dict[str, int]
    """By state: succeeded, failed, deleted, refused and cancelled."""
    was_cancelled: bool
    """Cancelled jobs are counted for a day only."""
    renewed_at: datetime
    followers: list[Follower]


FOLLOW = Write.upserting(followers)
"""A submission can go on after its end, as when refused jobs are retried. Its followers then hear of the next end."""
_INSERT = Write.inserting(followers)
_FOLLOW_ONCE = _INSERT._replace(sql=f"{_INSERT.sql} ON CONFLICT DO NOTHING")

_GROUPS = sa.text("""
    SELECT id, submission_id::text, submission, submitter, submitted_at, namespace, job_kind, local_queue,
           cluster_queue, state NOT IN ('refused', 'cancelled'), CASE WHEN in_line THEN queued_at END, message
    FROM hub.submitted_lots WHERE jobs > 0
    AND (state NOT IN ('refused', 'cancelled') OR changed_at > now() - interval '1 day') ORDER BY id""")
_FIRST_MANIFESTS = sa.text(f"""
    SELECT id, CASE WHEN strpos(manifest, '{keys.NOTIFY}') > 0 THEN manifest END
    FROM unnest(CAST(:groups AS bigint[])) id,
         LATERAL (SELECT manifest FROM hub.backlog WHERE lot_id = id ORDER BY number LIMIT 1) first""")
# One statement sees one moment. Between two, a job could move from the backlog to the manager.
_ENDED = sa.text(f"""
    WITH fed AS (
        SELECT submission_id, namespace FROM hub.followers WHERE NOT is_told
        EXCEPT SELECT submission_id, namespace FROM hub.lots WHERE jobs > 0 AND state IN ('waiting', 'held')
    ), ended AS (
        SELECT * FROM fed
        EXCEPT SELECT {submission_of("id")}, namespace FROM hub.workloads w
        WHERE NOT closed AND ended_at IS NULL AND NOT {IS_DEACTIVATED} AND EXISTS (SELECT FROM fed)
    ), chosen AS MATERIALIZED (
        SELECT s.id, namespace, s.name, s.submitter, s.submitted_at
        FROM ended JOIN hub.submissions s ON s.id = submission_id
        ORDER BY row_number() OVER (PARTITION BY namespace ORDER BY s.submitted_at, s.id), namespace LIMIT {AT_ONCE}
    )
    SELECT s.id::text, s.namespace, s.name, s.submitter, s.submitted_at, size.job_kind, size.jobs, states.counts,
           states.was_cancelled, f.renewed_at, f.followers
    FROM chosen s, LATERAL (
        SELECT CASE WHEN count(*) = 1 THEN min(job_kind) END AS job_kind, coalesce(sum(jobs), 0)::integer AS jobs
        FROM hub.submission_sizes WHERE (submission_id, namespace) = (s.id, s.namespace)
    ) size, LATERAL (
        SELECT coalesce(jsonb_object_agg(state, jobs), '{{}}') AS counts,
               coalesce(bool_or(state = 'cancelled'), false) AS was_cancelled
        FROM (
            SELECT {RUN_STATE} AS state, count(*) AS jobs FROM hub.workloads w
            WHERE {of_submission("w.id", "s.id")} AND w.namespace || '' = s.namespace GROUP BY 1
            UNION ALL
            SELECT state, sum(jobs) FROM hub.lots
            WHERE (submission_id, namespace) = (s.id, s.namespace) AND state IN ('refused', 'cancelled') GROUP BY 1
        ) each
    ) states, LATERAL (
        SELECT max(renewed_at) AS renewed_at,
               jsonb_agg(jsonb_build_array(receiver, by_admin, ending) ORDER BY receiver, by_admin, ending) AS followers
        FROM hub.followers WHERE (submission_id, namespace) = (s.id, s.namespace) AND NOT is_told
    ) f""")
# A row that the cycle has locked is being renewed, and so stays untold.
_MARK = sa.text("""
    UPDATE hub.followers SET is_told = true WHERE ctid = ANY(ARRAY(
        SELECT ctid FROM hub.followers WHERE submission_id = :id AND namespace = :namespace
        AND renewed_at <= :renewed_at FOR UPDATE SKIP LOCKED
    ))""")
_FORGET = sa.text("""
    DELETE FROM hub.followers f WHERE NOT EXISTS (SELECT FROM hub.submissions WHERE id = f.submission_id)""")


def rows_of(following: Collection[Follower], now: datetime) -> Rows:
    """In the order of their keys, so that two transactions cannot deadlock on them."""
    return [each._asdict() | {"renewed_at": now, "is_told": False} for each in sorted(following)]


async def follow(transaction: Transaction, following: Collection[Follower], now: datetime, *, anew: bool) -> None:
    await write_all(transaction, {FOLLOW if anew else _FOLLOW_ONCE: rows_of(following, now)})


async def groups(transaction: Transaction) -> list[Group]:
    """Those that have jobs. Refused and cancelled ones count for a day."""
    return [Group(*row) for row in await transaction.execute(_GROUPS)]


async def first_manifests(transaction: Transaction, group_ids: Collection[int]) -> dict[int, str | None]:
    """None for one that cannot choose a receiver."""
    found = await transaction.execute(_FIRST_MANIFESTS, {"groups": list(group_ids)})
    return {group: manifest for group, manifest in found}  # noqa: C416 - a result is no iterable of pairs to mypy.


async def ended(transaction: Transaction) -> list[Ended]:
    """Those with a follower who has not been told."""
    return [
        Ended._make([*row[:-1], [Follower(row.id, row.namespace, *each) for each in row.followers]])
        for row in await transaction.execute(_ENDED)
    ]


async def mark_as_told(transaction: Transaction, submission: Ended) -> None:
    await transaction.execute(_MARK, {name: getattr(submission, name) for name in ("id", "namespace", "renewed_at")})


async def forget_swept(transaction: Transaction) -> None:
    await transaction.execute(_FORGET)
