"""What a sandbox consists of and where its files are. It is saved, so that any process can find it."""

import json
import os
import shlex
from dataclasses import asdict, dataclass
from enum import StrEnum
from pathlib import Path
from typing import Self

from hub.errors import SandboxError

MANAGER = "manager"
LOOPBACK = "127.0.0.1"
STATE_FILE = "sandbox.json"


class LinkMode(StrEnum):
    OPEN = "open"
    CUT = "cut"
    FROZEN = "frozen"


class Kubernetes(StrEnum):
    OLDEST = "1.32"
    BETWEEN = "1.33"
    NEWEST = "1.34"


@dataclass(frozen=True)
class Shape:
    workers: int = 2
    """The plain ones."""
    nodes: int = 2
    hub: bool = True
    """Whether the manager runs one. A hub worker always does."""
    hub_config: str | None = None
    run_jobs: bool = True
    """False leaves out the workers' Job controllers and schedulers, for a benchmark to stand in."""
    hub_workers: int = 0
    kueue_workers: int = 0
    kueue: str | None = None
    """The binary that the Kueue workers run."""
    kueue_manifests: str | None = None
    kueue_queues_ray: bool = False
    """Such a Kueue can be the manager only of clusters that have Ray's CRDs."""
    load: bool = False
    """Whether made-up teams keep submitting jobs."""
    manager_kueue: str | None = None
    """The Kueue binary that the manager runs in place of the hub, for a benchmark to compare."""
    relayed: bool = True
    """False lets the manager reach the workers directly, and not through links that can be cut."""
    kubernetes: str = Kubernetes.NEWEST
    real_nodes: bool = False
    """Whether the workers' nodes are real kubelets, and not simulated."""
    manager_nodes: int = 0
    """Real ones, for the hub's own pods."""
    virtual_nodes: bool = False
    """Whether the workers are Nodes of the manager, which then has the controllers that act on Nodes."""
    longest_token_hours: int = 0
    """A cap on the lifetime of ServiceAccounts' tokens, as EKS and GKE have. 0 is none."""

    def real_node_names(self, cluster: str) -> list[str]:
        count = self.manager_nodes if cluster == MANAGER else self.nodes * self.real_nodes
        return _numbered(f"{cluster}-node", count)

    @property
    def clusters_with_real_nodes(self) -> list[str]:
        return [cluster for cluster in (MANAGER, *self.worker_names) if self.real_node_names(cluster)]

    @property
    def hub_worker_names(self) -> list[str]:
        return _numbered("hub", self.hub_workers)

    @property
    def kueue_worker_names(self) -> list[str]:
        return _numbered("kueue", self.kueue_workers)

    @property
    def queued_worker_names(self) -> list[str]:
        return [*self.hub_worker_names, *self.kueue_worker_names]

    @property
    def worker_names(self) -> list[str]:
        return [*_numbered("worker", self.workers), *self.queued_worker_names]

    @property
    def databases(self) -> dict[str, str]:
        """By the cluster whose hub uses it. Each is owned by a role of the same name."""
        return {MANAGER: "hub"} | {worker: worker for worker in self.hub_worker_names}

    @property
    def queue_processes(self) -> dict[str, str]:
        """By the cluster whose jobs it queues."""
        hubs = {worker: f"{worker}-hub" for worker in self.hub_worker_names}
        return {MANAGER: "hub"} | hubs | {worker: f"{worker}-kueue" for worker in self.kueue_worker_names}


def _numbered(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{number}" for number in range(1, count + 1)]


def hint(command: str, directory: Path) -> str:
    """The command as it must be typed for the sandbox in that directory."""
    is_default = directory.resolve() == default_directory().resolve() and "HUB_SANDBOX_DIR" not in os.environ
    return shlex.join(["hub", "sandbox", command, *([] if is_default else ["--dir", str(directory)])])


def default_directory() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "federation-hub/sandbox")


@dataclass(frozen=True)
class Sandbox:
    directory: Path
    runtime: Path
    """Holds sockets, whose paths must be short, and Postgres' data, which another user may have to reach."""
    programs: Path
    shape: Shape
    ports: dict[str, int]
    secrets: dict[str, str]

    @classmethod
    def load(cls, directory: Path) -> Self:
        saved = json.loads((directory / STATE_FILE).read_text())
        paths = (directory, Path(saved["runtime"]), Path(saved["programs"]))
        return cls(*paths, Shape(**saved["shape"]), saved["ports"], saved["secrets"])

    def save(self) -> None:
        (self.directory / STATE_FILE).write_text(json.dumps(asdict(self), default=str, indent=2))

    @property
    def workers(self) -> list[str]:
        return self.shape.worker_names

    @property
    def queued_workers(self) -> list[str]:
        return self.shape.queued_worker_names

    @property
    def clusters(self) -> list[str]:
        return [MANAGER, *self.workers]

    @property
    def tools(self) -> Path:
        """Only kubectl and psql, so that it can go on a PATH without hiding the system's programs."""
        return self.directory / "bin"

    @property
    def control_socket(self) -> Path:
        return self.runtime / "control"

    @property
    def authority(self) -> Path:
        return self.directory / "pki" / "ca.crt"

    @property
    def database_url(self) -> str:
        return self.database_url_of(MANAGER)

    @property
    def superuser_url(self) -> str:
        return f"postgresql://postgres:{self.secrets['postgres']}@{LOOPBACK}:{self.ports['postgres']}/postgres"

    @property
    def hub_url(self) -> str:
        return self.hub_url_on(MANAGER)

    @property
    def hub_flags(self) -> list[str]:
        return self.hub_flags_on(MANAGER)

    def database_url_of(self, cluster: str) -> str:
        """As a role that owns the database of that cluster's hub and has no other right."""
        name = self.shape.databases[cluster]
        return f"postgresql://{name}:{self.secrets[name]}@{LOOPBACK}:{self.ports['postgres']}/{name}"

    def hub_url_on(self, cluster: str) -> str:
        return f"https://localhost:{self.queue_port(cluster, 'https')}"

    def hub_flags_on(self, cluster: str) -> list[str]:
        return [f"--{scheme}-address={LOOPBACK}:{self.queue_port(cluster, scheme)}" for scheme in ("https", "http")]

    def queue_process(self, cluster: str) -> str:
        """The name of the hub or Kueue process on a queued worker, or on the manager."""
        if cluster not in self.shape.queue_processes:
            queued = ", ".join(self.queued_workers) or "none"
            raise SandboxError(f"the sandbox has no queued worker {cluster!r}; it has {queued}")
        return self.shape.queue_processes[cluster]

    def queue_port(self, cluster: str, scheme: str) -> int:
        return self.ports[f"{self.queue_process(cluster)}-{scheme}"]

    def kubelet_port(self, worker: str) -> int:
        return self.ports[f"{worker}-kubelet"]

    def server(self, cluster: str) -> str:
        return f"https://{LOOPBACK}:{self.ports[cluster]}"

    def kubeconfig(self, cluster: str = MANAGER) -> Path:
        """An admin's, with a context for each cluster and `cluster` as the current one."""
        return self.directory / f"{cluster}.kubeconfig"

    def hub_kubeconfig(self, worker: str) -> Path:
        """The hub's narrow account on the worker, through the link that can be cut."""
        return self.directory / "for-hub" / f"{worker}.kubeconfig"

    def pod_record(self, worker: str) -> Path:
        """One JSON line for each pod that the worker's nodes started."""
        return self.directory / f"{worker}.pods.jsonl"

    def pod_endings(self, worker: str) -> Path:
        return self.directory / f"{worker}.endings.jsonl"

    def node_files(self, cluster: str) -> Path:
        """What the cluster's real nodes share with the host."""
        return self.runtime / cluster

    def containerd_socket(self, node: str) -> Path:
        return self.node_files(node.rpartition("-")[0]) / f"{node}.sock"

    def egress_selector(self, cluster: str) -> Path:
        return self.directory / f"{cluster}.egress.json"

    def log(self, process: str) -> Path:
        return self.directory / "logs" / f"{process}.log"
