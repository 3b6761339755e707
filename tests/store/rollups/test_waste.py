"""Waste, against totals that are worked out by hand. A GPU costs 2 an hour."""

from dataclasses import replace
from datetime import date
from decimal import Decimal

import pytest

from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.records import Outcome, Timing
from hub.store.queries.accounting import waste
from hub.store.queries.rows import Scope
from hub.store.rollups import accounts
from tests.store.rollups.pricing import DAYS, EVERYTHING, at, each_stage, set_prices
from tests.store.rollups.test_accounts import ending, query, ran, store, submitted, until_done
from tests.support.objects.values import GPU


@pytest.fixture(autouse=True)
async def _priced(database):
    await set_prices(database, "flavor", "a100", ("2", 0, None))


def columns(items, *names):
    return [tuple(item[name] for name in names) for item in items]


async def jobs(database, order="wasted", scope=EVERYTHING, days=DAYS, limit=10):
    async with database.aside(30) as transaction:
        found = await waste.jobs(transaction, scope, days, order, limit)
    return columns(found, "jobName", "gpuHours", "cost", "wastedCost", "heldCost")


async def test_hours_and_costs_by_outcome_survive_pruning_and_those_by_job_go_with_its_history(database):
    train = submitted("train", gpus=4)
    preempted = ran(train, "w1", 22, 25, Outcome.PREEMPTED, ready=22.5)
    lost = ran(preempted[-1], "w2", 26, 29, Outcome.LOST, ready=26.25, unseen=28)
    refused = ran(lost[-1], "w2", 30, 30.5, Outcome.REFUSED)
    await store(database, train, *preempted, *lost, *refused, *ran(refused[-1], "w1", 31, 41, ready=31.25))
    await store(database, broken := submitted("broken", gpus=1), *ran(broken, "w1", 0, 5, Outcome.FAILED, ready=1))
    await store(database, shell := submitted("shell", gpus=1), *ran(shell, "w1", 0, 9, Outcome.DELETED, ready=0.5))
    await store(database, quick := submitted("quick", gpus=1), *ran(quick, "w1", 0, 0.25))

    async for stage in each_stage(database):
        async with database.aside(30) as transaction:
            outcomes, readiness = await waste.by_outcome_and_by_readiness(transaction, EVERYTHING, DAYS, GPU)
        assert columns(outcomes, "outcome", "hours", "heldHours", "wastedHours", "cost", "wastedCost", "lostCost") == [
            ("deleted", 9, 0.5, 0.5, 18, 1, 0),
            ("failed", 5, 1, 5, 10, 10, 0),
            ("lost", 4 * 2, 4 * 0.25, 8, 16, 16, 4 * 1 * 2),
            ("preempted", 4 * 3, 4 * 0.5, 12, 24, 24, 0),
            ("refused", 4 * 0.5, 2, 2, 4, 4, 0),
            ("succeeded", 4 * 10 + 0.25, 4 * 0.25, 1, 80.5, 2, 0),
        ], stage
        assert columns(readiness, "readiness", "hours", "heldHours", "heldCost") == [
            ("not_ready", 2, 2, 4),
            ("ready", 9 + 5 + 8 + 12 + 40, 0.5 + 1 + 1 + 2 + 1, 11),
            ("unknown", 0.25, 0, 0),
        ]
        if stage == "pruned":
            assert await jobs(database, "cost") == []
            continue
        most_wasteful = [("train", 62, 124, 24 + 16 + 4 + 2, 12), ("broken", 5, 10, 10, 2), ("shell", 9, 18, 1, 1)]
        assert await jobs(database) == most_wasteful
        assert [job[0] for job in await jobs(database, "cost", limit=3)] == ["train", "shell", "broken"]
        assert await jobs(database, days=(date(2026, 1, 2),) * 2) == most_wasteful[:1]
        for scope in (Scope("other"), Scope("ns", ("RayJob",))):
            assert await jobs(database, scope=scope) == []


async def test_a_job_is_one_row_of_its_settled_and_its_other_attempts(database):
    history = [job := submitted("job", gpus=1), *ran(job, "w1", -2, -1, Outcome.PREEMPTED, ready=-2)]
    await store(database, *history)
    await until_done(database, accounts.settle, None)
    assert await jobs(database, days=(date(2025, 12, 31),) * 2) == [("job", 1, None, None, None)]
    await store(database, history[-1], *ran(history[-1], "w1", 0, 3, ready=1))
    for _ in range(2):
        assert await jobs(database) == [("job", 4, 6, 2, 2)]
        await until_done(database, accounts.settle, None)


def with_timing(**timing):
    return lambda running: replace(running, timing=Timing(**timing))


def ready(hours):
    return with_timing(pods_ready=True, readiness_changed_at=at(hours))


def cannot_pull(running):
    return replace(running, cause=Cause(Reason.IMAGE_PULL_BACK_OFF, ""))


async def test_only_what_the_hub_saw_counts_as_held_before_the_pods_were_ready(database):
    """Each runs for 10 hours."""
    cases = {
        "ready again later": ([ready(1), with_timing(readiness_changed_at=at(2)), ready(3)], "succeeded", "ready", 1),
        "preempted while starting": ([], "preempted", "not_ready", 10),
        "failed without its image": ([cannot_pull], "failed", "not_ready", 10),
        "failed at once": ([], "failed", "unknown", 0),
        "succeeded at once": ([], "succeeded", "unknown", 0),
        "seen ready after an outage": ([with_timing(unseen_seconds=9), ready(8)], "preempted", "unknown", 0),
    }
    for name, (steps, outcome, _, _) in cases.items():
        history = [job := submitted(name, gpus=1, submitter=name), *ran(job, "w1", 0)]
        for step in steps:
            history.append(step(history[-1]))
        await store(database, *history, *ending(history[-1], at(10), Outcome(outcome)))
    await store(database, job := submitted("live", gpus=1, submitter="still starting"), *ran(job, "w1", 0))
    held = f"""SELECT submitter, outcome, readiness, sum(held_cost) / 2 FROM report.costs_by_outcome
               WHERE resource = '{GPU}' AND day = '2026-01-01' GROUP BY 1, 2, 3"""
    found = {name: tuple(rest) for name, *rest in await query(database, held)}
    assert found.pop("still starting") == ("running", "not_ready", Decimal(24))
    assert found == {name: case[1:] for name, case in cases.items()}
