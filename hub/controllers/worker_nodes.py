"""A worker's nodes and unfinished pods, from which its room follows."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

from hub.api import conditions, keys
from hub.api.meta import Meta
from hub.api.model import Json
from hub.api.quantity import UNIT
from hub.api.resources import NODES, PODS
from hub.api.text import one_line
from hub.controllers.inbox import Inbox
from hub.jobs.pod_sets import PodSet
from hub.jobs.requests import pod_requests, rounded
from hub.kube.client import Cluster
from hub.kube.informer import Informer
from hub.lifecycle.records import State, Workload
from hub.scheduling.room import Node, Plan, Room, as_placed


@dataclass(frozen=True, slots=True)
class Pod:
    node: str | None
    requests: tuple[tuple[str, int], ...]
    attempt: str | None
    meta: Meta | None
    """Kept only for the pods of an attempt."""
    obstacle: str = ""
    """What the scheduler says of it."""

    @classmethod
    def of(cls, manifest: Json) -> Self:
        attempt = manifest["metadata"].get("labels", {}).get(keys.ATTEMPT)
        requests = (*rounded(pod_requests(manifest["spec"])), ("pods", UNIT))
        if not attempt:
            return cls(manifest["spec"].get("nodeName"), requests, None, None)
        scheduled = conditions.find((manifest.get("status") or {}).get("conditions") or (), "PodScheduled") or {}
        return cls(
            manifest["spec"].get("nodeName"), requests, attempt, Meta.of(manifest), one_line(scheduled.get("message"))
        )


class WorkerNodes:
    def __init__(self, cluster: Cluster, inbox: Inbox, *, all_pods: bool) -> None:
        self._inbox = inbox
        self._counts_room = all_pods
        self._used: dict[str, Counter[str]] = defaultdict(Counter)
        self.nodes = Informer(cluster, NODES, Node.of, self._node_changed)
        self.pods = Informer(
            cluster,
            PODS,
            Pod.of,
            self._pod_changed,
            index=lambda pod: filter(None, [pod.attempt]),
            labels="" if all_pods else keys.ATTEMPT,
            fields="status.phase!=Succeeded,status.phase!=Failed",
        )

    def pods_of(self, workload: Workload) -> list[Pod]:
        """The unfinished pods of the live attempt."""
        return self.pods.lookup(workload.live_attempt.id) if workload.live_attempt else []

    def room(self, sent: Collection[Workload]) -> Room:
        """What is free, less the pods of `sent` that are still to come."""
        unbound: Counter[PodSet] = Counter()
        for workload in sent:
            if workload.reservation and workload.live_attempt and workload.state is not State.STOPPING:
                bound = sum(1 for pod in self.pods_of(workload) if pod.node)
                for pod_set in as_placed(workload.demand.pod_sets, workload.reservation.assignments):
                    unbound[replace(pod_set, count=0)] += max(0, pod_set.count - bound)
                    bound = max(0, bound - pod_set.count)
        by_key = {workload.key: workload for workload in sent}
        room = Room(self.nodes, self._used, lambda key: self._taken_by(by_key[key]))
        room.hold([replace(pod_set, count=count) for pod_set, count in unbound.items()])
        return room

    def _taken_by(self, workload: Workload) -> Plan:
        taken: Plan = defaultdict(Counter)
        for pod in self.pods_of(workload):
            if pod.node:
                taken[pod.node].update(dict(pod.requests))
        return taken

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if old != new:
            self._inbox.room_changed()

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old and old.node:
            self._used[old.node].subtract(dict(old.requests))
        if new and new.node:
            self._used[new.node].update(dict(new.requests))
        if self._counts_room and (old.node if old else None) != (new.node if new else None):
            self._inbox.room_changed()
        if old and old.attempt and not self.pods.lookup(old.attempt):
            self._inbox.attempt_changed(old.attempt)
