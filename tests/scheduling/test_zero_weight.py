"""Borrowers of fair-sharing weight 0 rank above all others, and among themselves by what they borrow."""

import math

import pytest

from hub.scheduling.quota.cohorts import CohortUsage, Forest
from hub.scheduling.reporting.queue_status import share_status
from tests.scheduling.test_scheduler import FAIR, RECLAIM, decide, runs, setting, waits
from tests.support.objects.queues import cohort, cq


def many(queue, count):
    return [runs(f"{queue}{n}", queue, 1, minutes=60 - n) for n in range(count)]


def weightless(name, parent="c"):
    return cq(name, 0, parent, weight=0, reclaim="Any")


QUEUES = [weightless("a"), weightless("b"), weightless("z"), cq("lender", 6)]
COHORTS = [
    *(cohort(name, "c", weight=0) for name in ("left", "right")),
    cq("a", 0, "left", reclaim="Any"),
    cq("b", 0, "right"),
    cq("lender", 6),
]
LEVELS = pytest.mark.parametrize("objects", [QUEUES, COHORTS], ids=["queues", "cohorts"])


def decided(objects, workloads, **sharing):
    return decide(setting(objects, workloads, fairSharing=sharing)[1])


@LEVELS
def test_S_4_the_one_that_borrows_less_is_admitted_first(objects):
    workloads = [*many("a", 3), *many("b", 2), waits("urgent", "a", 1, 9), waits("w", "b", 1)]
    assert decided(objects, workloads) == (["w"], {})


def test_S_4_the_smallest_borrower_of_weight_0_comes_after_the_largest_of_any_other_weight():
    objects = [cq("a", 0, weight=0), cq("b", 0, weight="1m"), cq("lender", 6)]
    assert decided(objects, [*many("b", 5), waits("urgent", "a", 1, 9), waits("w", "b", 1)]) == (["w"], {})


@LEVELS
@pytest.mark.parametrize("strategy", ["LessThanOrEqualToFinalShare", "LessThanInitialShare"])
@pytest.mark.parametrize(("held", "victims"), [(0, {"b5": FAIR}), (2, {"b3": FAIR}), (3, {})])
def test_S_4_the_one_that_borrows_more_gives_way_until_both_are_even(objects, strategy, held, victims):
    workloads = [*many("a", held), *many("b", 6 - held), waits("w", "a", 1)]
    assert decided(objects, workloads, preemptionStrategies=[strategy]) == ([], victims)


def test_S_4_the_largest_borrower_of_weight_0_gives_way_first():
    objects = [cq("a", 1, reclaim="Any"), weightless("b"), weightless("z"), cq("lender", 4)]
    workloads = [*many("b", 2), *(runs(f"z{n}", "z", 1, 9, minutes=60 - n) for n in range(3)), waits("w", "a", 1)]
    assert decided(objects, workloads) == ([], {"z2": RECLAIM})


def test_S_4_a_borrower_of_weight_0_takes_nothing_from_one_of_another_weight():
    objects = [weightless("a"), cq("b", 0, weight="1m"), cq("lender", 6)]
    assert decided(objects, [*many("b", 6), waits("w", "a", 1, 9)]) == ([], {})


@pytest.mark.parametrize(("used", "share", "shown"), [(2, 0, 0), (3, math.inf, 2**63 - 1)])
def test_S_4_the_share_that_is_shown_is_0_or_the_largest_there_is(used, share, shown):
    objects = [cohort("left", "c", weight=0), cq("a", 2, "left", weight=0), cq("lender", 6)]
    scheduler_cache, scheduler = setting(objects, many("a", used), fairSharing={})
    forest = Forest(scheduler.policy)
    usage = CohortUsage.of(scheduler_cache.usage_by_queue, forest.cohorts["c"])
    for node in (forest.queues["a"], forest.cohorts["left"]):
        assert (usage.share(node), share_status(usage, node)) == (share, {"weightedShare": shown})
