"""The process that owns a sandbox: it starts every part, answers `control`, and stops them all."""

import asyncio
import json
import os
import signal
import sys
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import aiohttp
import psutil
import uvloop

from hub import config
from hub.api import conditions, resources
from hub.api.resources import Key
from hub.errors import HubError, SandboxError, first_of
from hub.install.apply import install
from hub.install.endpoint import Endpoint
from hub.kube.client import Cluster
from hub.kube.kubeconfig import connect_manager
from hub.sandbox import control_plane, fleet_objects
from hub.sandbox.credentials import write_credentials
from hub.sandbox.layout import LOOPBACK, MANAGER, LinkMode, Sandbox
from hub.sandbox.links import Link
from hub.sandbox.nodes import Kubelet, register_node
from hub.sandbox.postgres import start_postgres
from hub.sandbox.processes import Processes, Program

_SETTLE_SECONDS = 90


class Supervisor:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._processes = Processes(sandbox)
        self._links = {name: Link(sandbox.ports[f"{name}-link"], sandbox.ports[name]) for name in sandbox.workers}
        self._clusters: dict[str, Cluster] = {}

    async def run(self, owner: psutil.Process | None) -> None:
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._processes.stop_all)
            tasks = await stack.enter_async_context(asyncio.TaskGroup())
            if owner:
                tasks.create_task(_outlived(owner))
            await self._start(stack)
            for worker in self._sandbox.workers:
                tasks.create_task(Kubelet(self._clusters[worker], self._sandbox.pod_record(worker)).run())
            server = await asyncio.start_unix_server(self._answer, self._sandbox.control_socket)
            self._sandbox.control_socket.chmod(0o600)
            stack.callback(server.close)
            _say("ready")
            await asyncio.Future()

    async def _start(self, stack: AsyncExitStack) -> None:
        sandbox = self._sandbox
        write_credentials(sandbox)
        sandbox.tools.mkdir()
        for tool in ("kubectl", "psql"):
            (sandbox.tools / tool).symlink_to(sandbox.programs / tool)
        for name in sandbox.clusters:
            self._clusters[name] = await connect_manager(str(sandbox.kubeconfig(name)))
            stack.push_async_callback(self._clusters[name].close)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(start_postgres(sandbox, self._processes))
            await self._processes.start(control_plane.etcd(sandbox))
            for name in sandbox.clusters:
                tasks.create_task(self._start_cluster(name))
        if sandbox.shape.hub:
            await self._start_hub()

    async def _start_cluster(self, name: str) -> None:
        sandbox, cluster = self._sandbox, self._clusters[name]
        await self._processes.start(control_plane.api_server(sandbox, name, cluster))
        for program in control_plane.controllers(sandbox, name):
            await self._processes.start(program)
        if name != MANAGER:
            await _apply(cluster, fleet_objects.worker_objects())
            for number in range(1, sandbox.shape.nodes + 1):
                await register_node(cluster, f"{name}-node{number}")
            await self._links[name].set(LinkMode.OPEN)
        # Pods are refused until the controller manager has made this account.
        await _until(cluster, resources.SERVICE_ACCOUNTS, Key("default", "default"))

    async def _start_hub(self) -> None:
        sandbox, manager, file = self._sandbox, self._clusters[MANAGER], self._sandbox.shape.hub_config
        namespace = config.load(Path(file) if file else None)[0].namespace
        async for _ in install(manager, Endpoint.of(namespace, sandbox.hub_url)):
            pass
        command = [
            sys.executable,
            "-m",
            "hub",
            "serve",
            *sandbox.hub_flags,
            *(["--config", file] if file else []),
        ]
        found_by = {"KUBECONFIG": str(sandbox.kubeconfig()), "HUB_DATABASE_URL": sandbox.database_url}
        await self._processes.start(
            Program("hub", command, self._hub_is_ready, None, os.environ | found_by, signal.SIGTERM)
        )
        await _apply(manager, fleet_objects.manager_objects(sandbox, namespace))
        for worker in sandbox.workers:
            await _until(manager, resources.MULTIKUEUE_CLUSTERS, Key("", worker), "Active")

    async def _hub_is_ready(self) -> bool:
        with suppress(aiohttp.ClientError):
            async with aiohttp.request("GET", f"http://{LOOPBACK}:{self._sandbox.ports['hub-http']}/readyz") as answer:
                return answer.ok
        return False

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


async def _apply(cluster: Cluster, objects: fleet_objects.Objects) -> None:
    for resource, manifest in objects:
        await cluster.create(resource, manifest)


async def _until(cluster: Cluster, resource: resources.Resource, key: Key, condition: str | None = None) -> None:
    for _ in range(_SETTLE_SECONDS * 10):
        found = await cluster.get(resource, key)
        if found and (not condition or conditions.is_true(found.get("status", {}).get("conditions", ()), condition)):
            return
        await asyncio.sleep(0.1)
    raise SandboxError(f"{resource.kind} {key} was not ready after {_SETTLE_SECONDS} seconds")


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
