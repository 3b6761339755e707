"""Estimated starts, against times that were worked out beforehand."""

from dataclasses import replace
from datetime import timedelta
from itertools import islice

import pytest

from hub.api.resources import Key
from hub.config import AdmissionFairSharing
from hub.lifecycle.model.records import PlacementFailure
from hub.lifecycle.transitions import moves
from hub.scheduling.cache.pending_queue import Gate, SortKey
from hub.scheduling.config.policy import Check, Window
from hub.scheduling.estimates import present as limits
from hub.scheduling.estimates.estimate import Basis, Caveat, Estimate
from hub.scheduling.estimates.forecast import Forecast
from hub.scheduling.estimates.present import Present
from hub.scheduling.estimates.run_times import History, likeness_of
from hub.scheduling.placement.worker_queues import QueueView, WorkerQueues
from hub.scheduling.placement.worker_snapshot import WorkerSnapshot
from tests.scheduling.small_fleet import SmallFleet, hosts, queue
from tests.support.objects.values import GPU, NOW, pods, record

HOUR = timedelta(hours=1)


class Fleet(SmallFleet):
    """One worker with two nodes of 4 GPUs, unless it is given others. Times are hours."""

    def __init__(self, *queues, workers=None):
        super().__init__(queues or [queue("cq", 8)], workers or {"w": hosts(a1x=4, a1y=4)})

    def runs(self, name, gpus, *nodes, limit=None, since=0, worker="w", **options):
        self.start(name, gpus, worker, *nodes, **options)
        workload = self.records[name]
        workload = moves.with_reservation(workload, replace(workload.reservation, admitted_at=NOW - since * HOUR))
        self.stage(name, replace(workload, demand=replace(workload.demand, max_seconds=limit and limit * 3600)))

    def waits(self, name, gpus, count=1, limit=None, **options):
        self.submit(name, pods(count, gpu=gpus), max_seconds=limit and limit * 3600, **options)

    def forecast(self, history=(), fleet=None, steps=None):
        present = Present.of(self.policy, self.cache, lambda key: self.records.get(key.name), NOW)
        forecast = Forecast(present, History(history), AdmissionFairSharing())
        list(forecast.prepare(fleet or self.fleet()))
        list(islice(forecast.run(), steps))
        return forecast.estimates

    def estimates(self, **options):
        return {key.name: estimate for key, estimate in self.forecast(**options).by_key.items()}


def after(hours, *caveats, basis=Basis.TIME_LIMITS):
    return Estimate(basis, NOW + hours * HOUR, caveats)


@pytest.mark.parametrize(
    ("kind", "large", "small"),
    [({}, 6, 1), ({"strict": True}, 3, 5), ({"backfills": True}, 3, 5)],
    ids=["BestEffortFIFO", "StrictFIFO", "Backfill"],
)
def test_the_order_is_the_queues_own(kind, large, small):
    fleet = Fleet(queue("cq", 8, **kind))
    fleet.runs("first", 4, "a1x", limit=2, since=1)
    fleet.runs("second", 4, "a1y", limit=3)
    fleet.waits("large", 4, count=2, limit=2)
    fleet.waits("small", 4, limit=5)
    caveats = [Caveat.ARRIVALS] if "backfills" in kind else []
    assert fleet.estimates() == {"large": after(large, *caveats), "small": after(small, *caveats)}


def test_it_waits_for_a_whole_node_although_quota_is_free_earlier_and_changes_nothing():
    fleet = Fleet()
    for name, node, limit in (("a", "a1x", 1), ("b", "a1y", 2), ("c", "a1x", 3), ("d", "a1y", 4)):
        fleet.runs(name, 2, node, limit=limit)
    fleet.waits("whole", 4)
    records = dict(fleet.records)
    assert fleet.estimates() == {"whole": after(3)}
    assert (fleet.inventories["w"].in_use[GPU], fleet.records, fleet.cycle()) == (8000, records, ([], []))


def test_a_job_whose_pods_are_still_to_come_holds_its_nodes():
    fleet = Fleet(queue("cq", 100))
    fleet.place(pods(2, gpu=4), max_seconds=3600)
    fleet.waits("next", 1)
    assert fleet.estimates() == {"next": after(1)}


def test_another_cohorts_job_counts_on_a_shared_worker():
    fleet = Fleet(queue("cq", 8), replace(queue("other", 8), cohort=None))
    fleet.runs("theirs", 4, "a1x", "a1y", limit=2, queue="other")
    fleet.waits("ours", 4)
    assert fleet.estimates() == {"ours": after(2)}


@pytest.mark.parametrize(("since", "expected"), [(0, 3), (2, 2.5), (7, None)])
def test_without_a_limit_the_like_jobs_that_ran_longer_tell_the_end(since, expected):
    fleet = Fleet()
    fleet.runs("running", 4, "a1x", "a1y", since=since)
    fleet.waits("next", 4, count=2, limit=1)
    fleet.waits("last", 4, count=2)
    like = likeness_of(fleet.records["running"])
    unlike = [
        likeness_of(record("smaller", pods(1, gpu=4))),
        likeness_of(record("another's", pods(2, gpu=4), submitter="another")),
        like._replace(local_queue="another"),
    ]
    history = [(like, hours * 3600) for hours in (6, 1, 3)] + [(each, 10**6) for each in unlike]
    assert fleet.estimates(history=history) == {
        name: after(expected + later, basis=Basis.HISTORY) if expected else Estimate(Basis.NO_TIME_LIMIT)
        for name, later in (("next", 0), ("last", 1))
    }


def test_a_job_of_unknown_length_holds_up_only_those_that_need_its_room():
    fleet = Fleet()
    fleet.runs("endless", 4, "a1x")
    fleet.runs("limited", 4, "a1y", limit=1)
    fleet.waits("needs-both", 4, count=2)
    fleet.waits("needs-one", 4)
    fleet.waits("behind-it", 4)
    unknown = Estimate(Basis.NO_TIME_LIMIT)
    assert fleet.estimates() == {
        "needs-both": unknown,
        "needs-one": after(1, Caveat.ENDLESS_JOBS),
        "behind-it": unknown,
    }


@pytest.mark.parametrize(("strict", "behind"), [(False, after(1)), (True, Estimate(Basis.BLOCKED))])
@pytest.mark.parametrize("size", [{"gpus": 5}, {"gpus": 1, "count": 8}], ids=["nodes", "quota"])
def test_one_that_never_fits_is_told_so_whatever_runs(strict, behind, size):
    fleet = Fleet(queue("cq", 6, strict=strict))
    fleet.runs("running", 3, "a1x", "a1y", limit=1)
    fleet.waits("too-large", **size)
    fleet.waits("behind", 1)
    assert fleet.estimates() == {"too-large": Estimate(Basis.NEVER_FITS), "behind": behind}


def test_pods_that_the_hub_did_not_start_stay():
    fleet = Fleet()
    fleet.inventories["w"].use("a1x", [(GPU, 1000)], 1)
    fleet.waits("needs-all", 4, count=2)
    assert fleet.estimates() == {"needs-all": Estimate(Basis.OTHER_WORK)}


def test_a_queued_worker_decides_for_those_that_it_gets():
    fleet = Fleet()
    fleet.waits("asks", 4)
    fleet.waits("beyond-quota", 9)
    worker = WorkerSnapshot(WorkerQueues(QueueView(lambda key: None, None, lambda key: None), ()))
    assert fleet.estimates(fleet=lambda name: worker) == {
        "asks": Estimate(Basis.WORKER_QUEUE),
        "beyond-quota": Estimate(Basis.NEVER_FITS),
    }


def test_the_backlog_leaves_those_behind_it_without_a_time_and_is_named_to_the_others():
    fleet = Fleet()
    fleet.runs("running", 4, "a1x", "a1y", limit=1)
    fleet.waits("urgent", 4, priority=2, limit=1)
    fleet.waits("later", 4, limit=1)
    fleet.cache.set_gates({"cq": [Gate(SortKey(-1, NOW, 0, Key("~", "")), Key("ns", "queue"), frozenset())]})
    assert fleet.estimates() == {"urgent": after(1, Caveat.BACKLOG), "later": Estimate(Basis.BACKLOG_AHEAD)}


def test_admission_checks_are_said_to_come_on_top():
    fleet = Fleet(queue("cq", 8, checks=(Check("approval", "example.com/approval", True, "", ()),)))
    fleet.runs("running", 4, "a1x", "a1y", limit=1)
    fleet.waits("checked", 4)
    assert fleet.estimates() == {"checked": after(1, Caveat.CHECKS)}


def test_a_worker_that_is_skipped_for_a_while_is_not_skipped_for_ever():
    fleet = Fleet()
    fleet.runs("running", 4, "a1x", "a1y", limit=1)
    fleet.waits("retries", 4)
    failure = PlacementFailure("w", 1, "it refused", until=NOW + timedelta(seconds=10))
    fleet.stage("retries", replace(fleet.records["retries"], failed_placements=(failure,)))
    assert fleet.estimates() == {"retries": after(1)}


def test_a_job_that_would_not_end_before_maintenance_starts_after_it():
    fleet = Fleet()
    fleet.policy = replace(fleet.policy, maintenance={"w": (Window(NOW + HOUR, NOW + 3 * HOUR),)})
    fleet.waits("long", 4, limit=2)
    assert fleet.estimates() == {"long": after(3)}


def test_limits_of_decades_end_at_the_horizon():
    fleet = Fleet(queue("cq", 4))
    for number in range(200):
        fleet.waits(f"job{number}", 4, limit=500_000)
    found = fleet.estimates()
    assert found.pop("job0") == after(0)
    assert set(found.values()) == {Estimate(Basis.BEYOND_A_YEAR)}


@pytest.mark.parametrize("limit", ["MOST_WAITING", "MOST_CLASSES"])
def test_P7_a_long_queue_is_cut_short_and_leaves_another_its_estimates(monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 4)
    fleet = Fleet(queue("greedy", 4), queue("modest", 4))
    for number in range(10):
        fleet.waits(f"greedy{number}", 4, limit=1, queue="greedy", priority=100 - number)
    fleet.waits("modest", 4, limit=1, queue="modest")
    found = fleet.forecast()
    assert (sorted(key.name for key in found.by_key), found.truncated) == (
        ["greedy0", "greedy1", "greedy2", "modest"],
        {"greedy"},
    )


def test_a_forecast_that_is_stopped_early_gives_what_it_has_reached():
    fleet = Fleet(queue("cq", 4))
    for number in range(20):
        fleet.waits(f"job{number}", 4, limit=1)
    whole, part = fleet.forecast(), fleet.forecast(steps=60)
    assert (whole.truncated, part.truncated) == (set(), {"cq"})
    assert 0 < len(part.by_key) < 20 and part.by_key.items() <= whole.by_key.items()


def test_an_estimate_stands_while_it_moves_by_less_than_a_hundredth_of_the_wait():
    assert after(100).is_close_to(after(100.9), NOW)
    assert not after(100).is_close_to(after(101.1), NOW)
    assert not after(100).is_close_to(after(100, basis=Basis.HISTORY), NOW)
    assert not after(100).is_close_to(Estimate(Basis.NO_TIME_LIMIT), NOW)
