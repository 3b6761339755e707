"""What was spent between two days by how it ended, and the jobs that spent or wasted the most."""

from datetime import date

from hub.api.model import Json
from hub.store.db.database import Transaction
from hub.store.queries.rows import Scope, only_if, rows

# Hours decide among jobs that have no price.
ORDERS = {
    "wasted": ("wasted_cost", "wasted_gpu_hours", "wasted_cpu_hours"),
    "cost": ("cost", "gpu_hours", "cpu_hours"),
}
_SUMS = (
    *("hours", "lost_hours", "unpriced_hours", "held_hours", "wasted_hours"),
    *("cost", "lost_cost", "held_cost", "wasted_cost"),
)


async def by_outcome_and_by_readiness(
    transaction: Transaction, scope: Scope, days: tuple[date, date], resource: str | None
) -> tuple[list[Json], list[Json]]:
    """Each splits the same hours. Both days count."""
    sums = ", ".join(f"sum({name}) AS {name}" for name in _SUMS)
    statement = f"""
        SELECT outcome, readiness, resource, {sums} FROM (
            SELECT outcome, readiness, resource, {sums} FROM report.costs_by_outcome
            WHERE {scope.condition} AND day BETWEEN :first AND :last {only_if(resource, "AND resource = :resource")}
            GROUP BY outcome, readiness, resource
        ) parts
        GROUP BY GROUPING SETS ((outcome, resource), (readiness, resource)) ORDER BY outcome, readiness, resource"""
    found = await rows(transaction, statement, **scope.parameters, first=days[0], last=days[1], resource=resource)
    return _split_by("outcome", found), _split_by("readiness", found)


async def jobs(transaction: Transaction, scope: Scope, days: tuple[date, date], order: str, limit: int) -> list[Json]:
    """Of those that ran in these days, each with its whole life."""
    measures = ORDERS[order]
    statement = f"""
        SELECT * FROM report.job_costs
        WHERE {scope.condition} AND last_day >= :first AND first_day <= :last
          AND ({" OR ".join(f"{name} > 0" for name in measures)})
        ORDER BY {", ".join(f"{name} DESC NULLS LAST" for name in measures)}, workload_id LIMIT :limit"""
    return await rows(transaction, statement, **scope.parameters, first=days[0], last=days[1], limit=limit)


def _split_by(key: str, found: list[Json]) -> list[Json]:
    """The other key is null in its rows, and is left out."""
    other = "readiness" if key == "outcome" else "outcome"
    return [{name: value for name, value in row.items() if name != other} for row in found if row[key]]
