"""Loading the ledger, and the rows by which a commit stores what has changed in it."""

import math
from collections.abc import Iterable
from datetime import datetime
from fractions import Fraction

import sqlalchemy as sa

from hub.api.extensions.budgets import Budget, BudgetAction, BudgetPeriod
from hub.api.model import Json
from hub.api.resources import Key
from hub.lifecycle.model.workload import Workload
from hub.scheduling.budgets.count import BudgetCount, BudgetKey, BudgetState
from hub.scheduling.budgets.ledger import Entry, Ledger, earliest_period_start
from hub.scheduling.budgets.prices import Price, PriceHistory, PriceList, PriceSource
from hub.store.db.batches import Rows, Write
from hub.store.db.database import Transaction
from hub.store.schema.budget_tables import budgets, prices, spending

_DECIMALS = 18
_PRICES = Write.upserting(prices)
_COUNTS = Write.upserting(budgets)
_BOOKINGS = Write(
    spending.name,
    f"""{Write.inserting(spending).sql}
    ON CONFLICT (day, namespace, queue, measure) DO UPDATE SET amount = spending.amount + excluded.amount""",
)
_GONE = Write(
    "gone_budgets",
    """
    DELETE FROM hub.budgets WHERE (namespace, queue, measure, period) IN (
        SELECT namespace, queue, measure, period FROM jsonb_populate_recordset(CAST(NULL AS hub.budgets), :gone_budgets)
    )""",
)
# Only a few attempts are unsettled, unless the totals are far behind. That must not keep a leader from starting.
_BOOK_EARLIER_HOURS = sa.text("""
    WITH used AS (
        SELECT day, namespace, value AS local_queue, cluster_queue, resource, hours FROM hub.daily_facet_usage
        WHERE facet = 'local_queue' AND day >= :first
        UNION ALL
        SELECT day, namespace, local_queue, cluster_queue, resource, hours FROM hub.unsettled_usage
        WHERE day >= :first AND attempt_id = ANY(ARRAY(
            SELECT id FROM hub.attempts WHERE NOT settled AND ended_at IS NOT NULL ORDER BY ended_at DESC LIMIT 10000
        ))
    )
    INSERT INTO hub.spending (day, namespace, queue, measure, amount)
    SELECT day, q.namespace, q.queue, resource, sum(hours)
    FROM used, LATERAL (VALUES ('', cluster_queue), (used.namespace, local_queue)) AS q(namespace, queue)
    WHERE length(resource) <= 317 AND resource <> 'cost' AND NOT EXISTS (SELECT FROM hub.spending) GROUP BY 1, 2, 3, 4
""")


async def load_ledger(
    transaction: Transaction, nearly: Fraction, workloads: Iterable[Workload], now: datetime
) -> Ledger:
    """If nothing is booked, as after the upgrade from a release without budgets, the reports' hours are."""
    start = earliest_period_start(now)
    await transaction.execute(_BOOK_EARLIER_HOURS, {"first": start.date()})
    price_rows = await transaction.execute(sa.select(prices).where(prices.c.until.is_(None) | (prices.c.until > start)))
    booked_rows = await transaction.execute(sa.select(spending).where(spending.c.day >= start.date()))
    count_rows = await transaction.execute(sa.select(budgets).order_by(*budgets.primary_key))
    history = PriceHistory(
        Price(PriceList(PriceSource(row.source), row.name), row.resource, Fraction(row.price), row.since, row.until)
        for row in price_rows
    )
    booked = {Entry(Key(row.namespace, row.queue), row.measure, row.day): Fraction(row.amount) for row in booked_rows}
    return Ledger(nearly, history, booked, map(_count, count_rows.mappings()), workloads)


def unsaved_rows(ledger: Ledger) -> dict[Write, Rows]:
    unsaved = ledger.unsaved
    return {
        _PRICES: [_price_row(price) for price in ledger.prices.unsaved.values()],
        _BOOKINGS: [_booking_row(entry, amount) for entry, amount in unsaved.bookings.items()],
        _COUNTS: [_count_row(count) for count in unsaved.counts.values() if count],
        _GONE: [_key_row(key) for key, count in unsaved.counts.items() if count is None],
    }


def _decimal(amount: Fraction) -> str:
    """As Postgres reads a numeric. It is rounded up, so that a budget which was spent still is after a restart."""
    return f"{math.ceil(amount * 10**_DECIMALS)}e-{_DECIMALS}"


def _price_row(price: Price) -> Json:
    times = {"since": price.since, "until": price.until}
    return price.price_list._asdict() | times | {"resource": price.resource, "price": _decimal(price.amount)}


def _booking_row(entry: Entry, amount: Fraction) -> Json:
    queue = {"namespace": entry.queue.namespace, "queue": entry.queue.name}
    return queue | {"day": entry.day.isoformat(), "measure": entry.measure, "amount": _decimal(amount)}


def _key_row(key: BudgetKey) -> Json:
    return {"namespace": key.queue.namespace, "queue": key.queue.name, "measure": key.measure, "period": key.period}


def _count_row(count: BudgetCount) -> Json:
    amounts = {"amount": count.budget.amount, "spent": count.spent, "per_hour": count.per_hour}
    others = ("action", "state", "message", "alerted", "period_start", "renews_at", "counted_at", "runs_out_at")
    return (
        _key_row(count.key)
        | {name: _decimal(amount) for name, amount in amounts.items()}
        | {name: getattr(count, name) for name in others}
    )


def _count(row: sa.RowMapping) -> BudgetCount:
    return BudgetCount(
        Key(row["namespace"], row["queue"]),
        Budget(row["measure"], BudgetPeriod(row["period"]), Fraction(row["amount"])),
        BudgetAction(row["action"]),
        row["counted_at"],
        Fraction(row["spent"]),
        Fraction(row["per_hour"]),
        BudgetState(row["state"]),
        row["message"],
        BudgetState(row["alerted"]),
    )
