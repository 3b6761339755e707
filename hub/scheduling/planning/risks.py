"""Whether a Reservation can be honoured, as far as the hub can see."""

from hub.api import quantity
from hub.api.quantity import Amounts
from hub.scheduling.config.policy import AdvanceReservation
from hub.scheduling.nodes.free_capacity import FreeCapacity
from hub.scheduling.placement.worker_snapshot import Fleet, Unusable, WorkerSnapshot
from hub.scheduling.planning.calendar import Calendar
from hub.scheduling.quota.snapshot import Snapshot

_WORKERS_NAMED = 3


def risk_of(reservation: AdvanceReservation, snapshot: Snapshot, fleet: Fleet) -> str | None:
    """Why it may not be honoured. It is one of the snapshot's policy, and the snapshot has its queue's cohort tree."""
    policy = snapshot.policy
    capacity = next((each for each in Calendar(snapshot, fleet).reservations if each.reservation == reservation), None)
    if capacity is None:
        return None
    queue = policy.cluster_queues[reservation.cluster_queue]
    if not queue.active.holds:
        return f"ClusterQueue {queue.name} is inactive. {queue.active.message}"
    if short := capacity.quota_short():
        return f"Other queues' workloads may run past its start, and hold {_listed(short)} of its quota"
    workers = {name: fleet(name) for name in queue.workers}
    if not workers or any(map(_may_have_more, workers.values())) or not (short := capacity.nodes_short()):
        return None
    window = capacity.booking.window
    absent = {name: worker.why for name, worker in workers.items() if isinstance(worker, Unusable)}
    absent |= {n: w.limits.closed for n, w in workers.items() if isinstance(w, WorkerSnapshot) and w.limits.cordoned}
    absent |= {
        n: "it has maintenance then" for n in workers if any(map(window.overlaps, policy.maintenance.get(n, ())))
    }
    whys = "".join(f"; {name}: {why}" for name, why in list(absent.items())[:_WORKERS_NAMED])
    return (
        f"The nodes of flavor {reservation.flavor} lack {_listed(short)}, with the work that may still run then{whys}"
    )


def _may_have_more(worker: WorkerSnapshot | Unusable) -> bool:
    """Than the nodes that the hub sees."""
    if isinstance(worker, Unusable):
        return worker.is_undecided
    room = worker.capacity
    return not (isinstance(room, FreeCapacity) and room.is_seen) or any(spare for _, spare in room.scalable_nodes)


def _listed(amounts: Amounts) -> str:
    return ", ".join(
        f"{quantity.readable(resource, amount)} {resource}" for resource, amount in sorted(amounts.items())
    )
