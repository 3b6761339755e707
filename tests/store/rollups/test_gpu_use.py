"""Samples of GPU use in the history, against totals that were worked out beforehand."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from hub.config import GpuUse
from hub.lifecycle.gpu_use.dcgm import Reading
from hub.lifecycle.gpu_use.health import Health, SamplingReason
from hub.lifecycle.gpu_use.totals import Sample
from hub.lifecycle.model.records import Outcome
from hub.store.queries.accounting import gpu_use as queries
from hub.store.queries.rows import Scope
from hub.store.rollups import accounts, pruning, waits
from hub.store.rollups.gpu_use import AttemptSample, add_samples, save_health
from tests.store.rollups.test_accounts import JANUARY_1, JANUARY_2, query, ran, store, submitted, until_done
from tests.support.objects.values import NOW

MINUTE = timedelta(minutes=1)
SETTINGS = GpuUse(idleAfter="0s")


async def sample(database, running, at, *utilizations):
    readings = tuple(Reading(each, 8) for each in utilizations)
    taken = Sample(at, readings, True, running.attempt.started_at, Decimal(3))
    async with database.aside(30) as transaction:
        await add_samples(transaction, [AttemptSample(running, running.attempt, taken)], SETTINGS)


async def asked(database, question, *arguments):
    async with database.aside(30) as transaction:
        return await question(transaction, *arguments)


async def test_samples_add_up_by_period_attempt_and_job_and_go_with_the_history(database):
    first = ran(workload := submitted("train"), "w1", 0, 1, Outcome.PREEMPTED)
    second = ran(first[-1], "w2", 2, 3)
    await store(database, workload, *first, *second)
    for minute, utilizations in ((3, (0, 0)), (4, (100, 0)), (4, (0, 0)), (5, (100, 60))):
        await sample(database, first[1], NOW + minute * MINUTE, *utilizations)
    await sample(database, second[1], NOW + 121 * MINUTE, 30, 30)

    periods = """
        SELECT step_seconds, number, to_char(at AT TIME ZONE 'UTC', 'HH24:MI'), round(60 * gpu_hours),
               round(60 * idle_gpu_hours), round(utilization) FROM report.gpu_samples ORDER BY 1, 2, 3"""
    hourly = [(3600, 1, "00:00", 6, 3, 43), (3600, 2, "02:00", 2, 0, 30)]
    fine = [(300, 1, "00:00", 4, 3, 25), (300, 1, "00:05", 2, 0, 80), (300, 2, "02:00", 2, 0, 30)]
    assert await query(database, periods) == [*fine, *hourly]
    of_job = await asked(database, queries.of_workload, {"id": workload.id})
    hours = {"gpuHours": 8 / 60, "idleGpuHours": 3 / 60, "meanUtilization": 40, "peakMemoryGib": 8}
    assert of_job == pytest.approx(hours | {"idleCost": "0.15", "idleSince": None})
    (least_used,) = await asked(database, queries.least_used, Scope("ns"), (JANUARY_1, JANUARY_1), 10)
    assert [least_used[name] for name in ("worker", "outcome", "idleCost")] == ["w1", "preempted", "0.15"]
    assert await asked(database, queries.least_used, Scope("ns"), (JANUARY_2, JANUARY_2), 10) == []

    await until_done(database, accounts.settle, None)
    await until_done(database, waits.count_waits, NOW + timedelta(days=8))
    await until_done(database, pruning.prune, timedelta(days=90), NOW + timedelta(days=8))
    assert await query(database, periods) == hourly
    await until_done(database, pruning.prune, timedelta(days=7), NOW + timedelta(days=8))
    assert await query(database, "SELECT 1 FROM hub.gpu_use UNION ALL SELECT 1 FROM hub.gpu_samples") == []


async def test_only_running_attempts_with_a_recent_sample_are_listed_within_the_viewers_scope(database):
    ahead = datetime.now(UTC) + 60 * MINUTE  # So that no sample gets old during the test.
    for name, kind, end, at, gpus in (
        ("small", "Job", None, ahead, 1),
        ("large", "PyTorchJob", None, ahead, 2),
        ("ended", "Job", 1, ahead, 1),
        ("no-longer-sampled", "Job", None, ahead - 64 * MINUTE, 1),
    ):
        await store(database, workload := submitted(name, job_kind=kind), *(history := ran(workload, "w1", 0, end)))
        await sample(database, history[1], at, *[0] * gpus)

    async def listed(scope, limit=10):
        found, count = await asked(database, queries.idle_jobs, scope, limit)
        return [job["jobName"] for job in found], count

    assert await listed(Scope(None)) == (["large", "small"], 2)
    assert await listed(Scope("ns"), limit=1) == (["large"], 2)
    assert await listed(Scope("ns", ("Job",))) == (["small"], 1)
    assert await listed(Scope("other")) == ([], 0)


async def test_trouble_keeps_its_beginning_and_expires_when_nobody_tries_any_more(database):
    now, health = datetime.now(UTC) + 60 * MINUTE, Health(SamplingReason.TIMED_OUT, "No answer")
    for worker, at in (("tried", NOW), ("tried", now), ("left", NOW)):
        await asked(database, save_health, worker, "http://prometheus", health, at, SETTINGS)
    found = await query(database, "SELECT cluster, working, since, checked_at FROM report.gpu_sampling")
    assert found == [("tried", False, NOW, now)]
