"""Installing and running a Kueue binary as a worker's queue, or as the manager's."""

import asyncio
import base64
import os
from pathlib import Path

import yaml

from hub.api import keys, resources
from hub.api.meta import new_object
from hub.api.model import Json
from hub.errors import ClusterError
from hub.install.apply import until_served
from hub.kube.client import Cluster
from hub.sandbox import fleet_objects, kueue_manifests
from hub.sandbox.layout import LOOPBACK, MANAGER, Sandbox
from hub.sandbox.processes import Processes, Program

_OFF = "0"
_OF_RAY = ["ray.io/raycluster", "ray.io/rayservice"]
_ELECTION: Json = {"resourceName": f"sandbox.{keys.KUEUE}", "resourceNamespace": kueue_manifests.NAMESPACE}


class Kueue:
    def __init__(self, sandbox: Sandbox, name: str, cluster: Cluster) -> None:
        binary = sandbox.shape.manager_kueue if name == MANAGER else sandbox.shape.kueue
        assert binary
        assert sandbox.shape.kueue_manifests
        self.namespace = kueue_manifests.NAMESPACE
        self._binary = binary
        self._is_manager = name == MANAGER
        on_a_worker = ["pod", *_OF_RAY] if sandbox.shape.kueue_queues_ray else ["pod"]
        self._frameworks = ["batch/job"] if self._is_manager else ["batch/job", *on_a_worker]
        self._documents = kueue_manifests.read(Path(sandbox.shape.kueue_manifests))
        self._tuning = kueue_manifests.tuning(Path(sandbox.shape.kueue_manifests))
        self._process = sandbox.queue_process(name)
        self._port = sandbox.queue_port(name, "https")
        self._home = sandbox.directory / self._process
        self._kubeconfig = sandbox.kubeconfig(name)
        self._cluster = cluster

    async def install(self) -> None:
        for resource, manifest in kueue_manifests.rewritten(
            self._documents, self._port, is_worker=not self._is_manager
        ):
            await self._cluster.create(resource, manifest)
        for spec in (document["spec"] for document in self._documents if document["kind"] == resources.CRDS.kind):
            stored = next(version["name"] for version in spec["versions"] if version["storage"])
            names = spec["names"]
            await until_served(self._cluster, resources.Resource(spec["group"], stored, names["kind"], names["plural"]))

    async def start(self, processes: Processes) -> None:
        self._home.mkdir()
        file = self._home / "config.yaml"
        file.write_text(yaml.safe_dump(self._configuration()))
        command = [self._binary, f"--config={file}", f"--kubeconfig={self._kubeconfig}"]
        environment = {name: value for name, value in os.environ.items() if name == "GOGC"}
        async with asyncio.TaskGroup() as tasks:
            mounting = tasks.create_task(self._mount_certificate())
            await processes.start(Program(self._process, command, self._suspends_jobs, environment=environment))
            mounting.cancel()

    def _configuration(self) -> Json:
        return self._tuning | {
            "apiVersion": f"config.{keys.KUEUE}/v1beta2",
            "kind": "Configuration",
            "namespace": kueue_manifests.NAMESPACE,
            "webhook": {"host": LOOPBACK, "port": self._port, "certDir": str(self._home)},
            "health": {"healthProbeBindAddress": _OFF},
            "metrics": {"bindAddress": _OFF},
            # On the manager, its Lease is how the hub knows that it runs.
            "leaderElection": _ELECTION | {"leaderElect": self._is_manager},
            "integrations": {"frameworks": self._frameworks},
            # Its server keeps a certificate in /visibility, and no setting moves that.
            "featureGates": {"VisibilityOnDemand": False},
        }

    async def _mount_certificate(self) -> None:
        """Kueue writes its certificate to a Secret, then waits for a kubelet to turn that into files.

        It cannot be given one instead: it would then insist on another under /etc, for its metrics.
        """
        while True:
            secret = await self._cluster.get(resources.SECRETS, kueue_manifests.WEBHOOK_SECRET)
            if secret and "data" in secret:
                for name in ("tls.key", "tls.crt"):
                    (self._home / name).write_bytes(base64.b64decode(secret["data"][name]))
                return
            await asyncio.sleep(0.1)

    async def _suspends_jobs(self) -> bool:
        """A dry run proves the whole path from the API server to the webhooks, which Kueue's own probe does not."""
        pod = {"restartPolicy": "Never", "containers": [{"name": "probe", "image": "probe"}]}
        job = new_object(resources.JOBS, "sandbox-probe", "default", spec={"template": {"spec": pod}})
        job["metadata"]["labels"] = {keys.QUEUE_NAME: fleet_objects.NAME}
        try:
            made = await self._cluster.call_once("POST", resources.JOBS.path("default"), job, query={"dryRun": "All"})
        except ClusterError:
            return False
        return bool(made["spec"].get("suspend"))
