"""Resource-hours and their costs between two days, in groups."""

from collections.abc import Sequence
from datetime import date

from hub.api.model import Json
from hub.store.db.database import Transaction
from hub.store.queries.rows import Scope, only_if, rows

GROUPS = {
    "day": "day",
    "month": "date_trunc('month', CAST(day AS timestamp))",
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
    with_costs: bool = False,
) -> list[Json]:
    """Both days count. With a `label`, the group of that name is its value, or None for jobs that lack it."""
    chosen = f"{scope.condition} AND day BETWEEN :first AND :last" + only_if(resource, " AND resource = :resource")
    columns = {f'"{group}"': GROUPS[group] for group in groups if group != LABEL} | {"resource": "resource"}
    # Unpriced hours are added up apart, so that taking one sum from another cannot make them cost 0.
    columns |= {"is_unpriced": "cost IS NULL"} if with_costs else {}
    keys, names = ", ".join(f"{column} AS {name}" for name, column in columns.items()), ", ".join(columns)
    measures = ["hours", "lost_hours", "cost", "lost_cost"] if with_costs else ["hours", "lost_hours"]
    sums = ", ".join(f"sum({name}) AS {name}" for name in measures)
    plain, by_label = _sources("report.costs" if with_costs else "report.resource_hours", groups)
    totals = f"SELECT {keys}, {sums} FROM {plain} WHERE {chosen} GROUP BY {names}"
    if label:
        # What is left of a sum of hours once its parts are taken away is not exactly 0.
        is_left = "sum(hours + lost_hours) > 1e-9 * sum(abs(hours + lost_hours))"
        totals = f"""
            WITH labelled AS (
                SELECT value AS {LABEL}, {keys}, {sums} FROM {by_label} AND {chosen} GROUP BY value, {names}
            )
            SELECT * FROM labelled UNION ALL
            SELECT NULL, {names}, {", ".join(f"abs(sum({name}))" for name in measures)} FROM (
                {totals} UNION ALL SELECT {names}, {", ".join(f"-{name}" for name in measures)} FROM labelled
            ) parts GROUP BY {names} HAVING {is_left} {only_if(with_costs, "OR sum(cost + lost_cost) > 0")}"""
    order = ", ".join([*(f'"{group}"' for group in groups), "resource"])
    shown = order.replace('"month"', "to_char(month, 'YYYY-MM') AS month")
    sums += only_if(with_costs, ", sum(CASE WHEN is_unpriced THEN hours ELSE 0 END) AS unpriced_hours")
    statement = f"SELECT {shown}, {sums} FROM ({totals}) totals GROUP BY {order} ORDER BY {order} LIMIT :limit"
    asked = {"first": days[0], "last": days[1], "label": label, "resource": resource, "limit": limit}
    return await rows(transaction, statement, **scope.parameters, **asked)


async def resources(transaction: Transaction, scope: Scope) -> set[str]:
    """All that were ever used."""
    statement = f"""
        SELECT DISTINCT resource FROM report.resource_hours_by_facet
        WHERE facet = 'local_queue' AND {scope.condition}"""
    return {row["resource"] for row in await rows(transaction, statement, **scope.parameters)}


def _sources(whole: str, groups: Sequence[str]) -> tuple[str, str]:
    """The smallest views that have those groups: for all jobs, and for those with the label."""
    if len(facets := [group for group in groups if group in _FACETS]) > 1:
        return whole, f"{whole}_by_label WHERE label = :label"
    view = f"{whole}_by_facet"
    # Any facet but a label adds up to all hours.
    column = next((GROUPS[facet] for facet in facets if facet != LABEL), "local_queue")
    plain = f"(SELECT *, value AS {column} FROM {view} WHERE facet = '{column}') split"
    return plain, f"{view} WHERE facet = 'label:' || :label"
