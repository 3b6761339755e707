"""Resource-hours between two days, in groups."""

from collections.abc import Sequence
from datetime import date

from hub.api.model import Json
from hub.store.db.database import Transaction
from hub.store.queries.rows import Scope, rows

GROUPS = {
    "day": "day",
    "user": "submitter",
    "namespace": "namespace",
    "queue": "cluster_queue",
    "localqueue": "local_queue",
    "flavor": "flavor",
    "worker": "cluster",
    "kind": "job_kind",
}
LABEL = "label"
_FACETS = ("user", "localqueue", "flavor", "worker", LABEL)


async def usage(
    transaction: Transaction,
    scope: Scope,
    days: tuple[date, date],
    groups: Sequence[str],
    *,
    label: str | None,
    resource: str | None,
    limit: int,
) -> list[Json]:
    """Both days count. With a `label`, the group of that name is its value, or None for jobs that lack it."""
    chosen = f"{scope.condition} AND day BETWEEN :first AND :last" + " AND resource = :resource" * bool(resource)
    keys = ", ".join([*(f'{GROUPS[group]} AS "{group}"' for group in groups if group != LABEL), "resource"])
    names = ", ".join([*(f'"{group}"' for group in groups if group != LABEL), "resource"])
    sums = "sum(hours) AS hours, sum(lost_hours) AS lost_hours"
    plain, by_label = _sources(groups)
    totals = f"SELECT {keys}, {sums} FROM {plain} WHERE {chosen} GROUP BY {names}"
    if label:
        # What is left of a sum once its parts are taken away is not exactly 0.
        totals = f"""
            WITH labelled AS (
                SELECT value AS {LABEL}, {keys}, {sums} FROM {by_label} AND {chosen} GROUP BY value, {names}
            )
            SELECT * FROM labelled UNION ALL
            SELECT NULL, {names}, greatest(0, sum(hours)), greatest(0, sum(lost_hours)) FROM (
                {totals} UNION ALL SELECT {names}, -hours, -lost_hours FROM labelled
            ) parts GROUP BY {names} HAVING sum(hours + lost_hours) > 1e-9 * sum(abs(hours + lost_hours))"""
    order = ", ".join([*(f'"{group}"' for group in groups), "resource"])
    statement = f"SELECT {order}, hours, lost_hours FROM ({totals}) totals ORDER BY {order} LIMIT :limit"
    asked = {"first": days[0], "last": days[1], "label": label, "resource": resource, "limit": limit}
    return await rows(transaction, statement, **scope.parameters, **asked)


async def resources(transaction: Transaction, scope: Scope) -> set[str]:
    """All that were ever used."""
    statement = f"""
        SELECT DISTINCT resource FROM report.resource_hours_by_facet
        WHERE facet = 'local_queue' AND {scope.condition}"""
    return {row["resource"] for row in await rows(transaction, statement, **scope.parameters)}


def _sources(groups: Sequence[str]) -> tuple[str, str]:
    """The smallest views that have those groups: for all jobs, and for those with the label."""
    if len(facets := [group for group in groups if group in _FACETS]) > 1:
        return "report.resource_hours", "report.resource_hours_by_label WHERE label = :label"
    view = "report.resource_hours_by_facet"
    # Any facet but a label adds up to all hours.
    column = next((GROUPS[facet] for facet in facets if facet != LABEL), "local_queue")
    plain = f"(SELECT *, value AS {column} FROM {view} WHERE facet = '{column}') split"
    return plain, f"{view} WHERE facet = 'label:' || :label"
