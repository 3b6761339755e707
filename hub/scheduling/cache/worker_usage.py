"""What the hub has on each worker, kept current one record at a time."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from hub.api.quantity import UNIT
from hub.api.resources import Key
from hub.jobs.pods.pod_sets import PodSet
from hub.lifecycle.model.records import MANAGER, State
from hub.lifecycle.model.topology import TopologyAssignment
from hub.lifecycle.model.workload import Workload
from hub.scheduling.nodes.free_capacity import as_placed
from hub.scheduling.nodes.inventory import Requests
from hub.scheduling.nodes.plans import size_of


def requested(pod_sets: Sequence[PodSet]) -> Counter[str]:
    total: Counter[str] = Counter()
    for pod_set in pod_sets:
        for resource, amount in (*pod_set.requests, ("pods", UNIT)):
            total[resource] += amount * pod_set.count
    return +total


def pods_of(workload: Workload) -> list[PodSet]:
    return as_placed(workload.demand.pod_sets, workload.reservation.assignments) if workload.reservation else []


def topology_of(workload: Workload) -> dict[str, TopologyAssignment]:
    assignments = workload.reservation.assignments if workload.reservation else ()
    return {assignment.pod_set: assignment.topology for assignment in assignments if assignment.topology}


def cluster_of(workload: Workload) -> str | None:
    """Where its pods run, or where the hub has given them their domains."""
    if workload.live_attempt:
        return workload.live_attempt.worker
    is_local = workload.reservation and not workload.reservation.check
    return MANAGER if is_local and topology_of(workload) else None


def still_to_come(starting: Iterable[tuple[Workload, Collection[Requests]]]) -> list[PodSet]:
    """From workloads, each with the requests of its pods that are on nodes.

    A pod is told to its pod set by its requests. One that a worker has added to counts as one of the smallest.
    Pod sets that have a topology assignment are left out, as their pods must be.
    """
    unbound: Counter[PodSet] = Counter()
    for workload, bound in starting:
        unmatched, missing = Counter(frozenset(requests) for requests in bound), []
        assigned = topology_of(workload)
        for pod_set in sorted((each for each in pods_of(workload) if each.name not in assigned), key=size_of):
            requests = frozenset((*pod_set.requests, ("pods", UNIT)))
            matched = min(pod_set.count, unmatched[requests])
            unmatched[requests] -= matched
            missing.append((pod_set, pod_set.count - matched))
        others = unmatched.total()
        for pod_set, count in missing:
            unbound[replace(pod_set, count=0)] += max(0, count - others)
            others = max(0, others - count)
    return [replace(pod_set, count=count) for pod_set, count in unbound.items() if count]


class WorkerUsage:
    """A nomination or a tentative worker counts like an attempt, since it may become one at any moment."""

    def __init__(self) -> None:
        self.usage: dict[str, Counter[str]] = defaultdict(Counter)
        self.requests: dict[str, dict[Key, Counter[str]]] = defaultdict(dict)
        self.starting: dict[str, dict[Key, Workload]] = defaultdict(dict)
        """Those that may have pods still to come."""
        self.on_change: Callable[[str], None] = lambda worker: None
        """Hears of each worker on which a record has changed."""

    def replace(self, old: Workload | None, new: Workload | None) -> None:
        for worker in _workers(old):
            assert old
            self.usage[worker].subtract(self.requests[worker].pop(old.key))
            self.starting[worker].pop(old.key, None)
            self.on_change(worker)
        for worker in _workers(new):
            assert new
            self.requests[worker][new.key] = amounts = requested(pods_of(new))
            self.usage[worker].update(amounts)
            if not new.timing.pods_ready and new.state is not State.STOPPING:
                self.starting[worker][new.key] = new
            self.on_change(worker)


def _workers(workload: Workload | None) -> Iterator[str]:
    """On the manager, room is counted only for pods that are placed in a Topology."""
    if workload is None:
        return
    if (cluster := cluster_of(workload)) is None:
        yield from workload.awaited_on
    elif cluster != MANAGER or topology_of(workload):
        yield cluster
