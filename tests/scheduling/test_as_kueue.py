"""Cases in which the hub once chose other victims than Kueue does. `make test-differential` looks for more."""

from dataclasses import replace

import pytest

from hub.lifecycle.model.records import AssignedPodSet, Charge, State
from tests.scheduling.test_scheduler import FAIR, FINAL_ONLY, IN_QUEUE, RECLAIM, STRICT, decide, runs, setting, waits
from tests.support.objects.manifests import resource_group
from tests.support.objects.queues import cohort, cq
from tests.support.objects.values import GPU, phase


def with_gpus(name, cpu, gpus):
    return cq(name, 0, resourceGroups=[resource_group({"f": {"cpu": cpu, GPU: gpus}})])


def runs_on_gpus(name, queue, gpus):
    workload = runs(name, queue, 0)
    assignments = (AssignedPodSet("main", 1, (Charge("f", GPU, gpus * 1000),)),)
    return replace(workload, phase=phase(State.RUNNING, replace(workload.reservation, assignments=assignments)))


LENDER = cq("a", 2, reclaim="Any")
FAIR_SHARING = {
    "at equal shares the lower priority gives way, in whichever queue": (
        [LENDER, cq("b", 0), cq("z", 0)],
        [runs("high", "b", 1, 5), runs("low", "z", 1), waits("w", "a", 1)],
        {"low": RECLAIM},
    ),
    "and then the latest admitted": (
        [LENDER, cq("b", 0), cq("z", 0)],
        [runs("old", "b", 1), runs("new", "z", 1, minutes=1), waits("w", "a", 1)],
        {"new": RECLAIM},
    ),
    "at equal shares a cohort gives way before a queue, even the preemptor's own cohort": (
        [cohort("own", "c"), cq("a", 1, "own", reclaim="Any"), cq("b", 0, "own"), cq("z", 0), cq("lender", 1)],
        [runs("near", "b", 1, 5), runs("far", "z", 1), waits("w", "a", 1)],
        {"near": RECLAIM},
    ),
    "a queue that borrows another flavor goes on giving way": (
        [cq("a", 1, reclaim="Any"), cq("b", {"f": 2, "g": 0}), cq("lender", {"f": 0, "g": 6})],
        [runs("small", "b", 1), runs("large", "b", 2, 1), runs("elsewhere", "b", 6, flavor="g"), waits("w", "a", 2)],
        {"large": FAIR},
    ),
    "the final share may be equal, also where another resource keeps it as it was": (
        [cq("a", 0, reclaim="Any"), with_gpus("b", 0, 0), with_gpus("lender", 1, 1)],
        [runs("r", "b", 1), runs_on_gpus("other", "b", 1), waits("w", "a", 1)],
        {"r": FAIR},
    ),
}


@pytest.mark.parametrize(("objects", "workloads", "victims"), FAIR_SHARING.values(), ids=FAIR_SHARING)
def test_fair_sharing_picks_the_victims_that_kueue_does(objects, workloads, victims):
    assert decide(setting(objects, workloads, fairSharing=FINAL_ONLY)[1]) == ([], victims)


@pytest.mark.parametrize(("blocked", "victims"), [([], {"low0": IN_QUEUE}), ([waits("head", "strict", 2, 9)], {})])
def test_nobody_is_evicted_to_get_past_what_is_set_aside_for_a_blocked_head(blocked, victims):
    objects = [cq("a", 1, within="LowerPriority"), cq("strict", 2, **STRICT)]
    running = [runs(f"low{n}", "a", 1, n) for n in range(3)]
    assert decide(setting(objects, [*running, *blocked, waits("w", "a", 1, 5)])[1]) == ([], victims)
