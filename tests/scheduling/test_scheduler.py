"""One cycle per case, compared with everything that it should decide."""

from dataclasses import replace
from datetime import timedelta

import pytest

from hub.config import AdmissionFairSharing
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.records import AssignedPodSet, Charge, Eviction, Outcome, Reservation, State, Timing
from hub.scheduling.cache.scheduler_cache import SchedulerCache
from hub.scheduling.decisions import Admission, Preemption, to_apply
from hub.scheduling.planning import calendar
from hub.scheduling.reporting.explanations import Explanations
from hub.scheduling.scheduler import Scheduler
from tests.support.objects.queues import cohort, cq, lq, policy, quota
from tests.support.objects.values import NOW, pods, record

IN_QUEUE, RECLAIM = "InClusterQueue", "InCohortReclamation"
WHILE_BORROWING, FAIR = "InCohortReclaimWhileBorrowing", "InCohortFairSharing"
STRICT = {"queueingStrategy": "StrictFIFO"}
BY_USE = {"admissionScope": {"admissionMode": "UsageBasedAdmissionFairSharing"}}


def waits(name, queue, cpu, priority=0, *, count=1, fewest=None, via="queue", **fields):
    workload = record(
        name, replace(pods(count, cpu=cpu), min_count=fewest), priority=priority, cluster_queue=queue, **fields
    )
    return replace(workload, demand=replace(workload.demand, local_queue=via))


def runs(name, queue, cpu, priority=0, *, flavor="f", minutes=60, state=State.RUNNING, **fields):
    assignments = (AssignedPodSet("main", 1, (Charge(flavor, "cpu", cpu * 1000),)),)
    since = NOW - timedelta(minutes=minutes)
    reservation = Reservation(name, queue, assignments, since, admitted_at=since)
    return waits(name, queue, cpu, priority, state=state, reservation=reservation, **fields)


def stopping(minutes):
    return {
        "state": State.STOPPING,
        "eviction": Eviction(Outcome.EVICTED, Cause(Reason("Any"), ""), NOW - timedelta(minutes=minutes)),
    }


def setting(objects, workloads, **settings):
    scheduler_cache = SchedulerCache(AdmissionFairSharing())
    for arrival, workload in enumerate(workloads):
        scheduler_cache.replace(None, replace(workload, arrival=arrival))
    return scheduler_cache, Scheduler(policy(objects, **settings), scheduler_cache)


def decide(scheduler, now=NOW):
    """Admissions in order as "name", "name@flavor" or "name*pods"; and the victims with their reasons."""
    admitted, victims = [], {}
    for decision in to_apply(scheduler.cycle(str, now)):
        if isinstance(decision, Admission):
            (given,) = decision.assignments
            flavor, count = given.charges[0].flavor, given.count
            admitted.append(decision.key.name + f"@{flavor}" * (flavor != "f") + f"*{count}" * (count > 1))
        elif isinstance(decision, Preemption):
            victims |= {holder.key.name: reason for holder, reason in decision.victims}
    return admitted, victims


def fungibility(**fields):
    return {"flavorFungibility": fields}


TREE = [cohort("left", "root"), cohort("right", "root")]
TWO = {"f": 2, "g": 2}

QUOTA = {
    "borrows what a sibling leaves unused": ([cq("a", 2), cq("b", 4)], [runs("r", "b", 1), waits("w", "a", 5)], ["w"]),
    "but no more": ([cq("a", 2), cq("b", 4)], [runs("r", "b", 1), waits("w", "a", 6)], []),
    "nothing from another cohort": ([cq("a", 2), cq("b", 4, "other")], [waits("w", "a", 3)], []),
    "a borrowing limit caps it": (
        [cq("a", quota(2, borrow=1)), cq("b", 9)],
        [waits("x", "a", 4), waits("y", "a", 3)],
        ["y"],
    ),
    "a lending limit keeps the rest for the lender": (
        [cq("a", 0), cq("b", quota(5, lend=2))],
        [runs("r", "a", 2), waits("more", "a", 1), waits("own", "b", 3)],
        ["own"],
    ),
    "usage within the kept part leaves the lent part whole": (
        [cq("a", 0), cq("b", quota(5, lend=2))],
        [runs("r", "b", 3), waits("w", "a", 2)],
        ["w"],
    ),
    "a cohort's own quota is shared": ([cq("a", 0), cohort("c", cpu=3)], [waits("w", "a", 3)], ["w"]),
    "across a tree": ([*TREE, cq("a", 1, "left"), cq("b", 3, "right")], [waits("w", "a", 4)], ["w"]),
    "a cohort's limit caps its whole subtree": (
        [cohort("left", "root", quota(0, borrow=1)), cq("a", 1, "left"), cq("a2", 0, "left"), cq("b", 9, "root")],
        [runs("r", "a2", 1), waits("x", "a", 2), waits("y", "a", 1)],
        ["y"],
    ),
    "a head that does not borrow beats a higher priority that does": (
        [cq("a", 0), cq("b", 2)],
        [waits("borrower", "a", 2, 9), waits("owner", "b", 2)],
        ["owner"],
    ),
    "borrowing nearby beats borrowing far": (
        [*TREE, cq("far", 0, "left"), cq("near", 0, "right"), cq("lender", 2, "right")],
        [waits("f", "far", 2, 9), waits("n", "near", 2)],
        ["n"],
    ),
    "queues take one turn each per round": (
        [cq("a", 0), cq("b", 0), cq("lender", 3)],
        [waits("a1", "a", 1, 5), waits("a2", "a", 1, 5), waits("a3", "a", 1, 5), waits("b1", "b", 1)],
        ["a1", "b1", "a2"],
    ),
    "a blocked strict head shields its own quota from borrowers": (
        [cq("a", 4, **STRICT), cq("b", 0)],
        [runs("r", "b", 2), waits("head", "a", 4), waits("borrower", "b", 1)],
        [],
    ),
    "unless it could reclaim it anyway": (
        [cq("a", 4, reclaim="Any", **STRICT), cq("b", 0, min_run="2h")],
        [runs("r", "b", 2), waits("head", "a", 4), waits("borrower", "b", 1)],
        ["borrower"],
    ),
    "a shield does not make its queue a borrower": (
        [cq("a", 4, **STRICT), cq("b", 4, reclaim="Any")],
        [runs("a1", "a", 3), runs("r", "b", 2), waits("head", "a", 4), waits("b1", "b", 1), waits("b2", "b", 1)],
        ["b1"],
    ),
    "the first flavor that fits": ([cq("a", TWO)], [runs("r", "a", 1), waits("w", "a", 2)], ["w@g"]),
    "the search stops at borrowing": ([cq("a", {"f": 0, "g": 2}), cq("b", 2)], [waits("w", "a", 2)], ["w"]),
    "or goes on to a flavor of its own": (
        [cq("a", {"f": 0, "g": 2}, **fungibility(whenCanBorrow="TryNextFlavor")), cq("b", 2)],
        [waits("w", "a", 2)],
        ["w@g"],
    ),
    "and comes back to borrowing if there is none": (
        [cq("a", {"f": 0, "g": 1}, **fungibility(whenCanBorrow="TryNextFlavor")), cq("b", 2)],
        [waits("w", "a", 2)],
        ["w"],
    ),
    "a free flavor beats preempting": (
        [cq("a", TWO, within="LowerPriority")],
        [runs("r", "a", 2), waits("w", "a", 2, 1)],
        ["w@g"],
    ),
    "partial admission takes the largest count that fits": (
        [cq("a", 7)],
        [waits("w", "a", 2, count=9, fewest=2)],
        ["w*3"],
    ),
    "but not fewer than the minimum": ([cq("a", 7)], [waits("w", "a", 2, count=9, fewest=4)], []),
    "a workload that awaits its victims stays first": (
        [cq("a", 2, reclaim="Any")],
        [waits("urgent", "a", 2, 9), waits("preemptor", "a", 2, 1, cause=Cause(Reason.PREEMPTING, ""))],
        ["preemptor"],
    ),
    "S_2 but does not start just to be preempted": (
        [cq("a", 2, within="LowerPriority")],
        [waits("urgent", "a", 2, 9), waits("preemptor", "a", 2, 1, cause=Cause(Reason.PREEMPTING, ""))],
        ["urgent"],
    ),
    "a sweep takes turns with the other LocalQueue": (
        [cq("a", 4, **BY_USE), lq("sweep", "a"), lq("other", "a")],
        [
            *(waits(f"s{n}", "a", 1, 9, via="sweep") for n in range(4)),
            *(waits(f"o{n}", "a", 1, via="other") for n in range(4)),
        ],
        ["s0", "o0", "s1", "o1"],
    ),
    "in proportion to their weights": (
        [cq("a", 4, **BY_USE), lq("heavy", "a", 4), lq("light", "a")],
        [
            *(waits(f"l{n}", "a", 1, via="light") for n in range(4)),
            *(waits(f"h{n}", "a", 1, via="heavy") for n in range(4)),
        ],
        ["l0", "h0", "h1", "h2"],
    ),
}


@pytest.mark.parametrize(("objects", "workloads", "admitted"), QUOTA.values(), ids=QUOTA)
def test_what_fits_the_quota_is_admitted(objects, workloads, admitted):
    assert decide(setting(objects, workloads)[1]) == (admitted, {})


LOWER = {"within": "LowerPriority"}
PREEMPTION = {
    "never, by default": ([cq("a", 2)], [runs("r", "a", 2), waits("w", "a", 2, 9)], {}),
    "a lower priority": ([cq("a", 2, **LOWER)], [runs("r", "a", 2), waits("w", "a", 2, 1)], {"r": IN_QUEUE}),
    "not an equal one": ([cq("a", 2, **LOWER)], [waits("w", "a", 2), runs("r", "a", 2)], {}),
    "an equal one that is newer, if allowed": (
        [cq("a", 2, within="LowerOrNewerEqualPriority")],
        [runs("older", "a", 1, minutes=1), waits("w", "a", 1), runs("newer", "a", 1)],
        {"newer": IN_QUEUE},
    ),
    "the lowest priority, then the latest admitted": (
        [cq("a", 3, **LOWER)],
        [
            runs("old", "a", 1),
            runs("new", "a", 1, minutes=1),
            runs("higher", "a", 1, 1, minutes=0),
            waits("w", "a", 1, 5),
        ],
        {"new": IN_QUEUE},
    ),
    "those that are not needed are put back": (
        [cq("a", 4, **LOWER)],
        [runs("small", "a", 1), runs("large", "a", 3, 1), waits("w", "a", 3, 5)],
        {"large": IN_QUEUE},
    ),
    "nobody, if it would still not fit": (
        [cq("a", 4, **LOWER)],
        [runs("low", "a", 1), runs("high", "a", 3, 9), waits("w", "a", 2, 5)],
        {},
    ),
    "only holders of the flavor that is short": (
        [cq("a", {"f": 2, "g": 1}, **LOWER)],
        [runs("elsewhere", "a", 1, flavor="g"), runs("r", "a", 2, 1), waits("w", "a", 2, 5)],
        {"r": IN_QUEUE},
    ),
    "nobody more while victims are stopping": (
        [cq("a", 2, **LOWER)],
        [runs("going", "a", 1, 1, **stopping(minutes=14)), runs("r", "a", 1), waits("w", "a", 1, 5)],
        {},
    ),
    "but a holder that is stuck stopping is not waited for": (
        [cq("a", 2, **LOWER)],
        [runs("stuck", "a", 1, **stopping(minutes=15)), runs("r", "a", 1), waits("w", "a", 1, 5)],
        {"r": IN_QUEUE},
    ),
    "two preemptors do not count on the same victim": (
        [cq("a", 1, reclaim="Any"), cq("b", 1, reclaim="Any"), cq("z", 0)],
        [runs("r1", "z", 1), runs("r2", "z", 1), waits("x", "a", 1), waits("y", "b", 1)],
        {"r1": RECLAIM, "r2": RECLAIM},
    ),
    "not one whose worker is unreachable": (
        [cq("a", 2, **LOWER)],
        [
            runs("cut-off", "a", 1, cause=Cause(Reason.WORKER_UNREACHABLE, "")),
            runs("r", "a", 1, 1),
            waits("w", "a", 1, 5),
        ],
        {"r": IN_QUEUE},
    ),
    "not one within its minimum run time": (
        [cq("a", 2, min_run="30m", **LOWER)],
        [runs("young", "a", 1, minutes=29), runs("old", "a", 1, 1, minutes=30), waits("w", "a", 1, 5)],
        {"old": IN_QUEUE},
    ),
    "reclaims from a borrower of any priority": (
        [cq("a", 2, reclaim="Any"), cq("b", 0)],
        [runs("r", "b", 2, 9), waits("w", "a", 2)],
        {"r": RECLAIM},
    ),
    "or only of a lower one": (
        [cq("a", 2, reclaim="LowerPriority"), cq("b", 0)],
        [runs("r", "b", 2), waits("w", "a", 2)],
        {},
    ),
    "only while the other queue borrows": (
        [cq("a", 2, reclaim="Any"), cq("b", 1), cq("z", 0)],
        [runs("b1", "b", 1, minutes=1), runs("b2", "b", 1), runs("z1", "z", 1, 5), waits("w", "a", 2)],
        {"b1": RECLAIM, "z1": RECLAIM},
    ),
    "not from a subtree that stays within its own quota": (
        [*TREE, cq("a", 1, "left", reclaim="Any"), cq("z", 0, "left"), cq("b", 0, "right"), cq("lender", 1, "right")],
        [runs("inside", "b", 1), runs("r", "z", 1, 5), waits("w", "a", 1)],
        {"r": RECLAIM},
    ),
    "a subtree reclaims for a queue that borrows inside it": (
        [*TREE, cq("a", 0, "left", reclaim="Any"), cq("lender", 2, "left"), cq("b", 0, "right")],
        [runs("r", "b", 2, 9), waits("w", "a", 2)],
        {"r": RECLAIM},
    ),
    "other queues before its own": (
        [cq("a", 2, reclaim="Any", **LOWER), cq("b", 0)],
        [runs("own", "a", 1), runs("r", "b", 1, 9), waits("w", "a", 1, 5)],
        {"r": RECLAIM},
    ),
    "a borrower takes from no other queue": (
        [cq("a", 1, reclaim="Any"), cq("b", 0), cq("lender", 1)],
        [runs("r", "b", 2), waits("w", "a", 2, 5)],
        {},
    ),
    "unless it may": (
        [cq("a", 1, reclaim="Any", borrow={}), cq("b", 0), cq("lender", 1)],
        [runs("r", "b", 2), waits("w", "a", 2, 5)],
        {"r": WHILE_BORROWING},
    ),
    "and then only up to the threshold": (
        [cq("a", 1, reclaim="Any", borrow={"maxPriorityThreshold": 2}), cq("b", 0), cq("lender", 1)],
        [runs("r", "b", 2, 3), waits("w", "a", 2, 5)],
        {},
    ),
    "the search may stop at a preemption": (
        [cq("a", TWO, **LOWER, **fungibility(whenCanPreempt="MayStopSearch"))],
        [runs("r", "a", 2), waits("w", "a", 2, 1)],
        {"r": IN_QUEUE},
    ),
    "a flavor to reclaim beats one to preempt in": (
        [cq("a", TWO, reclaim="Any", **LOWER), cq("b", {"g": 0})],
        [runs("own", "a", 2), runs("r", "b", 2, flavor="g"), waits("w", "a", 2, 1)],
        {"r": RECLAIM},
    ),
    "preemption may be preferred to borrowing": (
        [
            cq(
                "a",
                {"f": 0, "g": 2},
                **LOWER,
                **fungibility(whenCanBorrow="TryNextFlavor", preference="PreemptionOverBorrowing"),
            ),
            cq("b", 2),
        ],
        [runs("r", "a", 2, flavor="g"), waits("w", "a", 2, 1)],
        {"r": IN_QUEUE},
    ),
    "the full count by preemption beats a partial one": (
        [cq("a", 4, **LOWER)],
        [runs("r", "a", 2), waits("w", "a", 1, 1, count=4, fewest=1)],
        {"r": IN_QUEUE},
    ),
}


@pytest.mark.parametrize(("objects", "workloads", "victims"), PREEMPTION.values(), ids=PREEMPTION)
def test_only_the_victims_that_the_policy_allows_are_preempted(objects, workloads, victims):
    assert decide(setting(objects, workloads)[1]) == ([], victims)


def _many(queue, count):
    return [runs(f"{queue}{n}", queue, 1, minutes=60 - n) for n in range(count)]


SHARERS = [cq("a", 0, reclaim="Any"), cq("b", 0), cq("z", 0), cq("lender", 6)]
FINAL_ONLY = {"preemptionStrategies": ["LessThanOrEqualToFinalShare"]}
FAIR_SHARING = {
    "the lower share goes first": (
        SHARERS,
        [*_many("a", 3), *_many("b", 2), waits("x", "a", 1, 9), waits("y", "b", 1)],
        FINAL_ONLY,
        (["y"], {}),
    ),
    "a weight lowers the share": (
        [cq("a", 0, weight=4), cq("b", 0), cq("lender", 6)],
        [*_many("a", 3), *_many("b", 2), waits("y", "b", 1, 9), waits("x", "a", 1)],
        {},
        (["x"], {}),
    ),
    "weight zero comes last": (
        [cq("a", 0, weight=0), cq("b", 0), cq("lender", 6)],
        [*_many("b", 5), waits("x", "a", 1, 9), waits("y", "b", 1)],
        {},
        (["y"], {}),
    ),
    "cohorts compete before their queues": (
        [*TREE, cq("a", 0, "left"), cq("busy", 0, "left"), cq("b", 0, "right"), cq("lender", 6, "root")],
        [*_many("busy", 4), *_many("b", 1), waits("x", "a", 1, 9), waits("y", "b", 1)],
        {},
        (["y"], {}),
    ),
    "the highest share gives way": (
        SHARERS,
        [*_many("b", 2), *_many("z", 4), waits("w", "a", 1)],
        {},
        ([], {"z3": FAIR}),
    ),
    "not if the preemptor would end up as high": (
        SHARERS,
        [*_many("a", 2), *_many("b", 3), *_many("z", 1), waits("w", "a", 1)],
        {},
        ([], {}),
    ),
    "the second pass compares with the share before": (
        SHARERS,
        [runs("big", "b", 6), waits("w", "a", 2)],
        {},
        ([], {"big": FAIR}),
    ),
    "and can be switched off": (SHARERS, [runs("big", "b", 6), waits("w", "a", 2)], FINAL_ONLY, ([], {})),
    "within its nominal quota it reclaims freely": (
        [cq("a", 2, reclaim="Any"), cq("b", 0, weight=100)],
        [runs("r", "b", 2), waits("w", "a", 2)],
        FINAL_ONLY,
        ([], {"r": RECLAIM}),
    ),
}


@pytest.mark.parametrize(("objects", "workloads", "sharing", "expected"), FAIR_SHARING.values(), ids=FAIR_SHARING)
def test_the_queue_with_the_lower_share_is_admitted_or_preempts(objects, workloads, sharing, expected):
    assert decide(setting(objects, workloads, fairSharing=sharing)[1]) == expected


def test_queues_under_a_cohort_cycle_are_inactive():
    queues = policy(
        [cohort("x", "y"), cohort("y", "x"), cohort("below", "x"), cq("a", 1, "below"), cq("b", 1)]
    ).cluster_queues
    assert "the parents of cohort below form a cycle" in queues["a"].active.message
    assert queues["b"].active.holds


@pytest.mark.parametrize(("ready", "admitted"), [(False, []), (True, ["x"])])
def test_with_block_admission_one_workload_starts_at_a_time(ready, admitted):
    workloads = [runs("r", "a", 1, timing=Timing(pods_ready=ready)), waits("x", "a", 1), waits("y", "a", 1)]
    assert decide(setting([cq("a", 9)], workloads, waitForPodsReady={"blockAdmission": True})[1]) == (admitted, {})


def test_the_end_of_a_minimum_run_time_wakes_the_scheduler():
    _, scheduler = setting([cq("a", 1, min_run="90m", **LOWER)], [runs("r", "a", 1), waits("w", "a", 1, 1)])
    assert decide(scheduler) == ([], {})
    assert scheduler.wakes_at == NOW + timedelta(minutes=30)
    assert decide(scheduler, scheduler.wakes_at) == ([], {"r": IN_QUEUE})


def test_a_shape_that_does_not_fit_is_tried_once_and_again_only_when_its_cohort_changes(monkeypatch):
    judged = []
    assign = calendar.assign
    monkeypatch.setattr(
        calendar, "assign", lambda *arguments: judged.append(arguments[-1].key.name) or assign(*arguments)
    )
    holder = runs("r", "a", 1)
    scheduler_cache, scheduler = setting(
        [cq("a", 1), cq("b", 1, "other")], [holder, *(waits(f"w{n}", "a", 1) for n in range(500))]
    )
    decide(scheduler)
    scheduler_cache.replace(None, waits("late", "a", 1, arrival=999))
    scheduler_cache.replace(None, runs("unrelated", "b", 1))
    decide(scheduler)
    assert judged == ["w0"]
    scheduler_cache.replace(holder, None)
    assert decide(scheduler) == (["w0"], {})


def test_an_older_workload_of_a_refused_shape_is_tried():
    scheduler_cache, scheduler = setting(
        [cq("a", 1, within="LowerOrNewerEqualPriority")], [runs("r", "a", 1), waits("new", "a", 1)]
    )
    assert decide(scheduler) == ([], {})
    scheduler_cache.replace(None, waits("old", "a", 1, via="other", arrival=-1))
    assert decide(scheduler) == ([], {"r": IN_QUEUE})


def test_recent_usage_halves_in_one_half_life():
    holder = runs("r", "a", 8, via="x")
    scheduler_cache, scheduler = setting([cq("a", 8, **BY_USE), lq("x", "a")], [holder])
    half_life = AdmissionFairSharing().usage_half_life_time
    decide(scheduler)
    decide(scheduler, NOW + half_life)
    assert scheduler_cache.recent_use.score(("ns", "x")) == 4
    scheduler_cache.replace(holder, None)
    decide(scheduler, NOW + 2 * half_life)
    assert scheduler_cache.recent_use.score(("ns", "x")) == 2


def test_every_workload_of_a_long_line_learns_what_is_short_and_what_is_ahead():
    waiting = [waits(f"w{n}", "a", 3 if n else 5, arrival=n + 1) for n in range(600)]
    scheduler_cache, scheduler = setting([cq("a", 6, None, **STRICT)], [runs("r", "a", 2), *waiting])
    records = {workload.key: workload for workload in waiting}
    explanations = Explanations(scheduler_cache, records.get)
    decide(scheduler)
    explanations.outdate(["a"])
    while explanations.has_work:
        records |= {workload.key: workload for workload in explanations.rewritten(explanations.next_pass(), scheduler)}

    short = "couldn't assign flavors to pod set main: insufficient unused quota for cpu in flavor f, 1 more needed"
    blocked = f"ClusterQueue a is StrictFIFO, and its head does not fit: {short}. Ahead of it: "
    messages = [workload.cause.message for workload in records.values()]
    assert [messages[n] for n in (0, 1, 12, 599)] == [
        short,
        f"{blocked}1",
        f"{blocked}10 or more",
        f"{blocked}100 or more",
    ]
