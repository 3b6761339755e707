"""Starting one cluster's real nodes, with the kube-proxy and CoreDNS that they share."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from pathlib import Path

from hub.api import conditions
from hub.api.meta import Meta
from hub.api.resources import NODES, Key
from hub.kube.client import Cluster
from hub.sandbox.layout import LOOPBACK, MANAGER, Sandbox
from hub.sandbox.processes import Processes, Program
from hub.sandbox.real_nodes import addresses, ids, images, settings
from hub.sandbox.real_nodes.mirror import mirroring
from hub.sandbox.real_nodes.namespaces import Namespaces, new_namespaces
from hub.sandbox.real_nodes.relays import relaying
from hub.sandbox.real_nodes.settings import RealNode
from hub.sandbox.real_nodes.tools import Tools
from hub.sandbox.simulated_nodes.nodes import CAPACITY

_GPU = "nvidia.com/gpu"


class RealNodes:
    _inside: Namespaces

    def __init__(self, sandbox: Sandbox, name: str, cluster: Cluster, processes: Processes) -> None:
        self._sandbox = sandbox
        self._name = name
        self._cluster = cluster
        self._processes = processes
        self._tools = Tools.fetch(sandbox.shape.kubernetes)
        self._files = sandbox.node_files(name)
        self._kubeconfig = self._files / "kubeconfig"

    async def open(self, stack: AsyncExitStack) -> None:
        """Before the API server starts, which needs its way in."""
        sandbox = self._sandbox
        self._inside = stack.enter_context(new_namespaces(self._tools))
        # The root inside cannot read the sandbox's own directory.
        sandbox.runtime.chmod(0o711)
        self._folder(self._files)
        for name in ("ca.crt", "server.crt", "server.key"):
            self._write(name, (sandbox.authority.parent / name).read_text())
        self._write(self._kubeconfig, sandbox.kubeconfig(self._name).read_text().replace(LOOPBACK, addresses.GATEWAY))
        tunnel = self._files / "tunnel"
        sandbox.egress_selector(self._name).write_text(json.dumps(settings.egress_selector(tunnel)))
        reachable = ["postgres", *sandbox.clusters, *(f"{worker}-link" for worker in sandbox.workers)]
        await stack.enter_async_context(relaying(self._inside, (sandbox.ports[name] for name in reachable), tunnel))
        await stack.enter_async_context(mirroring(sandbox, self._name, self._inside, self._tools))

    async def start(self) -> None:
        names = self._sandbox.shape.real_node_names(self._name)
        builtin = self._files / "busybox.tar"
        images.write_builtin(self._tools, builtin)
        async with asyncio.TaskGroup() as tasks:
            for number, name in enumerate(names, start=1):
                node = RealNode(name, number, self._files, self._sandbox.containerd_socket(name))
                tasks.create_task(self._start_node(node, builtin))
        proxy = self._write("kube-proxy.json", json.dumps(settings.kube_proxy(self._kubeconfig)))
        flags = [f"--config={proxy}", f"--hostname-override={names[0]}"]
        await self._start(self._name, "kube-proxy", flags, lambda: self._answers(addresses.KUBERNETES_SERVICE, 443))
        corefile = self._write("Corefile", settings.coredns(self._kubeconfig, self._name))
        await self._start(self._name, "coredns", [f"-conf={corefile}"], lambda: self._answers(addresses.DNS, 53))

    async def _start_node(self, node: RealNode, builtin: Path) -> None:
        async def listens() -> bool:
            return node.socket.exists()

        self._folder(node.networks)
        self._write(node.networks / "pods.conflist", json.dumps(settings.network(node)))
        config = self._write(f"{node.name}-containerd.toml", settings.containerd(node, self._tools.cni_plugins))
        await self._start(node.name, "containerd", [f"--config={config}"], listens)
        await asyncio.to_thread(images.load, self._sandbox, self._tools, node.name, builtin)
        config = self._write(f"{node.name}-kubelet.json", json.dumps(settings.kubelet(node)))
        flags = [
            f"--config={config}",
            f"--kubeconfig={self._kubeconfig}",
            f"--root-dir={node.state / 'kubelet'}",
            f"--hostname-override={node.name}",
            f"--node-ip={addresses.of_node(node.number)}",
        ]
        await self._start(node.name, "kubelet", flags, lambda: self._is_ready(node))

    async def _is_ready(self, node: RealNode) -> bool:
        """It gets its made-up GPUs on the way. A kubelet answers only once it has begun to register."""
        if not await self._answers(addresses.of_node(node.number), 10250):
            return False
        found = await self._cluster.get(NODES, Key("", node.name))
        if not found or not conditions.is_true(found["status"].get("conditions", ()), "Ready"):
            return False
        if self._name != MANAGER and found["status"]["allocatable"].get(_GPU) != CAPACITY[_GPU]:
            gpus = {_GPU: CAPACITY[_GPU]}
            status = {"status": {"capacity": gpus, "allocatable": gpus}}
            await self._cluster.patch(NODES, Meta.of(found), status, "status", if_unchanged=False)
        return True

    async def _answers(self, address: str, port: int) -> bool:
        with self._inside.new_socket() as probe:
            try:
                await asyncio.wait_for(asyncio.get_running_loop().sock_connect(probe, (address, port)), 0.5)
            except OSError:
                return False
        return True

    async def _start(self, owner: str, program: str, flags: list[str], is_ready: Callable[[], Awaitable[bool]]) -> None:
        inside = self._inside
        command = inside.kubelet_command(*flags) if program == "kubelet" else inside.command(program, *flags)
        await self._processes.start(Program(f"{owner}-{program}", command, is_ready, None, self._tools.environment))

    def _folder(self, path: Path) -> None:
        path.mkdir(mode=0o700)
        ids.give_to_root_inside(path)

    def _write(self, name: str | Path, text: str) -> Path:
        path = self._files / name
        path.write_text(text)
        ids.give_to_root_inside(path)
        return path
