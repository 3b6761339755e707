"""The remembered order of workers, held against a look at every worker."""

from dataclasses import replace
from fractions import Fraction
from functools import partial
from random import Random

import pytest

from hub.api import keys
from hub.api.extensions.annotations import Strategy
from hub.jobs.cluster_affinity import ClusterAffinity
from hub.lifecycle.model.records import AssignedPodSet
from hub.lifecycle.offers.worker_limits import WorkerLimits
from hub.scheduling.cache.pending_queue import bucket_of
from hub.scheduling.config.policy import Check, ClusterQueue
from hub.scheduling.placement.ranking import Rankings
from hub.scheduling.placement.worker_filter import WorkerFilter
from hub.scheduling.placement.worker_snapshot import CONNECTING, FleetSnapshot, WorkerSnapshot
from tests.support.objects.values import GPU, node, pods, record, room

WORKERS = tuple(f"w{number}" for number in range(12))
WISHES = [
    {},
    {"ran_on": "w7"},
    {"last_resorts": frozenset({"w0"})},
    {"skipped": (("w1", "it lacks the namespace"),)},
    {"affinity": ClusterAffinity(preferred_names=("w9", "w4"))},
    {"affinity": ClusterAffinity(names=WORKERS[6:])},
]


class Fleet:
    def __init__(self, random):
        self._random = random
        self._rankings = Rankings()
        self._workers = {}
        for name in WORKERS:
            self.change(name)

    def change(self, name):
        random = self._random
        limits = WorkerLimits(
            closed=random.choice(["", "", "", "cordoned"]), prices={GPU: Fraction(random.randrange(3))}
        )
        self._workers[name] = (random.choice([0, 2, 4, 8]), limits, random.random() < 0.2)
        self._rankings.worker_changed(name)

    def begin_pass(self):
        return FleetSnapshot(self._snapshot, self._rankings)

    def _snapshot(self, name):
        gpus, limits, is_slow = self._workers[name]
        changed = partial(self._rankings.worker_changed, name)
        capacity = room([node(gpu=gpus)])
        return (
            WorkerSnapshot(capacity, limits, is_slow=is_slow, is_steady=True, on_change=changed) if gpus else CONNECTING
        )


def placements(fleet, strategy, workload, wishes):
    queue = ClusterQueue("cq", checks=(Check("check", keys.MULTIKUEUE, True, "", WORKERS, strategy=strategy),))
    bucket = bucket_of(workload, may_preempt=False)
    bucket = bucket._replace(equivalence_class=replace(bucket.equivalence_class, **wishes))
    job = (workload.key, bucket, workload.demand.pod_sets, [AssignedPodSet("main", 1, ())])
    return list(WorkerFilter(fleet, queue, *job, WORKERS).plain())


@pytest.mark.parametrize("strategy", Strategy)
def test_the_order_is_the_same_while_workers_change_and_passes_overlap(strategy):
    random = Random(1)
    fleet = Fleet(random)
    passes, placed = [fleet.begin_pass(), fleet.begin_pass()], 0
    for number in range(200):
        if random.random() < 0.3:
            fleet.change(random.choice(WORKERS))
        if random.random() < 0.3:
            passes[random.randrange(2)] = fleet.begin_pass()
        current = random.choice(passes)
        job = (strategy, record(f"job{number}", pods(gpu=random.choice([1, 2]))), random.choice(WISHES))
        remembered, afresh = placements(current, *job), placements(current.__call__, *job)
        assert [(each.worker, each.rank) for each in remembered] == [(each.worker, each.rank) for each in afresh]
        if remembered:
            remembered[0].take()
            placed += 1
    assert placed > 100
