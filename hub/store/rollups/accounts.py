"""Resource-hours and costs. An attempt is either unsettled, and reckoned when asked, or added once to the totals."""

from collections.abc import Sequence
from datetime import timedelta

import sqlalchemy as sa

from hub.store.db.database import Transaction

BATCH = 2000
# The work grows with the days that they ran, and the changes of price in those. So long attempts come in fewer.
_MEAN_RUN = timedelta(days=1)

_COARSE_KEYS = "day, resource, namespace, job_kind, cluster_queue, priced"
_KEYS = f"{_COARSE_KEYS}, submitter, local_queue, worker, flavor"
_SUMS = ("hours", "lost_hours", "cost", "lost_cost")
_WASTE_SUMS = (*_SUMS, "held_hours", "held_cost", "wasted_hours", "wasted_cost")
_JOB_SUMS = {
    "gpu_hours": "hours * is_gpu",
    "cpu_hours": "hours * is_cpu",
    "wasted_gpu_hours": "wasted_hours * is_gpu",
    "wasted_cpu_hours": "wasted_hours * is_cpu",
    "held_gpu_hours": "held_hours * is_gpu",
    "cost": "cost",
    "wasted_cost": "wasted_cost",
    "held_cost": "held_cost",
}


def _added(name: str) -> str:
    """A cost is null while nothing has had a price."""
    return f"{name} = coalesce(total.{name} + excluded.{name}, total.{name}, excluded.{name})"


def _adding(table: str, keys: str, source: str, sums: Sequence[str] = _SUMS) -> str:
    return f"""
        INSERT INTO hub.{table} AS total (digest, {keys}, {", ".join(sums)})
        SELECT encode(substr(sha256(convert_to(jsonb_build_array({keys})::text, 'UTF8')), 1, 16), 'hex')::uuid,
               {keys}, {", ".join(f"sum({name})" for name in sums)}
        FROM {source} GROUP BY {keys} ORDER BY day
        ON CONFLICT (digest) DO UPDATE SET {", ".join(map(_added, sums))}"""


_ADDING_TO_JOBS = f"""
    INSERT INTO hub.job_totals AS total (
        workload_id, namespace, job_kind, submitter, cluster_queue, first_day, last_day, is_partly_unpriced,
        {", ".join(_JOB_SUMS)}
    )
    SELECT workload_id, namespace, job_kind, submitter, (array_agg(cluster_queue ORDER BY day DESC))[1],
           min(day), max(day), NOT bool_and(priced), {", ".join(f"sum({part})" for part in _JOB_SUMS.values())}
    FROM usage GROUP BY workload_id, namespace, job_kind, submitter
    ON CONFLICT (workload_id) DO UPDATE
    SET cluster_queue = excluded.cluster_queue, first_day = least(total.first_day, excluded.first_day),
        last_day = greatest(total.last_day, excluded.last_day),
        is_partly_unpriced = total.is_partly_unpriced OR excluded.is_partly_unpriced,
        {", ".join(map(_added, _JOB_SUMS))}"""

_USAGE = """usage AS (
    SELECT *, CASE WHEN CAST(:labels AS text[]) IS NULL THEN labels ELSE (
        SELECT jsonb_object_agg(key, value) FROM jsonb_each(labels) WHERE key = ANY(CAST(:labels AS text[]))
    ) END AS kept
    FROM hub.unsettled_costs WHERE attempt_id = ANY(ARRAY(SELECT id FROM settled))
)"""
_LABELLED = "usage, jsonb_each_text(kept) AS each(label, value)"
_FACETS = "usage, hub.facets(submitter, local_queue, flavor, worker, kept)"

# One statement, so that all its parts see the attempts as they were before.
_SETTLE = sa.text(f"""
    WITH oldest AS (
        SELECT id, greatest(ended_at - started_at, '0') AS ran FROM hub.attempts
        WHERE NOT settled AND ended_at IS NOT NULL ORDER BY ended_at LIMIT :batch FOR NO KEY UPDATE SKIP LOCKED
    ),
    settled AS (
        UPDATE hub.attempts SET settled = true WHERE id = ANY(ARRAY(
            SELECT id FROM (SELECT id, sum(ran) OVER (ROWS UNBOUNDED PRECEDING) - ran AS before FROM oldest) added
            WHERE before < :longest
        )) RETURNING id
    ),
    {_USAGE},
    plain AS ({_adding("daily_usage", _KEYS, "usage")}),
    labelled AS ({_adding("daily_label_usage", f"{_KEYS}, label, value", _LABELLED)}),
    faceted AS ({_adding("daily_facet_usage", f"{_COARSE_KEYS}, facet, value", _FACETS)}),
    outcomes AS ({_adding("daily_outcomes", f"{_COARSE_KEYS}, submitter, outcome, readiness", "usage", _WASTE_SUMS)}),
    jobs AS ({_ADDING_TO_JOBS})
    SELECT count(*) = :batch OR count(*) > (SELECT count(*) FROM settled) FROM oldest
""")


async def settle(transaction: Transaction, labels: Sequence[str] | None) -> bool:
    """Totals are kept for those labels, by default all. Says whether more attempts may be waiting."""
    asked = {"labels": None if labels is None else list(labels), "batch": BATCH, "longest": BATCH * _MEAN_RUN}
    return bool(await transaction.scalar(_SETTLE, asked))
