"""A world is one seeded cohort tree and the workloads that arrive in it. Worlds share only their flavors."""

import random
from dataclasses import dataclass

from hub.api import resources
from hub.api.meta import new_object
from tests.support.objects import manifests
from tests.support.objects.queues import quota

NAMESPACE = "worlds"
GPU = "example.com/gpu"
POOL = "example.com/pool"
FLAVORS = [new_object(resources.RESOURCE_FLAVORS, name, spec={"nodeLabels": {POOL: name}}) for name in "fgh"]
FLAVORS += [new_object(resources.RESOURCE_FLAVORS, name, spec={}) for name in "xy"]
_WEIGHTS = ["0", "0", "500m", "1", "1", "1", "2", "4"]
"""Powers of two, since Kueue rounds a share twice and could tell equal ones apart."""


@dataclass(frozen=True)
class PodSet:
    name: str
    count: int
    requests: dict
    min_count: int | None = None
    pool: str | None = None

    @property
    def template(self):
        selector = {"nodeSelector": {POOL: self.pool}} if self.pool else {}
        template = manifests.pod_template(requests=self.requests, **selector)
        template["spec"]["containers"][0]["resources"]["requests"] = self.requests
        return template


@dataclass(frozen=True)
class Arrival:
    name: str
    queue: str
    priority: int
    pod_sets: tuple[PodSet, ...]


class World:
    def __init__(self, seed):
        self.seed = seed
        self.name = f"w{seed}"
        self.arrivals = {}
        self._random = rng = random.Random(seed)
        self._groups = [(rng.choice([["cpu"], ["cpu"], ["cpu", "memory"]]), rng.choice(["f", "f", "fg", "fg", "fgh"]))]
        if rng.random() < 0.2:
            self._groups.append(([GPU], rng.choice(["x", "xy"])))
        self.cohorts = []
        if rng.random() < 0.95:
            for number in range(rng.choice([1, 1, 2, 3, 3, 4])):
                self.cohorts.append(self._cohort(f"{self.name}-c{number}"))
        count = rng.randint(2, 5) if self.cohorts else 1
        self.queues = [self._queue(f"{self.name}-q{number}") for number in range(count)]

    def next_event(self, running, pending):
        """An `Arrival`, or the name of a workload that finishes. Most steps find the quota full and a few waiting."""
        rng = self._random
        if rng.random() < min(0.7, 0.05 + 0.08 * len(pending)) and running:
            return rng.choice(sorted(pending if pending and rng.random() < 0.15 else running))
        queue = rng.choice(self.queues)
        pod_sets = [self._pod_set("main", queue)]
        if rng.random() < 0.1:
            pod_sets.append(PodSet("second", 1, {"cpu": "1"}))
        name = f"{self.name}-{len(self.arrivals):02}"
        self.arrivals[name] = Arrival(name, name_of(queue), rng.randint(0, 3), tuple(pod_sets))
        return self.arrivals[name]

    def _pod_set(self, name, queue):
        rng, groups = self._random, queue["spec"]["resourceGroups"]
        count = rng.choice([1, 1, 1, 1, 1, 2, 3])
        amounts = [1, 1, 1, 2, 2, 3] if count == 1 else [1]
        covered = [resource for group in groups for resource in group["coveredResources"]]
        requests = {"cpu": str(rng.choice(amounts))}
        requests |= {r: str(rng.choice(amounts[:4])) for r in covered if r != "cpu" and rng.random() < 0.6}
        pool = rng.choice(groups[0]["flavors"])["name"] if rng.random() < 0.1 else None
        return PodSet(name, count, requests, rng.choice([None, 1]) if count > 1 else None, pool)

    def _parent(self):
        return name_of(self._random.choice(self.cohorts)) if self.cohorts else None

    def _cohort(self, name):
        rng, parent = self._random, self._parent()
        spec = {"fairSharing": {"weight": rng.choice(_WEIGHTS)}} | ({"parentName": parent} if parent else {})
        if rng.random() < 0.5:
            spec["resourceGroups"] = self._resource_groups(has_parent=bool(parent))
        return new_object(resources.COHORTS, name, spec=spec)

    def _queue(self, name):
        rng, cohort = self._random, self._parent()
        preemption = {
            "withinClusterQueue": rng.choice(["Never", "LowerPriority", "LowerOrNewerEqualPriority"]),
            "reclaimWithinCohort": rng.choice(["Never", "LowerPriority", "Any", "Any"]),
        }
        if preemption["reclaimWithinCohort"] != "Never" and rng.random() < 0.5:
            threshold = rng.choice([{}, {"maxPriorityThreshold": rng.randint(0, 1)}])
            preemption["borrowWithinCohort"] = {"policy": "LowerPriority", **threshold}
        fungibility = {
            key: rng.choice(["MayStopSearch", "TryNextFlavor"]) for key in ("whenCanBorrow", "whenCanPreempt")
        }
        if set(fungibility.values()) == {"TryNextFlavor"}:
            fungibility["preference"] = rng.choice(["BorrowingOverPreemption", "PreemptionOverBorrowing"])
        spec = {
            "namespaceSelector": {},
            "queueingStrategy": rng.choice(["StrictFIFO", "BestEffortFIFO", "BestEffortFIFO"]),
            "resourceGroups": self._resource_groups(has_parent=bool(cohort)),
            "preemption": preemption,
            "flavorFungibility": fungibility,
            "fairSharing": {"weight": rng.choice(_WEIGHTS)},
        }
        return new_object(resources.CLUSTER_QUEUES, name, spec=spec | ({"cohortName": cohort} if cohort else {}))

    def _resource_groups(self, *, has_parent):
        rng, groups = self._random, []
        for covered, flavors in self._groups:
            given = rng.sample(flavors, rng.choice([len(flavors), rng.randint(1, len(flavors))]))
            most = 3 if len(flavors) == 1 else 2
            quotas = {flavor: {r: self._quota(most, has_parent) for r in covered} for flavor in given}
            groups.append(manifests.resource_group(quotas))
        return groups

    def _quota(self, most, has_parent):
        rng = self._random
        if not has_parent:
            return quota(rng.randint(1, most + 2))
        nominal = rng.randint(0, most)
        borrowing_limit = rng.randint(1, 4) if rng.random() < 0.25 else None
        lending_limit = rng.randint(0, nominal) if rng.random() < 0.25 else None
        return quota(nominal, borrowing_limit, lending_limit)


def name_of(manifest):
    return manifest["metadata"]["name"]
