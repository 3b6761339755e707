"""What a sandbox consists of and where its files are. It is saved, so that any process can find it."""

import json
import os
from dataclasses import asdict, dataclass
from enum import StrEnum
from pathlib import Path
from typing import Self

MANAGER = "manager"
LOOPBACK = "127.0.0.1"
STATE_FILE = "sandbox.json"


class LinkMode(StrEnum):
    OPEN = "open"
    CUT = "cut"
    FROZEN = "frozen"


@dataclass(frozen=True)
class Shape:
    workers: int = 2
    nodes: int = 2
    hub: bool = True
    hub_config: str | None = None
    run_jobs: bool = True
    """False leaves out the workers' Job controllers and schedulers, for a benchmark to stand in."""

    @property
    def worker_names(self) -> list[str]:
        return [f"worker{number}" for number in range(1, self.workers + 1)]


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
        """As a role that owns its database and has no other right."""
        return f"postgresql://hub:{self.secrets['hub']}@{LOOPBACK}:{self.ports['postgres']}/hub"

    @property
    def superuser_url(self) -> str:
        return f"postgresql://postgres:{self.secrets['postgres']}@{LOOPBACK}:{self.ports['postgres']}/postgres"

    @property
    def hub_url(self) -> str:
        return f"https://localhost:{self.ports['hub-https']}"

    @property
    def hub_flags(self) -> list[str]:
        return [f"--{name}-address={LOOPBACK}:{self.ports[f'hub-{name}']}" for name in ("https", "http")]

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

    def log(self, process: str) -> Path:
        return self.directory / "logs" / f"{process}.log"
