"""One scheduling cycle: a pure function from a snapshot to many decisions.

Workloads are tried in order of priority and age across all queues, since queues share workers.
Quota, flavors and worker are decided together, so a workload never holds quota while it waits for room.
"""

import heapq
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from hub.api.resources import Key
from hub.lifecycle.records import Assignment, Cause
from hub.scheduling.flavors import FlavorSearch
from hub.scheduling.line import Line, Shape
from hub.scheduling.placement import Fleet, Placement, place
from hub.scheduling.policy import ClusterQueue, Policy, Slot
from hub.scheduling.room import as_placed
from hub.scheduling.tally import Tallies


@dataclass(frozen=True)
class Snapshot:
    policy: Policy
    line: Line
    tallies: Tallies
    fleet: Fleet


@dataclass(frozen=True, slots=True)
class Admission:
    key: Key
    queue: ClusterQueue
    assignments: tuple[Assignment, ...]
    worker: str | None


@dataclass(frozen=True, slots=True)
class Refusal:
    shape: Shape
    cause: Cause


def schedule(snapshot: Snapshot) -> Iterator[Admission | Refusal]:
    """Decisions in order. The caller may stop at any point, and may pause between them."""
    usage: dict[str, Counter[Slot]] = {}
    blocked: dict[str, Cause] = {}
    places = {shape: snapshot.line.places(shape) for shape in snapshot.line.shapes()}
    heads = [(next(waiting), shape) for shape, waiting in places.items()]
    heapq.heapify(heads)
    while heads:
        head, shape = heapq.heappop(heads)
        queue = snapshot.policy.cluster_queues[shape.cluster_queue]
        if queue.name not in usage:
            usage[queue.name] = Counter(snapshot.tallies.of(Key("", queue.name)).usage)
        result = blocked.get(queue.name) or _admit(head.key, shape, queue, usage[queue.name], snapshot.fleet)
        if isinstance(result, Admission):
            yield result
            if following := next(places[shape], None):
                heapq.heappush(heads, (following, shape))
            continue
        yield Refusal(shape, result)
        if queue.strict:
            # The head may be another tenant's, so it is not named.
            message = f"ClusterQueue {queue.name} is StrictFIFO, and a workload ahead does not fit"
            blocked[queue.name] = Cause("Blocked", message)


def _admit(key: Key, shape: Shape, queue: ClusterQueue, usage: Counter[Slot], fleet: Fleet) -> Admission | Cause:
    search = FlavorSearch(queue, usage)
    no_worker: Cause | None = None
    for assignments in search.assignments(shape.pod_sets):
        worker = None
        if check := queue.multikueue:
            placement = place(as_placed(shape.pod_sets, assignments), shape, check.workers, fleet)
            if not isinstance(placement, Placement):
                no_worker = no_worker or placement
                continue
            placement.room.take(placement.plan)
            worker = placement.worker
        for assignment in assignments:
            usage.update({(charge.flavor, charge.resource): charge.amount for charge in assignment.charges})
        return Admission(key, queue, assignments, worker)
    return no_worker or Cause("NoQuota", search.miss)
