"""On small seeded fleets, the hub's victims and domains are held against a search of every possibility.

The judge shares no code with the scheduler. It tries every order of evictions that the policy allows, and every way
to put the pods on the nodes.
"""

import os
import random
from collections import Counter
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from itertools import combinations_with_replacement

import pytest

from hub.jobs.pods.constraints import HOSTNAME
from tests.scheduling.small_fleet import RACKED, SmallFleet, gang, hosts, queue

WORLDS = int(os.environ.get("HUB_TEST_WORLDS", "600"))
PREFIXES = {"block": 1, "rack": 2, HOSTNAME: 3}
NAMES = ("a1x", "a1y", "a2x", "a2y", "b1x", "b1y")


@dataclass(frozen=True)
class Running:
    name: str
    queue: str
    priority: int
    worker: str
    gpus: int
    nodes: tuple[str, ...]

    @property
    def total(self):
        return self.gpus * len(self.nodes)


class World:
    """Three queues in one cohort. A job arrives in the queue `mine`."""

    def __init__(self, seed):
        rng = random.Random(seed)
        self.nodes = {
            f"w{number}": {name: rng.choice((2, 4, 4)) for name in rng.sample(NAMES, rng.randint(2, 4))}
            for number in range(rng.randint(1, 2))
        }
        gpus = sum(sum(each.values()) for each in self.nodes.values())
        self.quota = {name: rng.randint(0, gpus * 2 // 3) for name in ("mine", "b", "c")}
        self.within = rng.choice(("Never", "LowerPriority", "LowerPriority"))
        self.reclaim = rng.choice(("Never", "LowerPriority", "Any", "Any"))
        self.may_borrow = self.reclaim != "Never" and rng.random() < 0.3
        self.is_fair = rng.random() < 0.3
        self.running = []
        for number in range(rng.randint(4, 10)):
            self._try_to_start(rng, f"running{number}")
        self.priority, self.gpus, self.count = rng.randint(1, 3), rng.choice((1, 2, 2, 4)), rng.choice((1, 2, 2, 3, 4))
        self.level = rng.choice((None, "block", "rack", "rack", HOSTNAME))
        self.slice = rng.choice((None, None, "rack", HOSTNAME)) if self.count % 2 == 0 else None
        if self.slice and self.level and PREFIXES[self.slice] < PREFIXES[self.level]:
            self.slice = None
        self.has_room = cache(self._has_room)

    def _try_to_start(self, rng, name):
        worker, gpus = rng.choice(list(self.nodes)), rng.choice((1, 1, 2, 2, 4))
        free = [node for node, left in self.free(worker, frozenset()).items() if left >= gpus]
        nodes = tuple(rng.sample(free, min(len(free), rng.choice((1, 1, 2)))))
        job = Running(name, rng.choice(("mine", "b", "b", "c")), rng.randint(0, 2), worker, gpus, nodes)
        if nodes and self.used(frozenset()) + job.total <= sum(self.quota.values()):
            self.running.append(job)

    def hub(self):
        rules = {"within": self.within, "reclaim": self.reclaim, "borrow_below": 100 if self.may_borrow else None}
        queues = [queue(name, gpus, RACKED, **(rules if name == "mine" else {})) for name, gpus in self.quota.items()]
        fleet = SmallFleet(queues, {name: hosts(**gpus) for name, gpus in self.nodes.items()}, fair=self.is_fair)
        for job in self.running:
            fleet.start(job.name, job.gpus, job.worker, *job.nodes, queue=job.queue, priority=job.priority)
        pod_set = gang(self.count, self.gpus, required=self.level, slices=[(self.slice, 2)] if self.slice else ())
        fleet.submit("new", pod_set, queue="mine", priority=self.priority)
        return fleet

    def used(self, gone, name=None):
        return sum(job.total for job in self.running if job not in gone and name in (None, job.queue))

    def free(self, worker, gone):
        free = dict(self.nodes[worker])
        for job in self.running:
            for node in job.nodes if job.worker == worker and job not in gone else ():
                free[node] -= job.gpus
        return free

    def is_sound(self, worker, gone, nodes):
        """`nodes` has the node of each pod, by rank."""
        free = self.free(worker, gone)
        slices = [nodes[start : start + 2] for start in range(0, len(nodes), 2)]
        return (
            len(nodes) == self.count
            and all(pods * self.gpus <= free[node] for node, pods in Counter(nodes).items())
            and _share(nodes, self.level)
            and all(_share(each, self.slice) for each in slices)
        )

    def _has_room(self, gone):
        return any(
            self.is_sound(worker, gone, nodes)
            for worker, names in self.nodes.items()
            for nodes in combinations_with_replacement(sorted(names), self.count)
        )

    def fits(self, gone, borrowing):
        wanted = self.count * self.gpus
        within_nominal = self.used(gone, "mine") + wanted <= self.quota["mine"]
        has_quota = self.used(gone) + wanted <= sum(self.quota.values()) and (borrowing or within_nominal)
        return has_quota and self.has_room(gone)

    def allows(self, job, gone, borrowing):
        is_lower, wanted = job.priority < self.priority, self.count * self.gpus
        if job.queue == "mine":
            return self.within == "LowerPriority" and is_lower
        borrowed = self.used(gone, job.queue) - self.quota[job.queue]
        if borrowed <= 0 or not (self.reclaim == "Any" or (self.reclaim == "LowerPriority" and is_lower)):
            return False
        if self.used(frozenset(), "mine") + wanted <= self.quota["mine"]:
            return True
        if self.is_fair:
            return Fraction(max(0, self.used(gone, "mine") + wanted - self.quota["mine"])) < borrowed
        return not borrowing or (self.may_borrow and is_lower)

    def ways(self):
        """Whether the job may borrow once its victims are gone. Kueue's rules for when to try what."""
        if self.is_fair or self.may_borrow or self.used(frozenset(), "mine") < self.quota["mine"]:
            return (True,) if self.is_fair else (True, False)
        return (True,)

    def may_preempt(self):
        """A job that is larger than its queue's quota takes none from anyone, unless it may preempt to borrow."""
        wanted, preempts_to_borrow = (
            self.count * self.gpus,
            self.may_borrow or (self.is_fair and self.reclaim != "Never"),
        )
        is_short = self.used(frozenset()) + wanted > sum(self.quota.values())
        return not is_short or wanted <= self.quota["mine"] or preempts_to_borrow

    def allowed_sets(self, borrowing):
        found, frontier = {frozenset()}, [frozenset()]
        while frontier:
            gone = frontier.pop()
            for job in self.running:
                if job not in gone and gone | {job} not in found and self.allows(job, gone, borrowing):
                    found.add(gone | {job})
                    frontier.append(gone | {job})
        return found


def _share(nodes, level):
    return level is None or len({node[: PREFIXES[level]] for node in nodes}) == 1


def check(seed):
    world = World(seed)
    fleet, nobody = world.hub(), frozenset()
    admitted, evicted = fleet.cycle()
    victims = frozenset(job for job in world.running if job.name in evicted)
    if world.fits(nobody, True):
        assert (admitted, evicted) == (["new"], []), "it fits as things are"
    elif not victims:
        assert not admitted, "it does not fit"
        possible = any(world.fits(gone, way) for way in world.ways() for gone in world.allowed_sets(way))
        assert not (possible and world.may_preempt()), "the policy allows victims that free quota and room"
        return "waits"
    else:
        ways = [way for way in world.ways() if world.fits(victims, way)]
        assert ways, "they were evicted in vain"
        # As in Kueue, a share is judged without the queue's own victims, though some of those are spared in the end.
        if not (world.is_fair and world.within != "Never" and any(job.queue == "mine" for job in world.running)):
            assert any(victims in world.allowed_sets(way) for way in ways), "the policy does not allow these victims"
        assert any(not any(world.fits(victims - {job}, way) for job in victims) for way in ways), "one is needless"
        assert fleet.cycle()[1] == [], "it evicts more while they stop"
        fleet.stop(*evicted)
        assert "new" in fleet.cycle()[0], "what was freed did not go to the preemptor"
    nodes = [node for node, pods in fleet.hosts_of("new").items() for _ in range(pods)]
    assert world.is_sound(fleet.worker_of("new"), victims, nodes), "its topology is broken, or a node is overfull"
    return "preempts" if victims else "fits"


@pytest.mark.parametrize("first", range(3))
def test_S_1_victims_are_found_whenever_the_policy_allows_some_and_none_is_needless(first):
    outcomes = Counter()
    for seed in range(first, WORLDS, 3):
        try:
            outcomes[check(seed)] += 1
        except AssertionError as error:
            error.add_note(f"seed {seed}")
            raise
    assert min(outcomes[each] for each in ("fits", "preempts", "waits")) > outcomes.total() // 10, outcomes
