"""The jobs that `hub rerun` may mean, a page at a time, each with whatever else has its name."""

from collections.abc import Sequence
from typing import NamedTuple

import orjson

from hub.api.model import Json
from hub.api.selectors import Selector
from hub.store.db.database import Transaction
from hub.store.queries.rows import Scope, only_if, rows
from hub.store.schema import job_ids
from hub.store.schema.backlog_labels import ADDED_LABELS, labels_of
from hub.store.schema.deactivation import RUN_ENDED_AT, RUN_STATE

PAGE = 2000
NIL = "00000000-0000-0000-0000-000000000000"

_NAMESAKES = f"""
    SELECT job.*, latest.id::text AS latest_id, latest.ended_at AS latest_end,
           CASE WHEN latest.state IN ('succeeded', 'failed') THEN latest.source_uid END AS finished_uid,
           (latest.id IS NOT NULL AND latest.ended_at IS NULL) OR EXISTS (
               SELECT FROM (SELECT lot_id FROM hub.backlog WHERE name = job.name COLLATE "C" OFFSET 0) b
               JOIN hub.lots l ON l.id = b.lot_id JOIN hub.submissions s ON s.id = l.submission_id
               WHERE (l.namespace, l.job_kind) = (:namespace, job.job_kind) AND l.state IN ('waiting', 'held')
               AND s.phase IN ('sealed', 'announced') OFFSET 0
           ) AS is_in_use
    FROM job LEFT JOIN LATERAL (
        SELECT * FROM (
            SELECT id, {RUN_STATE} AS state, source_uid, {RUN_ENDED_AT} AS ended_at FROM hub.workloads w
            WHERE namespace = :namespace AND job_name = job.name AND job_kind = job.job_kind OFFSET 0
        ) named ORDER BY ended_at DESC NULLS FIRST LIMIT 1
    ) latest ON true"""


class Wanted(NamedTuple):
    scope: Scope
    submission: str
    names: Sequence[str]
    selector: Selector
    """The queries only narrow the jobs down by it. The caller tests their labels."""
    skips_successes: bool

    @property
    def parameters(self) -> Json:
        return self.scope.parameters | {"submission": self.submission, "names": list(self.names), "page": PAGE}

    def labels(self) -> dict[str, str]:
        """Those that each job must have."""
        return {each.key: each.values[0] for each in self.selector if each.operator == "In" and len(each.values) == 1}


async def workloads(transaction: Transaction, wanted: Wanted, after: str) -> list[Json]:
    """Those that no rerun has replaced, by id."""
    page = f"""
        SELECT id, job_kind, job_name, {RUN_STATE} AS state, {RUN_ENDED_AT} AS ended_at, labels FROM hub.workloads w
        WHERE {wanted.scope.condition} AND id > :after AND job_kind IS NOT NULL
        {only_if(wanted.names, "AND job_name = ANY(CAST(:names AS text[]))")}
        {only_if(wanted.labels(), "AND labels @> CAST(:labels AS jsonb)")}
        {only_if(wanted.skips_successes, "AND (state = 'failed' OR ended_at IS NULL)")}
        {only_if(wanted.submission, f"AND {job_ids.of_submission('id', 's.id')}")}
        AND NOT EXISTS (SELECT FROM hub.reruns WHERE workload_id = w.id OFFSET 0) ORDER BY id LIMIT :page"""
    if wanted.submission:
        page = f"""
            SELECT w.* FROM hub.submissions s, LATERAL ({page}) w
            WHERE s.name = :submission ORDER BY w.id LIMIT :page"""
    statement = f"""
        WITH job AS (
            SELECT w.id::text, job_kind, job_name AS name, state, ended_at,
                   {"labels" if wanted.selector else "NULL"} AS labels,
                   s.name AS submission, coalesce(s.rerun_of, s.id)::text AS first_submission_id,
                   (SELECT octet_length(manifest) FROM hub.manifests WHERE workload_id = w.id) AS size
            FROM ({page}) w LEFT JOIN hub.submissions s ON s.id = {job_ids.submission_of("w.id")}
        ) {_NAMESAKES} ORDER BY job.id"""
    labels = orjson.dumps(wanted.labels()).decode()
    return await rows(transaction, statement, **wanted.parameters, labels=labels, after=after)


async def in_backlog(
    transaction: Transaction, wanted: Wanted, states: Sequence[str], after: tuple[int, int], most: int = PAGE
) -> list[Json]:
    """By group and number, which `after` has."""
    labels = labels_of("b", "l", "l.submission")
    mention = next((f'"{key}":"{value}"' for key, value in wanted.labels().items() if key not in ADDED_LABELS), "")
    statement = f"""
        WITH job AS (
            SELECT {job_ids.job_id_of("l.submission_id", "b.number")}::text AS id, l.job_kind, b.name, l.state,
                   CASE WHEN l.state = 'cancelled' THEN l.changed_at END AS ended_at,
                   {labels if wanted.selector else "NULL"} AS labels, l.submission, l.first_submission_id::text,
                   octet_length(b.manifest) AS size, l.id AS group_id, b.number
            FROM (SELECT * FROM {_groups(wanted)} AND id >= :group ORDER BY id) l, LATERAL (
                SELECT * FROM hub.backlog
                WHERE lot_id = l.id AND number > CASE WHEN l.id = :group THEN :number ELSE -1 END
                {only_if(wanted.names, "AND name = ANY(CAST(:names AS text[]))")}
                {only_if(mention, "AND strpos(manifest, :mention) > 0")} ORDER BY number LIMIT :page
            ) b ORDER BY l.id, b.number LIMIT :page
        ) {_NAMESAKES} ORDER BY group_id, number"""
    place = {"group": after[0], "number": after[1], "page": most}
    return await rows(transaction, statement, **wanted.parameters | place, states=list(states), mention=mention)


async def count_in_backlog(transaction: Transaction, wanted: Wanted, states: Sequence[str]) -> int:
    """Of the submission, whatever the names and the selector."""
    statement = f"SELECT coalesce(sum(jobs), 0) AS jobs FROM {_groups(wanted)}"
    return int((await rows(transaction, statement, **wanted.parameters, states=list(states)))[0]["jobs"])


async def has_submission(transaction: Transaction, wanted: Wanted) -> bool:
    statement = f"SELECT 1 AS one FROM hub.submitted_lots WHERE {wanted.scope.condition} AND submission = :submission"
    return bool(await rows(transaction, f"{statement} LIMIT 1", **wanted.parameters))


def _groups(wanted: Wanted) -> str:
    return f"""
        hub.submitted_lots WHERE {wanted.scope.condition} AND jobs > 0 AND state = ANY(CAST(:states AS text[]))
        {only_if(wanted.submission, "AND submission = :submission")}"""
