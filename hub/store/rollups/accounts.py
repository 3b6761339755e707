"""Resource-hours. An attempt is either unsettled, and reckoned when asked, or added once to the daily totals."""

from collections.abc import Sequence

import sqlalchemy as sa

from hub.store.db.database import Transaction

BATCH = 2000

_COARSE_KEYS = "day, resource, namespace, job_kind, cluster_queue"
_KEYS = "day, resource, namespace, submitter, job_kind, local_queue, cluster_queue, worker, flavor"


def _adding(table: str, keys: str, source: str) -> str:
    return f"""
        INSERT INTO hub.{table} AS total (digest, {keys}, hours, lost_hours)
        SELECT encode(substr(sha256(convert_to(jsonb_build_array({keys})::text, 'UTF8')), 1, 16), 'hex')::uuid,
               {keys}, sum(hours), sum(lost_hours)
        FROM {source} GROUP BY {keys} ORDER BY day
        ON CONFLICT (digest) DO UPDATE
        SET hours = total.hours + excluded.hours, lost_hours = total.lost_hours + excluded.lost_hours"""


_USAGE = """usage AS (
    SELECT *, (
        SELECT jsonb_object_agg(key, value) FROM jsonb_each(labels)
        WHERE CAST(:labels AS text[]) IS NULL OR key = ANY(CAST(:labels AS text[]))
    ) AS kept
    FROM hub.unsettled_usage WHERE attempt_id = ANY(ARRAY(SELECT id FROM settled))
)"""
_LABELLED = "usage, jsonb_each_text(kept) AS each(label, value)"
_FACETS = "usage, hub.facets(submitter, local_queue, flavor, worker, kept)"

# One statement, so that all its parts see the attempts as they were before.
_SETTLE = sa.text(f"""
    WITH settled AS (
        UPDATE hub.attempts SET settled = true WHERE id = ANY(ARRAY(
            SELECT id FROM hub.attempts WHERE NOT settled AND ended_at IS NOT NULL
            ORDER BY ended_at LIMIT {BATCH} FOR NO KEY UPDATE SKIP LOCKED
        )) RETURNING id
    ),
    {_USAGE},
    plain AS ({_adding("daily_usage", _KEYS, "usage")}),
    labelled AS ({_adding("daily_label_usage", f"{_KEYS}, label, value", _LABELLED)}),
    faceted AS ({_adding("daily_facet_usage", f"{_COARSE_KEYS}, facet, value", _FACETS)})
    SELECT count(*) FROM settled
""")


async def settle(transaction: Transaction, labels: Sequence[str] | None) -> bool:
    """Totals are kept for those labels, by default all. Says whether more attempts may be waiting."""
    settled: int = await transaction.scalar(_SETTLE, {"labels": None if labels is None else list(labels)})
    return settled == BATCH
