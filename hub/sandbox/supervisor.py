"""The process that owns a sandbox: it starts every part, answers `control`, and stops them all."""

import asyncio
import json
import os
import signal
import sys
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import psutil
import uvloop

from hub.api import resources
from hub.api.resources import Key
from hub.errors import HubError, first_of
from hub.jobs.registry import DEFAULT_KINDS
from hub.kube.client import Cluster
from hub.kube.credentials.own_kubeconfig import connect_trusted
from hub.sandbox import control_plane, fleet_objects
from hub.sandbox.applying import create_all, until_ready
from hub.sandbox.credentials import write_credentials
from hub.sandbox.hubs import Hub
from hub.sandbox.kueue import Kueue
from hub.sandbox.layout import MANAGER, LinkMode, Sandbox
from hub.sandbox.links import Link
from hub.sandbox.load.preparation import prepare_load
from hub.sandbox.load.submitter import Load
from hub.sandbox.postgres import start_postgres
from hub.sandbox.processes import Processes
from hub.sandbox.real_nodes.cluster import RealNodes
from hub.sandbox.simulated_nodes.log_server import serving_logs
from hub.sandbox.simulated_nodes.nodes import Kubelet, register_node
from hub.sandbox.user_roles import user_roles


class Supervisor:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._processes = Processes(sandbox)
        self._links = {name: Link(sandbox.ports[f"{name}-link"], sandbox.ports[name]) for name in sandbox.workers}
        self._clusters: dict[str, Cluster] = {}
        self._real_nodes: dict[str, RealNodes] = {}
        self._kinds = DEFAULT_KINDS

    async def run(self, owner: psutil.Process | None) -> None:
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._processes.stop_all)
            tasks = await stack.enter_async_context(asyncio.TaskGroup())
            if owner:
                tasks.create_task(_outlived(owner))
            await self._start(stack)
            for worker in () if self._sandbox.shape.real_nodes else self._sandbox.workers:
                records = self._sandbox.pod_record(worker), self._sandbox.pod_endings(worker)
                kubelet = Kubelet(self._clusters[worker], *records)
                await stack.enter_async_context(serving_logs(self._sandbox, worker, kubelet))
                tasks.create_task(kubelet.run())
            if self._sandbox.shape.load:
                tasks.create_task(Load(self._sandbox, self._clusters[MANAGER]).run())
            server = await asyncio.start_unix_server(self._answer, self._sandbox.control_socket)
            self._sandbox.control_socket.chmod(0o600)
            stack.callback(server.close)
            _say("ready")
            await asyncio.Future()

    async def _start(self, stack: AsyncExitStack) -> None:
        sandbox = self._sandbox
        write_credentials(sandbox)
        sandbox.tools.mkdir()
        for tool in ("kubectl", "psql", "pg_dump", "pg_restore"):
            (sandbox.tools / tool).symlink_to(sandbox.programs / tool)
        for name in sandbox.clusters:
            self._clusters[name] = await connect_trusted(str(sandbox.kubeconfig(name)))
            stack.push_async_callback(self._clusters[name].close)
        for name in sandbox.shape.clusters_with_real_nodes:
            self._real_nodes[name] = RealNodes(sandbox, name, self._clusters[name], self._processes)
            await self._real_nodes[name].open(stack)
        queues = self._queues()
        if isinstance(hub := queues.get(MANAGER), Hub):
            self._kinds = hub.kinds
        async with asyncio.TaskGroup() as tasks:
            postgres = tasks.create_task(start_postgres(sandbox, self._processes))
            await self._processes.start(control_plane.etcd(sandbox))
            for name in sandbox.clusters:
                tasks.create_task(self._start_cluster(name, queues.get(name), postgres))
        if queue := queues.get(MANAGER):
            if isinstance(queue, Hub):
                await create_all(self._clusters[MANAGER], user_roles(queue.kinds))
            await self._register_workers(queue.namespace)
            if sandbox.shape.load:
                await prepare_load(sandbox, self._clusters, queue.namespace)

    def _queues(self) -> dict[str, Hub | Kueue]:
        sandbox, shape = self._sandbox, self._sandbox.shape
        with_hub = [MANAGER, *shape.hub_worker_names] if shape.hub else shape.hub_worker_names
        hubs = {name: Hub(sandbox, name, self._clusters[name]) for name in with_hub}
        with_kueue = [MANAGER, *shape.kueue_worker_names] if shape.manager_kueue else shape.kueue_worker_names
        return hubs | {name: Kueue(sandbox, name, self._clusters[name]) for name in with_kueue}

    async def _start_cluster(self, name: str, queue: Hub | Kueue | None, postgres: asyncio.Task[None]) -> None:
        sandbox, cluster = self._sandbox, self._clusters[name]
        await self._processes.start(control_plane.api_server(sandbox, name, cluster))
        # Before the controllers: the garbage collector looks for new kinds only every 30 seconds.
        if queue:
            await queue.install()
        for program in control_plane.controllers(sandbox, name):
            await self._processes.start(program)
        if isinstance(queue, Hub):
            await postgres
        if queue:
            await queue.start(self._processes)
        if name in self._real_nodes:
            await self._real_nodes[name].start()
        if name == MANAGER:
            await create_all(cluster, fleet_objects.kubelet_client_objects())
        else:
            await self._equip_worker(name)
        # Pods are refused until the controller manager has made this account.
        await until_ready(cluster, resources.SERVICE_ACCOUNTS, Key("default", "default"))

    async def _equip_worker(self, name: str) -> None:
        cluster, nodes = self._clusters[name], self._sandbox.shape.nodes
        queued = name in self._sandbox.queued_workers
        await create_all(cluster, fleet_objects.account_objects(self._kinds, self._sandbox.shape, queued=queued))
        for number in () if name in self._real_nodes else range(1, nodes + 1):
            await register_node(cluster, f"{name}-node{number}", self._sandbox.kubelet_port(name))
        if queued:
            await create_all(cluster, fleet_objects.queue_objects(nodes))
            await until_ready(cluster, resources.LOCAL_QUEUES, Key("default", fleet_objects.NAME), "Active")
        await self._links[name].set(LinkMode.OPEN)

    async def _register_workers(self, namespace: str) -> None:
        manager = self._clusters[MANAGER]
        system = await manager.metadata(resources.NAMESPACES, resources.KUBE_SYSTEM)
        assert system
        await create_all(manager, fleet_objects.manager_objects(self._sandbox, namespace, added_by=system.uid))
        for worker in self._sandbox.workers:
            await until_ready(manager, resources.MULTIKUEUE_CLUSTERS, Key("", worker), "Active")

    async def _answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            match json.loads(await reader.readline()):
                case ["link", worker, mode]:
                    await self._links[worker].set(LinkMode(mode))
                case ["stop", name]:
                    await self._processes.stop(name)
                case ["start", name]:
                    await self._processes.start_again(name)
            links = {name: link.mode for name, link in self._links.items()}
            writer.write(json.dumps({"processes": self._processes.ids(), "links": links}).encode() + b"\n")
            await writer.drain()
        finally:
            writer.close()


async def _outlived(owner: psutil.Process) -> None:
    while owner.is_running():  # noqa: ASYNC110 - there is no portable event for the end of another's process.
        await asyncio.sleep(1)
    signal.raise_signal(signal.SIGTERM)


def _say(verdict: str) -> None:
    """Tells `control.up`, which reads until the pipe closes. All later output goes to the log."""
    with suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), f"{verdict}\n".encode())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())


async def _supervise(sandbox: Sandbox, owner: psutil.Process | None) -> None:
    task = asyncio.current_task()
    assert task
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    try:
        await Supervisor(sandbox).run(owner)
    except* HubError as errors:
        _say(str(first_of(errors)))
    except* asyncio.CancelledError:
        pass


def main(directory: str, owner: str | None = None) -> None:
    if os.fork():
        os._exit(0)
    sandbox = Sandbox.load(Path(directory))
    (sandbox.directory / "pid").write_text(str(os.getpid()))
    uvloop.run(_supervise(sandbox, psutil.Process(int(owner)) if owner else None))


if __name__ == "__main__":
    main(*sys.argv[1:])
