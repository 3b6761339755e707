"""Costs, against totals that are worked out by hand."""

from dataclasses import replace
from datetime import date
from decimal import Decimal

import pytest

from hub.lifecycle.model.records import Outcome, Resized
from hub.lifecycle.transitions import moves
from hub.store.queries.accounting import money
from hub.store.rollups import accounts
from tests.store.rollups.pricing import END, at, bill, each_stage, set_prices
from tests.store.rollups.test_accounts import ending, query, ran, store, submitted, until_done
from tests.support.objects.values import GPU


async def test_costs_across_a_change_of_price_a_months_end_a_preemption_and_an_outage_survive_pruning(database):
    await set_prices(database, "flavor", "a100", ("2.5", END - 4, END - 1), ("3.1", END - 1, None))
    await set_prices(database, "offer", "w2", ("9", END + 1, END + 1), ("1.7", END + 2, END + 3.25))
    await set_prices(database, "offer", "w2", ("0.004", END + 2, None), resource="memory")
    # It has 8 GPUs and 6 GiB. The other has 1 GPU and 1.5 GiB.
    train = submitted("train", count=4, submitter="ada", labels={"project": "apollo"})
    preempted = ran(train, "w1", END - 5, END + 0.5, Outcome.PREEMPTED)
    lost = ran(preempted[-1], "w2", END + 1.5, END + 4, Outcome.LOST, unseen=END + 3)
    await store(database, train, *preempted, *lost, *ran(lost[-1], "w1", END + 5, END + 6))
    await store(database, quick := submitted("quick", gpus=1, submitter="bob"), *ran(quick, "w1", END - 0.1, END + 0.2))

    async for stage in each_stage(database):
        assert await bill(database, "month", "user", "worker", fields=("cost", "lostCost", "unpricedHours")) == [
            # 8 x (3 h x 2.5 + 1 h x 3.1), after 1 h in which there was no price yet.
            ("2026-01", "ada", "w1", "84.8", "0", 8),
            # 0.1 h x 3.1
            ("2026-01", "bob", "w1", "0.31", "0", 0),
            # 8 x (0.5 h until the preemption + 1 h in the last attempt) x 3.1
            ("2026-02", "ada", "w1", "37.2", "0", 0),
            # 8 x (0.5 h x 3.1 + 1 h x the offer's 1.7). Out of contact: 8 x (0.25 h x 1.7 + 0.75 h x 3.1).
            ("2026-02", "ada", "w2", "26", "22", 0),
            # 0.2 h x 3.1
            ("2026-02", "bob", "w1", "0.62", "0", 0),
        ], stage
        # On w1, 6 x 6.5 h + 1.5 x 0.3 h have no price. On w2, 6 x 0.5 h have none, and 6 x 1 h x 0.004 = 0.024.
        memory = [("w1", None, pytest.approx(39.45)), ("w2", "0.024", 3)]
        assert await bill(database, "worker", resource="memory") == memory
        # 84.8 + 37.2 + 26, and 0.31 + 0.62.
        assert await bill(database, "label") == [("apollo", "148", 8), (None, "0.93", 0)]
        assert await bill(database, "label", "worker", resource="memory") == [
            ("apollo", "w1", None, 39),
            ("apollo", "w2", "0.024", 3),
            (None, "w1", None, pytest.approx(0.45)),
        ]
        for source in ("costs", "costs_by_outcome", "costs_by_facet WHERE facet = 'flavor'"):
            # 148 + 0.93 + 0.024, and 22 + 6 x 1 h x 0.004.
            total = await query(database, f"SELECT sum(cost), sum(lost_cost) FROM report.{source}")
            assert total == [(Decimal("148.954"), Decimal("22.024"))], (stage, source)
        sums = "round(sum(hours)::numeric, 9), round(sum(lost_hours)::numeric, 9)"
        hours = (
            f"SELECT day, submitter, cluster, resource, {sums} FROM report.{{}} GROUP BY 1, 2, 3, 4 ORDER BY 1, 2, 3, 4"
        )
        assert await query(database, hours.format("costs")) == await query(database, hours.format("resource_hours"))


async def test_a_sum_is_the_same_to_the_last_digit_however_it_is_settled(database, monkeypatch):
    monkeypatch.setattr(accounts, "BATCH", 2)
    await set_prices(database, "flavor", "a100", ("999999999999.000000001", 0, None))
    for number in range(3):
        await store(database, third := submitted(f"third-{number}", gpus=1), *ran(third, "w1", number, number + 1 / 3))
    async for _ in each_stage(database):
        # Each third of an hour is 333333333333.000000000333333333, rounded at the 18th decimal.
        total = await query(database, "SELECT sum(cost) FROM report.costs")
        assert total == [(Decimal("999999999999.000000000999999999"),)]
        assert await bill(database) == [("999999999999.000000001", 0)]


async def test_hourly_prices_each_count_for_their_hour_and_a_price_of_0_is_a_price(database):
    await set_prices(database, "offer", "w1", *((hour, hour, hour + 1) for hour in range(100)))
    await store(database, long := submitted("long", gpus=1), *ran(long, "w1", 22.5, 48.25))
    await store(database, free := submitted("free", gpus=1, submitter="ada"), *ran(free, "w1", 0, 1))
    async for _ in each_stage(database):
        assert await bill(database, "user", "day") == [
            ("ada", date(2026, 1, 1), "0", 0),
            (None, date(2026, 1, 1), "34", 0),  # 0.5 x 22 + 23
            (None, date(2026, 1, 2), "852", 0),  # 24 + 25 + ... + 47
            (None, date(2026, 1, 3), "12", 0),  # 0.25 x 48
        ]


async def test_long_attempts_are_settled_a_few_at_a_time(database, monkeypatch):
    monkeypatch.setattr(accounts, "BATCH", 4)
    for number in range(3):
        await store(database, long := submitted(f"long-{number}"), *ran(long, "w1", 0, 5 * 24))
    for settled, has_more in ((1, True), (2, True), (3, False)):
        async with database.aside(30) as transaction:
            assert await accounts.settle(transaction, None) is has_more
        assert await query(database, "SELECT count(*) FROM hub.attempts WHERE settled") == [(settled,)]


def resized(running, count, hours):
    (assignment,) = running.reservation.assignments
    assignments = (replace(assignment, count=count, resized=Resized(at(hours))),)
    return moves.with_reservation(running, replace(running.reservation, assignments=assignments))


async def test_each_size_of_an_elastic_job_counts_for_its_own_time(database):
    await set_prices(database, "flavor", "a100", ("2", 0, END + 1), ("5", END + 1, None))
    history = [elastic := submitted("elastic", gpus=1, count=2), *ran(elastic, "w1", END - 3)]
    for count, hours in ((8, END - 1), (0, END + 2), (3, END + 3), (1, END + 3)):
        history.append(resized(history[-1], count, hours))
    await store(database, *history)
    in_january = f"SELECT sum(hours) FROM report.resource_hours WHERE resource = '{GPU}' AND day < '2026-02-01'"
    assert await query(database, in_january) == [(2 * 2 + 8 * 1,)], "while it runs"
    await store(database, *history, *ending(history[-1], at(END + 5)))
    async for _ in each_stage(database):
        assert await query(database, in_january) == [(12,)]
        assert await bill(database, "month", fields=("hours", "cost")) == [
            ("2026-01", 12, "24"),  # 12 x 2
            ("2026-02", 18, "66"),  # 8 x (1 h x 2 + 1 h x 5), then none for 1 h, then 1 x 2 h x 5
        ]


async def test_an_attempt_stays_with_its_queue_when_the_job_is_moved(database):
    await set_prices(database, "flavor", "a100", ("2", 0, None))
    *evicted, waiting = ran(job := submitted("job", gpus=1), "w1", 0, 3, Outcome.SUSPENDED)
    moved = replace(waiting, demand=replace(waiting.demand, local_queue="other"))
    await store(database, job, *evicted, waiting, moved, *ran(moved, "w1", 4, 5))
    hours = f"SELECT local_queue, sum(hours) FROM report.resource_hours WHERE resource = '{GPU}' GROUP BY 1 ORDER BY 1"
    async for _ in each_stage(database):
        assert await query(database, hours) == [("other", 1), ("queue", 3)]
        assert await bill(database, "localqueue") == [("other", "2", 0), ("queue", "6", 0)]


async def test_a_running_attempt_costs_until_now(database):
    await set_prices(database, "flavor", "a100", ("2", 0, None))
    await store(database, job := submitted("job", gpus=1), *ran(job, "w1", 0))
    await until_done(database, accounts.settle, None)
    expected = f"2 * extract(epoch FROM now() - '{at(0)}') / 3600"
    assert await query(database, f"SELECT round(sum(cost) - {expected}, 9) FROM report.costs") == [(0,)]


def test_a_total_is_rounded_once_and_is_written_without_an_exponent():
    third = {"resource": GPU, "unpricedHours": 0, "cost": Decimal("333.333333333333333333"), "lostCost": None}
    tiny = {"resource": "cpu", "unpricedHours": 2, "cost": None, "lostCost": Decimal("1e-9")}
    assert money.total([third] * 3, ["cost", "lostCost"]) == {"cost": "1000", "lostCost": None, "unpricedHours": {}}
    assert money.total([tiny] * 2, ["lostCost"]) == {"lostCost": "0.000000002", "unpricedHours": {"cpu": 4}}
