"""Resource-hours, waits and pruning, against totals that were worked out beforehand."""

import uuid
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from itertools import pairwise

import pytest
import sqlalchemy as sa

from hub.api.aggregated.streams import Action
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.records import AssignedPodSet, Charge, Eviction, Outcome, Reservation, State, Timing
from hub.lifecycle.model.workload import WorkloadChange
from hub.lifecycle.objects.containers import Container
from hub.lifecycle.transitions import moves
from hub.lifecycle.transitions.moves import admit, release
from hub.lifecycle.workers.connection import Connection
from hub.scheduling.cache.queue_usage import QueueUsage
from hub.scheduling.config.policy import ClusterQueue, Quota
from hub.store.queries.accounting.usage import usage
from hub.store.queries.queues.trends import wait_summary
from hub.store.queries.rows import Scope
from hub.store.rollups import accounts, containers, pruning, samples, waits
from hub.store.state import pod_accesses, workers, workloads
from hub.store.state.pod_accesses import PodAccess
from tests.support.objects.values import GPU, NOW, pods, record

HOUR = timedelta(hours=1)
JANUARY_1, JANUARY_2, JANUARY_3 = (date(2026, 1, day) for day in (1, 2, 3))


def ran(workload, worker, start, end=None, outcome=Outcome.SUCCEEDED, unseen=None, ready=None):
    """Its records through one attempt. Times are hours since January 1. Memory is not charged to quota."""
    start, end, unseen, ready = (None if n is None else NOW + n * HOUR for n in (start, end, unseen, ready))
    count = workload.demand.pod_sets[0].count
    assignment = AssignedPodSet("main", count, (Charge("a100", GPU, 1), Charge("default", "pods", count * 1000)))
    admitted = admit(workload, Reservation(str(uuid.uuid4()), "cq", (assignment,), start), worker, str(uuid.uuid4()))
    history = [admitted, release(admitted, replace(admitted.attempt, unseen_since=unseen), start)]
    if ready:
        history.append(replace(history[-1], timing=Timing(pods_ready=True, readiness_changed_at=ready)))
    return history if end is None else history + ending(history[-1], end, outcome)


def ending(running, end, outcome=Outcome.SUCCEEDED):
    cause = Cause(Reason("Because"), "")
    if outcome in (Outcome.SUCCEEDED, Outcome.FAILED, Outcome.DELETED):
        ended = moves.end(running, State(outcome), cause, end)
        return [moves.close(ended, ended.phase)]
    stopping = moves.evict(running, Eviction(outcome, cause), end)
    return [stopping, moves.wait(moves.free_quota(stopping, stopping.eviction, end), State.PENDING, cause)]


def submitted(name, gpus=2, count=1, **fields):
    return record(name, pods(count, gpu=gpus, memory="1536Mi"), id=str(uuid.uuid4()), **fields)


async def store(database, *history):
    async with database.transaction() as transaction:
        await workloads.save(transaction, [WorkloadChange(old, new, NOW) for old, new in pairwise((None, *history))])


async def query(database, text):
    """In a zone whose days are not those of UTC."""
    async with database.transaction() as transaction:
        await transaction.execute(sa.text("SET LOCAL TimeZone = 'Pacific/Auckland'"))
        return [tuple(row) for row in await transaction.execute(sa.text(text))]


async def used(database, *groups):
    """As `hub usage` asks."""
    async with database.aside(30) as transaction:
        asked = {"label": "project" if "label" in groups else None, "resource": GPU, "limit": 10}
        found = await usage(transaction, Scope(None), (JANUARY_1, JANUARY_3), groups, **asked)
    return [tuple(row[name] for name in (*groups, "hours")) for row in found]


async def until_done(database, chore, *arguments):
    has_more = True
    while has_more:
        async with database.aside(30) as transaction:
            has_more = await chore(transaction, *arguments)


async def test_resource_hours_are_the_same_before_and_after_settling_and_pruning(database):
    first = submitted("first", count=4, submitter="researcher", labels={"project": "apollo"})
    preempted = ran(first, "w1", 22, 25, Outcome.PREEMPTED)
    lost = ran(preempted[-1], "w2", 46, 48.5, Outcome.LOST, unseen=47.75)
    await store(database, first, *preempted, *lost, *ran(lost[-1], "w1", 50, 51))
    await store(database, second := submitted("second", gpus=1), *ran(second, "w1", 23, 24))

    async def check():
        by_day = f"SELECT day, cluster, sum(hours), sum(lost_hours) FROM report.resource_hours WHERE resource = '{GPU}'"
        assert await query(database, f"{by_day} GROUP BY 1, 2 ORDER BY 1, 2") == [
            (JANUARY_1, "w1", 8 * 2 + 1, 0),
            (JANUARY_2, "w1", 8, 0),
            (JANUARY_2, "w2", 8 * 1.75, 8 * 0.25),
            (JANUARY_3, "w1", 8, 0),
            (JANUARY_3, "w2", 0, 8 * 0.5),
        ]
        labelled = "SELECT value, submitter, flavor, resource, sum(hours) FROM report.resource_hours_by_label"
        assert await query(database, f"{labelled} WHERE label = 'project' GROUP BY 1, 2, 3, 4 ORDER BY 4") == [
            ("apollo", "researcher", None, "memory", 6 * 5.75),
            ("apollo", "researcher", "a100", GPU, 8 * 5.75),
        ]
        by_facet = "SELECT facet, value, sum(hours), sum(lost_hours) FROM report.resource_hours_by_facet"
        by_facet += f" WHERE resource = '{GPU}'"
        assert await query(database, f"{by_facet} AND facet != 'local_queue' GROUP BY 1, 2 ORDER BY 1, 2") == [
            ("cluster", "w1", 33, 0),
            ("cluster", "w2", 14, 6),
            ("flavor", "a100", 47, 6),
            ("label:project", "apollo", 46, 6),
            ("submitter", "researcher", 46, 6),
            ("submitter", None, 1, 0),
        ]
        assert await used(database, "label") == [("apollo", 46), (None, 1)]
        assert await used(database, "worker") == [("w1", 33), ("w2", 14)]
        assert await used(database, "label", "worker") == [("apollo", "w1", 32), ("apollo", "w2", 14), (None, "w1", 1)]
        assert await used(database, "day") == [(JANUARY_1, 17), (JANUARY_2, 22), (JANUARY_3, 8)]

    await check()
    later = NOW + timedelta(days=10)
    await until_done(database, waits.count_waits, later)
    await until_done(database, pruning.prune, HOUR, later)
    assert await query(database, "SELECT count(*) FROM report.workloads") == [(2,)], "they are not settled"
    for _ in range(2):
        await until_done(database, accounts.settle, None)
        await check()
    await until_done(database, pruning.prune, HOUR, later)
    assert await query(database, "SELECT count(*) FROM hub.attempts") == [(0,)]
    await check()
    assert await query(database, "SELECT step_seconds, sum(started) FROM report.waits GROUP BY 1") == [(86400, 2)]


async def test_a_running_attempt_counts_until_now_and_is_not_settled(database):
    began = (datetime.now(UTC) - NOW) / HOUR - 30
    await store(database, waiting := submitted("long"), *ran(waiting, "w1", began))
    await until_done(database, accounts.settle, None)
    total = f"SELECT sum(hours), count(*) FROM report.resource_hours WHERE resource = '{GPU}'"
    ((hours, days),) = await query(database, total)
    assert hours == pytest.approx(60, abs=0.1) and days in (2, 3)
    assert await query(database, "SELECT count(*) FROM hub.daily_usage") == [(0,)]


async def test_an_attempt_that_is_saved_again_is_not_added_twice_and_only_chosen_labels_are_kept(database):
    waiting = submitted("job", labels={"project": "apollo", "run": "17"})
    *earlier, ended = ran(waiting, "w1", 1, 2, Outcome.EVICTED)
    await store(database, waiting, *earlier, ended)
    await until_done(database, accounts.settle, ["project"])
    await store(database, replace(ended, ended_attempt=replace(ended.attempt, message="reworded")))
    await until_done(database, accounts.settle, ["project"])
    by_label = f"SELECT label, sum(hours) FROM report.resource_hours_by_label WHERE resource = '{GPU}' GROUP BY 1"
    assert await query(database, by_label) == [("project", 2)]
    facets = "SELECT DISTINCT facet FROM report.resource_hours_by_facet WHERE starts_with(facet, 'label')"
    assert await query(database, facets) == [("label:project",)]


async def test_waits_are_exact_percentiles_of_first_starts(database):
    for minutes in range(1, 102):
        waiting = submitted(f"job-{minutes}")
        preempted = ran(waiting, "w1", minutes / 60, 3, Outcome.PREEMPTED)
        await store(database, waiting, *preempted, *ran(preempted[-1], "w1", 4, 5))
        if minutes == 30:
            await until_done(database, waits.count_waits, NOW + timedelta(minutes=31))
    await until_done(database, waits.count_waits, NOW + timedelta(days=1))
    columns = "started, p50_seconds / 60, p90_seconds / 60, p99_seconds / 60, max_seconds / 60"
    assert await query(database, f"SELECT at, {columns} FROM report.waits WHERE step_seconds = 86400") == [
        (NOW, 101, 51, 91, 100, 101)
    ]
    assert await query(database, "SELECT started FROM report.waits WHERE step_seconds = 3600 ORDER BY at") == [
        (59,),
        (42,),
    ]


async def test_U_3_U_10_the_queues_waits_leave_out_a_hold_but_not_a_refusal(database):
    held = moves.wait(submitted("held"), State.SUSPENDED, Cause(Reason.ON_HOLD, ""))
    released = moves.wait(held, State.PENDING, Cause(Reason.QUEUED, ""))
    sent = ran(refused := submitted("refused"), "w1", 1)[0]
    stopping = moves.evict(sent, Eviction(Outcome.REFUSED, sent.cause), NOW + HOUR)
    back = moves.wait(moves.free_quota(stopping, stopping.eviction, NOW + HOUR), State.PENDING, released.cause)
    for history in ([held, released], [refused, sent, back]):
        history += ran(history[-1], "w1", 5)
        async with database.transaction() as transaction:
            changes = [WorkloadChange(old, new, NOW + 4 * HOUR) for old, new in pairwise((None, *history))]
            await workloads.save(transaction, changes)
    await until_done(database, waits.count_waits, later := NOW + 6 * HOUR)
    async with database.aside(30) as transaction:
        summary, unseen = [await wait_summary(transaction, queues, 2 * HOUR, later) for queues in (None, ["other"])]
    (found,) = summary["waitSummary"]
    assert (found["clusterQueue"], found["started"], found["p50"], found["longest"]) == ("cq", 2, 3 * 3600, 5 * 3600)
    assert unseen["waitSummary"] == []


async def test_pruning_spares_what_is_open_or_recent_and_without_a_retention_everything(database, monkeypatch):
    monkeypatch.setattr(pruning, "BATCH", 2)
    for number in range(5):
        await store(database, old := submitted(f"old-{number}"), *ran(old, "w1", 0, 1))
    await store(database, recent := submitted("recent"), *ran(recent, "w1", 0, 100))
    await store(database, waiting := submitted("waiting"), *ran(waiting, "w1", 0, 1, Outcome.PREEMPTED))
    later = NOW + 101 * HOUR
    await until_done(database, accounts.settle, None)
    await until_done(database, waits.count_waits, later)
    await until_done(database, pruning.prune, timedelta(), later)
    assert await query(database, "SELECT count(*) FROM report.workloads") == [(7,)]
    await until_done(database, pruning.prune, 24 * HOUR, later)
    assert await query(database, "SELECT DISTINCT job_name FROM report.transitions ORDER BY 1") == [
        ("recent",),
        ("waiting",),
    ]


async def test_samples_thin_out_with_age(database):
    queue = ClusterQueue("cq", quotas={("a100", GPU): Quota(8000)})
    for seconds in (0, 10, 300, 310, 3600):
        await until_done(
            database, samples.sample_queues, [(queue, QueueUsage(parked=seconds))], NOW + timedelta(seconds=seconds)
        )
    kept = "SELECT pending FROM report.queue_history NATURAL JOIN report.queue_usage_history ORDER BY at"
    for age, expected in ((HOUR, [0, 10, 300, 310, 3600]), (5 * HOUR, [0, 300, 3600]), (200 * HOUR, [0, 3600])):
        await until_done(database, pruning.prune, timedelta(), NOW + age)
        assert [pending for (pending,) in await query(database, kept)] == expected


async def test_an_attempt_without_requests_counts_what_was_charged(database):
    await store(database, earlier := submitted("earlier"), *ran(earlier, "w1", 0, 2))
    await query(database, "UPDATE hub.attempts SET requests = DEFAULT RETURNING id")
    assert await query(database, "SELECT resource, hours FROM report.resource_hours") == [(GPU, 0.002)]


async def test_pruning_spares_a_workload_whose_job_may_still_run_on_a_lost_worker(database):
    lost = ran(first := submitted("lost"), "w1", 0, 2, Outcome.LOST)
    await store(database, first, *lost, *ran(lost[-1], "w2", 2, 3))
    await store(database, second := submitted("before"), *ran(second, "w1", 0, 0.5))
    await query(database, f"INSERT INTO hub.outages VALUES ('w1', '{NOW + HOUR}', 900, 'lost') RETURNING 1")
    await until_done(database, accounts.settle, None)
    await until_done(database, waits.count_waits, NOW + 10 * HOUR)
    await until_done(database, pruning.prune, HOUR, NOW + 10 * HOUR)
    assert await query(database, "SELECT job_name FROM report.workloads") == [("lost",)]


async def test_a_kept_log_survives_a_second_reading_that_fails(database):
    history = ran(waiting := submitted("job"), "w1", 0, 1)
    await store(database, waiting, *history)
    container = Container("pod", "main", "node", "Completed", 0)
    for tail in (None, "first", "second", None):
        async with database.transaction() as transaction:
            await containers.keep(transaction, history[-1].attempt.id, [containers.Kept(container, tail, "")], 100)
    assert await query(database, "SELECT tail FROM hub.containers") == [("second",)]


async def test_the_logs_of_an_attempt_share_its_room_with_failures_and_then_the_latest_first(database):
    history = ran(waiting := submitted("job"), "w1", 0, 1)
    await store(database, waiting, *history)
    for pod, code in (("failed", 1), ("early", 0), ("late", 0)):
        kept = containers.Kept(Container(pod, "main", "node", "Ended", code), "x" * 40, "")
        async with database.transaction() as transaction:
            await containers.keep(transaction, history[-1].attempt.id, [kept], 100)
    found = await query(database, "SELECT pod, exit_code, length(tail) FROM hub.containers ORDER BY pod")
    assert found == [("early", 0, None), ("failed", 1, 40), ("late", 0, 40)]


async def test_pruning_leaves_a_worker_its_latest_change_of_connection(database):
    async with database.transaction() as transaction:
        for worker, message in (("stays", "old"), ("stays", "latest"), ("gone", "old")):
            await workers.save_connections(transaction, [Connection(worker, message=message)], NOW)
        await workers.remove_connection(transaction, "gone", NOW)
    await until_done(database, waits.count_waits, NOW + 10 * HOUR)
    await until_done(database, pruning.prune, HOUR, NOW + 10 * HOUR)
    assert await query(database, "SELECT cluster, message FROM report.connection_history") == [("stays", "latest")]


async def test_who_entered_a_pod_is_kept_for_the_retention(database):
    access = PodAccess(username="", action=Action.EXEC, via="hub", worker="w1", namespace="ns", pod="p", program="a\0b")
    for hours, user in ((0, "early"), (9.5, "late")):
        async with database.transaction() as transaction:
            await pod_accesses.add(transaction, replace(access, username=user))
        moved = f"UPDATE hub.pod_accesses SET at = '{NOW + hours * HOUR}' WHERE username = '{user}' RETURNING 1"
        await query(database, moved)
    await until_done(database, waits.count_waits, NOW + 10 * HOUR)
    await until_done(database, pruning.prune, HOUR, NOW + 10 * HOUR)
    assert await query(database, "SELECT username, program FROM report.pod_accesses") == [("late", "a\ufffdb")]
