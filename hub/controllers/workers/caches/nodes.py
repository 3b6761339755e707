"""A worker's nodes and unfinished pods, from which its room follows. The manager's are read in the same way."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime

from hub import clock
from hub.api import keys, quantity
from hub.api.extensions.annotations import NodeShape
from hub.api.meta import controller_of
from hub.api.model import Json
from hub.api.resources import NODES, PODS, Key
from hub.controllers.state.dirty_set import DirtySet
from hub.controllers.workers.caches.devices import WorkerDevices
from hub.controllers.workers.caches.lingering_pods import LingeringPods, Owner
from hub.controllers.workers.caches.node_pod import Pod
from hub.jobs.pods.claims import class_of
from hub.jobs.pods.pod_sets import PodSet
from hub.kube.client import Cluster
from hub.kube.informer import Informer
from hub.lifecycle.model.phases import AdmittedWithoutJob, Running
from hub.lifecycle.model.records import MANAGER
from hub.lifecycle.model.topology import TopologyAssignment
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.objects.topology_pod import TopologyPod
from hub.scheduling.cache.worker_usage import cluster_of, pods_of, still_to_come, topology_of
from hub.scheduling.nodes.devices import DeviceLedger
from hub.scheduling.nodes.free_capacity import LINGERING, FreeCapacity, Gating
from hub.scheduling.nodes.inventory import Inventory, Node
from hub.scheduling.nodes.plans import Plan
from hub.scheduling.nodes.topology.ungating import Stranded

_UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"
_LIST_SECONDS = 60


class WorkerNodes:
    def __init__(
        self,
        cluster: Cluster,
        dirty_set: DirtySet,
        is_ours: Callable[[str], bool],
        device_quotas: Mapping[str, str],
        on_claim_changed: Callable[[Key], None],
        *,
        counts_room: bool,
        skips_virtual: bool = False,
    ) -> None:
        """Unless it `counts_room`, only claims are watched. `on_claim_changed` hears of the pod that owns one."""
        self.inventory = Inventory()
        self.ledger = DeviceLedger(self.inventory, device_quotas)
        self.devices = WorkerDevices(cluster, self.ledger, self._recount, self._claim_changed)
        self._on_claim_changed = on_claim_changed
        self._cluster = cluster
        self._dirty_set = dirty_set
        self._is_ours = is_ours
        self._counts_room = counts_room
        self.gating = Gating.NEVER
        self.on_pod_without_node: Callable[[Key], None] = lambda workload: None
        """Hears of the workloads whose pods are placed in a topology."""
        self.on_change: Callable[[], None] = lambda: None
        """Hears of all that can change what `room` gives."""
        self.stranded: dict[Key, tuple[datetime, Stranded]] = {}
        """Those that have lost a place, and since when. The ungater tells the cycle so."""
        self._thinned: dict[str | Key, None] = {}
        """The owners that may have fewer pods on nodes than they hold quota for."""
        self._lingering = LingeringPods()
        self._listed: tuple[float, Counter[str]] | None = None
        real_nodes, real_pods = (f"!{label}" if skips_virtual else "" for label in (keys.VIRTUAL_NODE, keys.STAND_IN))
        self.nodes = Informer(cluster, NODES, Node.of, self._node_changed, labels=real_nodes)
        self.pods = Informer(
            cluster,
            PODS,
            self._read_pod,
            self._pod_changed,
            index=lambda pod: pod.owners,
            labels=real_pods,
            fields=_UNFINISHED,
        )

    def pods_of(self, workload: Workload) -> list[Pod]:
        """The unfinished pods of the live attempt."""
        if cluster_of(workload) == MANAGER:
            unmarked = (pod for pod in self.pods.lookup(workload.source_uid) if not pod.in_topology)
            return [*self.pods.lookup(workload.key), *unmarked]
        return self.pods.lookup(workload.live_attempt.id) if workload.live_attempt else []

    def topology_pods(self, workload: Key) -> list[TopologyPod]:
        return [pod.in_topology for pod in self.pods.lookup(workload) if pod.in_topology]

    def room(
        self,
        starting: Mapping[Key, Workload],
        shapes: tuple[NodeShape, ...],
        record: Callable[[Key], Workload | None],
        by_attempt: Callable[[str], Workload | None],
        *,
        one_by_one: bool = False,
    ) -> FreeCapacity:
        """What is free, less the pods still to come: of `starting`, and of jobs that are between two pods.

        Counted `one_by_one`, those pods cost more, but can leave with their workloads in a plan for later.
        """
        scalable_nodes = self.inventory.scalable_nodes(shapes)

        def record_of(owner: Owner) -> Workload | None:
            return record(owner) if isinstance(owner, Key) else by_attempt(owner)

        def taken_by(key: Key) -> Plan:
            if key == LINGERING:
                owners = self._lingering.owners(record_of, clock.now())
                return self._taken_by(pod for owner in owners for pod in self.pods.lookup(owner))
            return self._taken_by(self.pods_of(workload)) if (workload := record(key)) else {}

        room = FreeCapacity(self.inventory, scalable_nodes, taken_by, self.gating)
        short = dict(starting)
        for owner in list(self._thinned):
            workload = record_of(owner)
            if workload and self._is_between_pods(workload, owner):
                short[workload.key] = workload
            else:
                del self._thinned[owner]
        for workload in short.values():
            self._hold_assigned(room, workload)
            if one_by_one:
                room.hold(self._to_come([workload]), workload.key)
        if short and not one_by_one:
            room.hold(self._to_come(short.values()))
        return room

    def prune(self, has_record: Callable[[Owner], object]) -> None:
        """`room` does this too, but nobody may ask for the room of a cluster on which others run their pods."""
        self._thinned = dict.fromkeys(filter(has_record, self._thinned))

    def _is_between_pods(self, workload: Workload, owner: str | Key) -> bool:
        is_here = isinstance(owner, Key) == (self.gating is Gating.ALWAYS) == (cluster_of(workload) == MANAGER)
        if not (is_here and isinstance(workload.phase, Running | AdmittedWithoutJob)):
            return False
        lacks_assigned = any(len(nodes) < pod_set.count for pod_set, _, nodes in self._assigned(workload))
        return lacks_assigned or bool(self._to_come([workload]))

    def _hold_assigned(self, room: FreeCapacity, workload: Workload) -> None:
        for pod_set, assignment, nodes in self._assigned(workload):
            room.hold_assigned(workload.key, pod_set, assignment, nodes)

    def _assigned(self, workload: Workload) -> Iterator[tuple[PodSet, TopologyAssignment, list[str]]]:
        """Each pod set that has a topology assignment, with the node of each of its pods that is counted there."""
        assignments = topology_of(workload)
        bound = [pod.in_topology for pod in self.pods_of(workload) if self._counted(pod)] if assignments else []
        for pod_set in pods_of(workload) if assignments else ():
            if assignment := assignments.get(pod_set.name):
                yield pod_set, assignment, [p.node for p in bound if p and p.node and p.pod_set == pod_set.name]

    def _to_come(self, workloads: Iterable[Workload]) -> list[PodSet]:
        """Of the pod sets that are left to the scheduler. On the manager, the hub does not know their pods."""
        if self.gating is Gating.ALWAYS:
            return []
        return still_to_come((each, self._bound_by_scheduler(each)) for each in workloads)

    def _bound_by_scheduler(self, workload: Workload) -> list[tuple[tuple[str, int], ...]]:
        assigned = topology_of(workload)
        pods = (pod for pod in self.pods_of(workload) if not (pod.in_topology and pod.in_topology.pod_set in assigned))
        return list(filter(None, map(self._counted, pods)))

    def _counted(self, pod: Pod) -> tuple[tuple[str, int], ...] | None:
        """Its requests as its pod set has them, once the inventory has all. Its claims can be seen later than it."""
        if not (pod.node and pod.claimant and self.ledger.classes):
            return pod.requests if pod.node else None
        uid, key, templates = pod.claimant
        if len(self.ledger.claims_of(uid, key)) < templates:
            return None
        return quantity.plus(pod.requests, self.ledger.claimed_by(uid, key))

    async def lendable(self, shapes: tuple[NodeShape, ...]) -> Counter[str]:
        """What would be free without placeholders and the hub's own pods. An unwatched worker is listed for it."""
        if self._counts_room:
            free = self._free(self.nodes, self.pods)
            free.update(self._lendable_devices())
            for node, count in self.inventory.scalable_nodes(shapes):
                free.update({resource: count * amount for resource, amount in node.allocatable.items()})
            return free
        if self._listed is None or clock.monotonic() > self._listed[0] + _LIST_SECONDS:
            nodes = [Node.of(item) async for item in self._cluster.each(NODES)]
            pods = [Pod.of(item) async for item in self._cluster.each(PODS, "", {"fieldSelector": _UNFINISHED})]
            self._listed = (clock.monotonic(), self._free(nodes, pods))
        return self._listed[1]

    def _lendable_devices(self) -> Counter[str]:
        inventory, classes = self.inventory, [each for each in self.inventory.capacity if class_of(each)]
        free = Counter({resource: inventory.capacity[resource] - inventory.in_use[resource] for resource in classes})
        for pod in self.pods if classes else ():
            if pod.claimant and pod.node in inventory.nodes and pod.attempt and self._is_ours(pod.attempt):
                freed = self.ledger.freed_with(pod.claimant.uid)
                free.update({resource: freed[resource] for resource in classes})
        return free

    def _free(self, nodes: Iterable[Node], pods: Iterable[Pod]) -> Counter[str]:
        real = {node.name: node for node in nodes if node.usable and node.labels.get("liqo.io/type") != "virtual-node"}
        free: Counter[str] = Counter()
        for node in real.values():
            free.update({resource: amount for resource, amount in node.allocatable.items() if amount})
        for pod in pods:
            if pod.node in real and pod.priority == 0 and not (pod.attempt and self._is_ours(pod.attempt)):
                free.subtract(dict(pod.requests))
        return free

    def _taken_by(self, pods: Iterable[Pod]) -> Plan:
        taken: dict[str, Counter[str]] = defaultdict(Counter)
        for pod in pods:
            if pod.node:
                taken[pod.node].update(dict(pod.requests))
                taken[pod.node].update(self.ledger.freed_with(pod.claimant.uid) if pod.claimant else ())
        return dict(taken)

    def _read_pod(self, manifest: Json) -> Pod:
        controller = controller_of(manifest) if self.gating is Gating.ALWAYS else None
        return replace(Pod.of(manifest), controller_uid=controller.uid) if controller else Pod.of(manifest)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if old != new:
            self._recount({node.name for node in (old, new) if node})

    def _recount(self, names: Iterable[str]) -> None:
        """Gives the inventory these nodes as they are now, with their devices."""
        self.on_change()
        for name in sorted(names):
            old, new = self.inventory.nodes.get(name), self.nodes.named(name)
            if new and (devices := self.ledger.allocatable(name)):
                new = replace(new, allocatable={**new.allocatable, **devices})
            if old != new:
                self.inventory.replace(old, new)
                self._dirty_set.capacity_changed()

    def _claim_changed(self, owner: Key | None) -> None:
        self.on_change()
        if self._counts_room:
            self._dirty_set.capacity_changed()
        if owner:
            self._on_claim_changed(owner)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        self.on_change()
        before, after = (
            (pod.node, pod.requests, pod.priority, pod.claimant) if pod and pod.node else None for pod in (old, new)
        )
        if after is None and (pod := new or old):
            self._thinned |= dict.fromkeys(pod.owners)
            if pod.in_topology:
                self.on_pod_without_node(pod.in_topology.workload)
        if before != after:
            for each, sign in ((old, -1), (new, 1)):
                # Even a placeholder keeps its devices: the worker's scheduler evicts nobody for them.
                if each and each.node and each.claimant:
                    self.ledger.set_on_node(each.claimant.uid, is_on_node=sign > 0)
                if each and each.node and each.priority < 0:
                    self.inventory.use_as_placeholder(each.node, each.requests, each.priority, sign)
                elif each and each.node:
                    self.inventory.use(each.node, each.requests, sign)
            self._dirty_set.capacity_changed()
        if old and old.attempt and not self.pods.lookup(old.attempt):
            self._dirty_set.attempt_changed(old.attempt)
        if old and (owner := self._owner_of(old)) and not self.pods.lookup(owner):
            self._lingering.discard(owner)
        if new and (owner := self._owner_of(new)):
            self._lingering.add(owner)

    def _owner_of(self, pod: Pod) -> Owner | None:
        if self.gating is Gating.ALWAYS:
            return pod.in_topology.workload if pod.in_topology else None
        return pod.attempt
