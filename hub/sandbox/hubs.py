"""Installing and running a hub: the manager's, or the one that queues a worker's jobs."""

import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

import aiohttp
import yaml

from hub import config
from hub.api.resources import PODS
from hub.install.apply import install
from hub.install.endpoint import Endpoint
from hub.jobs.kinds.ray_service import RAY_SERVICE
from hub.jobs.registry import DEFAULT_KINDS, JobKinds, framework_of
from hub.kube.client import Cluster
from hub.kube.patches import patched
from hub.sandbox.layout import LOOPBACK, MANAGER, Sandbox
from hub.sandbox.processes import Processes, Program


def _worker_config(sandbox: Sandbox, name: str) -> str:
    """A worker's queue takes Pods and RayServices too, in case the manager sends any."""
    file = sandbox.directory / f"{name}-config.yaml"
    frameworks = [
        framework_of(each) for each in (*(kind.resource for kind in DEFAULT_KINDS), PODS, RAY_SERVICE.resource)
    ]
    file.write_text(yaml.safe_dump({"integrations": {"frameworks": frameworks}}))
    return str(file)


def _manager_config(sandbox: Sandbox) -> str | None:
    given = sandbox.shape.hub_config
    if not sandbox.shape.virtual_nodes:
        return given
    document = config.read_document(Path(given)) if given else {}
    assert isinstance(document, dict)
    file = sandbox.directory / f"{MANAGER}-config.yaml"
    file.write_text(yaml.safe_dump(patched(document, {"virtualNodes": {"enable": True}})))
    return str(file)


class Hub:
    def __init__(self, sandbox: Sandbox, name: str, cluster: Cluster) -> None:
        self._sandbox = sandbox
        self._name = name
        self._cluster = cluster
        self._file = _manager_config(sandbox) if name == MANAGER else _worker_config(sandbox, name)
        settings = config.load(Path(self._file) if self._file else None)[0]
        self.namespace, self.kinds = settings.namespace, JobKinds(settings)

    async def install(self) -> None:
        endpoint = Endpoint.of(self.namespace, self._sandbox.hub_url_on(self._name))
        async for _ in install(self._cluster, endpoint, self.kinds):
            pass

    async def start(self, processes: Processes) -> None:
        sandbox, name = self._sandbox, self._name
        flags = [*sandbox.hub_flags_on(name), *(["--config", self._file] if self._file else [])]
        found_by = {"KUBECONFIG": str(sandbox.kubeconfig(name)), "HUB_DATABASE_URL": sandbox.database_url_of(name)}
        command = [sys.executable, "-m", "hub", "serve", *flags]
        await processes.start(
            Program(sandbox.queue_process(name), command, self._is_ready, None, os.environ | found_by, signal.SIGTERM)
        )

    async def _is_ready(self) -> bool:
        port = self._sandbox.queue_port(self._name, "http")
        with suppress(aiohttp.ClientError):
            async with aiohttp.request("GET", f"http://{LOOPBACK}:{port}/readyz") as answer:
                return answer.ok
        return False
