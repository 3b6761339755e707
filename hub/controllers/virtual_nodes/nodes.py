"""Keeps a Node for each worker, as its kubelet would, and binds running queued Pods to it.

Nothing is put on the manager until the guard is there. With the feature off, it only clears away what is left.
"""

import asyncio
from typing import NoReturn

import structlog

from hub import clock
from hub.api import keys
from hub.api.meta import key_of
from hub.api.model import Json
from hub.api.resources import LEASES, NODES, PODS, SERVICES, Key
from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.virtual_nodes import removal
from hub.controllers.virtual_nodes.guard import policies
from hub.controllers.virtual_nodes.node import TAINT, KubeletAddress, Node, heartbeat, is_virtual, new_node, node_name
from hub.controllers.workers.connections import Connections
from hub.errors import ClusterError, ConfigError, ConflictError, ForbiddenError
from hub.jobs.pod_groups.member import Member
from hub.kube.informer import Informer

log = structlog.get_logger()

_SERVICE = "federation-hub"
_HEARTBEAT_SECONDS = 10
_RETRY_SECONDS = 5
_REVIEW_SECONDS = 30


class VirtualNodes(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._settings = self._config.virtual_nodes
        self.is_guarded = asyncio.Event()
        if not self._settings.enable:
            return
        self._connections = context.use(Connections)
        self._nodes = Informer(self._manager, NODES, Node.of, self._node_changed, labels=keys.VIRTUAL_NODE)
        self._queue = context.work_queue("virtual node", self._keep, 4)
        self._address: KubeletAddress | None = None
        self._version = ""
        self._workers: dict[str, str] = {}
        """By the name of its Node."""
        self._beaten: set[str] = set()
        """The UIDs of the Nodes whose Lease has been renewed in this period."""
        context.topics.worker_changed.subscribe(self._look_at)
        context.periodic.every(_HEARTBEAT_SECONDS, self._beat)

    async def run(self) -> None:
        if not self._settings.enable:
            await removal.clear_away(self._manager, self._lease.confirmed)
            return
        while not await self._review(is_first=True):  # noqa: ASYNC110 - nothing says when an admin has mended it.
            await asyncio.sleep(_RETRY_SECONDS)
        self.is_guarded.set()
        self._look_at_all()
        for key in self._manager_jobs.pods.workload_keys():
            self._dirty_set.workload_changed(key)
        log.info("showing workers as Nodes", kubelet=self._address)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._nodes.follow_forever())
            tasks.create_task(self._review_again_and_again())

    async def bind(self, member: Member, worker: str) -> Member:
        """Puts a queued Pod on its worker's Node. A refusal costs it only kubectl's logs and shell."""
        if member.node or not self.is_guarded.is_set():
            return member
        meta, informer = member.meta, self._manager_jobs.pods.informer
        binding = {
            "metadata": {"name": meta.name, "uid": meta.uid},
            "target": {"kind": NODES.kind, "name": node_name(worker)},
        }
        try:
            if member.gates:  # Its schedulerName keeps the manager's scheduler away.
                await self._manager.patch(PODS, meta, {"spec": {"schedulingGates": None}})
            path = PODS.path(*meta.key, "binding")
            await self._manager.call("POST", path, binding, query={"fieldManager": keys.FIELD_MANAGER})
        except ClusterError as error:
            if not error.is_rejection:
                raise
            log.warning("cannot bind a Pod to its worker's Node", pod=str(meta.key), error=str(error))
        pod = await self._manager.call("GET", PODS.path(*meta.key))
        if pod["metadata"]["uid"] != meta.uid:
            raise ConflictError(f"the Pod {meta.key} has been replaced")
        return informer.wrote(pod) or Member.of(pod)

    async def _review_again_and_again(self) -> NoReturn:
        while True:
            await asyncio.sleep(_REVIEW_SECONDS)
            await self._review(is_first=False)

    async def _review(self, *, is_first: bool) -> bool:
        """Puts back a guard that someone has deleted, and follows a new Service or version of the manager."""
        manager = self._manager
        try:
            await self._lease.confirmed()
            for resource, manifest in policies():
                if is_first or not await manager.metadata(resource, key_of(manifest)):
                    await manager.apply(resource, manifest)
            service = await manager.get(SERVICES, Key(self._config.namespace, _SERVICE))
            self._address = KubeletAddress.of(self._settings, service or {})
            self._version = (await manager.call("GET", "/version"))["gitVersion"]
            if is_first:
                await self._nodes.open()
        except (ClusterError, ConfigError) as error:
            is_forbidden = isinstance(error, ForbiddenError)
            hint = {"hint": "the chart's virtualNodes.enable grants the rights"} if is_forbidden else {}
            log.warning("cannot show workers as Nodes", error=str(error), **hint)
            return False
        return True

    def _beat(self) -> None:
        self._beaten.clear()
        self._look_at_all()

    def _look_at_all(self) -> None:
        if self.is_guarded.is_set():
            self._workers = {node_name(each.state.worker): each.state.worker for each in self._connections}
            for name in sorted(self._workers.keys() | {node.meta.name for node in self._nodes}):
                self._queue.add(name)

    def _look_at(self, worker: str) -> None:
        if not self.is_guarded.is_set():
            return
        name = node_name(worker)
        if self._connections.connector(worker):
            self._workers[name] = worker
        self._queue.add(name)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if self.is_guarded.is_set() and (node := new or old):
            self._queue.add(node.meta.name)

    async def _keep(self, name: str) -> None:
        assert self._address
        manager, node = self._manager, self._nodes.named(name)
        connector = self._connections.connector(self._workers.get(name, ""))
        if connector is None:
            if node and is_virtual(name):
                await manager.delete(NODES, node.meta)
            return
        if node is None:
            node = self._wrote(await manager.apply(NODES, new_node(connector.state.worker)))
        if TAINT not in node.taints:
            node = self._wrote(await manager.patch(NODES, node.meta, {"spec": {"taints": [*node.taints, TAINT]}}))
        if changes := node.status_changes(self._address, self._version, connector.state.active, clock.now()):
            node = self._wrote(await manager.patch(NODES, node.meta, {"status": changes}, "status"))
        if node.meta.uid not in self._beaten:
            await manager.apply(LEASES, heartbeat(node.meta, clock.now()))
            self._beaten.add(node.meta.uid)

    def _wrote(self, manifest: Json) -> Node:
        return self._nodes.wrote(manifest) or Node.of(manifest)
