"""Prices, and questions about costs. Times are hours since January 1, so February begins at `END`."""

from datetime import date, timedelta

import sqlalchemy as sa

from hub.store.queries.accounting import money
from hub.store.queries.accounting.usage import usage
from hub.store.queries.rows import Scope
from hub.store.rollups import accounts, pruning, waits
from hub.store.schema.budget_tables import prices
from tests.store.rollups.test_accounts import HOUR, query, until_done
from tests.support.objects.values import GPU, NOW

END = 31 * 24
DAYS = (date(2026, 1, 1), date(2026, 2, 28))
EVERYTHING = Scope(None)


def at(hours):
    return None if hours is None else NOW + hours * HOUR


async def set_prices(database, source, name, *spans, resource=GPU):
    """Each is a price, with the times from which and until which it holds."""
    keys = {"source": source, "name": name, "resource": resource}
    rows = [keys | {"price": price, "since": at(since), "until": at(until)} for price, since, until in spans]
    async with database.transaction() as transaction:
        await transaction.execute(sa.insert(prices), rows)


async def bill(database, *groups, resource=GPU, fields=("cost", "unpricedHours")):
    """As `hub usage --cost` asks."""
    async with database.aside(30) as transaction:
        asked = {"label": "project" if "label" in groups else None, "resource": resource, "limit": 20}
        found = await usage(transaction, EVERYTHING, DAYS, groups, **asked, with_costs=True)
    return [tuple(row[name] for name in (*groups, *fields)) for row in money.with_text(found)]


async def each_stage(database):
    """Yields as the history was stored, once it is settled, and once it is pruned."""
    yield "stored"
    await until_done(database, accounts.settle, None)
    assert await query(database, "SELECT count(*) FROM hub.attempts WHERE NOT settled") == [(0,)]
    yield "settled"
    later = at(END) + timedelta(days=10)
    await until_done(database, waits.count_waits, later)
    await until_done(database, pruning.prune, HOUR, later)
    assert await query(database, "SELECT count(*) FROM hub.attempts") == [(0,)]
    yield "pruned"
