"""Choosing the one worker that gets a job."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from hub.jobs.pod_sets import PodSet
from hub.lifecycle.records import Cause
from hub.scheduling.board import Holder
from hub.scheduling.line import Shape
from hub.scheduling.room import Plan, Room

Fleet = Callable[[str], Room | str]
"""A worker's room, the same object throughout a cycle, or why the worker takes no work."""

_WORKERS_NAMED = 8


@dataclass(frozen=True, slots=True)
class Placement:
    worker: str
    room: Room
    plan: Plan


def place(
    pod_sets: Sequence[PodSet], shape: Shape, workers: Sequence[str], fleet: Fleet, gone: Sequence[Holder]
) -> Placement | Cause:
    """The least loaded worker with room, so that jobs spread. The pods of `gone` are left out of account."""
    why_not = dict(shape.skipped)
    rooms: dict[str, Room] = {}
    for worker in workers:
        room = why_not.get(worker) or fleet(worker)
        if isinstance(room, Room):
            rooms[worker] = room
        else:
            why_not[worker] = room
    resources = {resource for pod_set in pod_sets for resource, _ in pod_set.requests}
    for worker in sorted(rooms, key=lambda name: (name in shape.last_resorts, rooms[name].load(resources))):
        freed = [holder.key for holder in gone if holder.worker == worker]
        if (plan := rooms[worker].without(freed).plan(pod_sets)) is not None:
            return Placement(worker, rooms[worker], plan)
    for worker, room in rooms.items():
        never = "its nodes cannot hold these pods even when empty"
        why_not[worker] = never if room.when_empty.plan(pod_sets) is None else "no room at the moment"
    reasons = [f"{worker}: {why_not[worker]}" for worker in workers[:_WORKERS_NAMED]]
    if len(workers) > _WORKERS_NAMED:
        reasons.append(f"and {len(workers) - _WORKERS_NAMED} more")
    return Cause("NoWorker", f"No worker can take it. {'; '.join(reasons)}")
