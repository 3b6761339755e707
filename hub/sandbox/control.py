"""Starting, asking and stopping a sandbox from outside. Its supervisor process does the work."""

import json
import os
import random
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import psutil

from hub.errors import SandboxError
from hub.sandbox import programs
from hub.sandbox.layout import LOOPBACK, MANAGER, STATE_FILE, LinkMode, Sandbox, Shape, hint
from hub.sandbox.real_nodes import addresses, images
from hub.sandbox.real_nodes.namespaces import check_kernel
from hub.sandbox.real_nodes.tools import Tools

# Below the range that the kernel gives to outgoing connections, which could take a port before its server does.
# Every other one, since a hub with virtual nodes also listens on the one after its HTTPS port.
_PORTS = range(15000, 32000, 2)
_ANSWER_SECONDS = 120


@dataclass(frozen=True)
class Status:
    processes: dict[str, int | None]
    """The id of each process, or None if it is not running."""
    links: dict[str, str]


def up(directory: Path, shape: Shape, *, outlive_caller: bool = True) -> Sandbox:
    directory = directory.resolve()
    if shape.load:
        _require_room_for_load(shape)
    shape = _with_kueue_found(shape)
    if shape.real_nodes or shape.manager_nodes:
        _require_real_nodes(shape)
    _clear(directory)
    names = ["postgres", MANAGER]
    names += [f"{process}-{scheme}" for process in shape.queue_processes.values() for scheme in ("https", "http")]
    names += [name for worker in shape.worker_names for name in (worker, f"{worker}-link", f"{worker}-kubelet")]
    bin_directory = programs.for_sandbox(shape.kubernetes)
    sandbox = Sandbox(
        directory=directory,
        runtime=Path(tempfile.mkdtemp(prefix="hub-sandbox-", dir="/tmp")),
        programs=bin_directory,
        shape=shape,
        ports=dict(zip(names, free_ports(len(names)), strict=True)),
        secrets={name: secrets.token_hex(16) for name in ("postgres", "admin", "worker", *shape.databases.values())},
    )
    sandbox.save()
    sandbox.log("supervisor").parent.mkdir()
    owner = [] if outlive_caller else [str(os.getpid())]
    try:
        _start_supervisor(sandbox, owner)
    except KeyboardInterrupt:
        down(directory)
        raise
    return sandbox


def _require_room_for_load(shape: Shape) -> None:
    if not shape.hub:
        raise SandboxError("--load needs the hub to queue its jobs; leave out --no-hub")
    if not shape.worker_names:
        raise SandboxError("--load needs a worker to run its jobs; give --workers 1 or more")
    if not shape.nodes:
        raise SandboxError("--load needs nodes to run its jobs; give --nodes 1 or more")


def _require_real_nodes(shape: Shape) -> None:
    if not shape.real_nodes:
        raise SandboxError("--manager-nodes are real nodes; add --real-nodes")
    if shape.load:
        raise SandboxError("--load has made-up images, which real nodes cannot run; leave out one of the two")
    if max(shape.nodes, shape.manager_nodes) > addresses.MAX_NODES:
        raise SandboxError(f"a cluster can have at most {addresses.MAX_NODES} real nodes")
    check_kernel(Tools.fetch(shape.kubernetes))


def _with_kueue_found(shape: Shape) -> Shape:
    """Makes its paths absolute, since the sandbox's processes run in another directory."""
    if not shape.kueue_workers:
        return shape
    if not shape.kueue or not shape.kueue_manifests:
        raise SandboxError("--kueue-workers needs --kueue BINARY and --kueue-manifests FILE, of one Kueue release")
    return replace(
        shape,
        kueue=kueue_binary(shape.kueue),
        manager_kueue=shape.manager_kueue and kueue_binary(shape.manager_kueue),
        kueue_manifests=str(Path(shape.kueue_manifests).resolve()),
    )


def kueue_binary(given: str) -> str:
    if not (binary := shutil.which(given)):
        raise SandboxError(f"{given} is not an executable file; --kueue takes Kueue's controller binary")
    return str(Path(binary).resolve())


def _clear(directory: Path) -> None:
    """`down` deletes the directory, so it must hold nothing but a sandbox."""
    if (directory / STATE_FILE).exists():
        if _supervisor(directory):
            raise SandboxError(f"a sandbox is already running in {directory}; stop it with `{hint('down', directory)}`")
        down(directory)
    try:
        directory.mkdir(parents=True, exist_ok=True)
        if any(directory.iterdir()):
            raise SandboxError(f"{directory} is not empty and holds no sandbox; choose another with --dir")
        directory.chmod(0o700)
    except OSError as error:
        raise SandboxError(f"cannot use {directory}: {error.strerror}") from None


def _start_supervisor(sandbox: Sandbox, owner: list[str]) -> None:
    """The launcher forks the supervisor, whose output ends once it has said "ready" or what went wrong."""
    command = [sys.executable, "-m", "hub.sandbox.supervisor", str(sandbox.directory), *owner]
    with sandbox.log("supervisor").open("wb") as log:
        said = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            start_new_session=True,
            text=True,
        ).stdout.strip()
    if said != "ready":
        _stop(sandbox.directory)
        raise SandboxError(f"the sandbox did not start: {said or f'see {log.name}'}")


def free_ports(count: int) -> list[int]:
    ports: list[int] = []
    for port in random.sample(_PORTS, len(_PORTS)):
        with socket.socket() as probe, socket.socket() as beside:
            try:
                probe.bind((LOOPBACK, port))
                beside.bind((LOOPBACK, port + 1))
            except OSError:
                continue
        ports.append(port)
        if len(ports) == count:
            return ports
    raise SandboxError("there are not enough free ports on loopback")


def find(directory: Path) -> Sandbox:
    directory = directory.resolve()
    if not (directory / STATE_FILE).exists() or not _supervisor(directory):
        raise SandboxError(f"no sandbox is running in {directory}; start one with `{hint('up', directory)}`")
    return Sandbox.load(directory)


def down(directory: Path) -> bool:
    """False if there was no sandbox."""
    directory = directory.resolve()
    if not (directory / STATE_FILE).exists():
        return False
    _stop(directory)
    shutil.rmtree(Sandbox.load(directory).runtime, ignore_errors=True)
    shutil.rmtree(directory, ignore_errors=True)
    return True


def _stop(directory: Path) -> None:
    if supervisor := _supervisor(directory):
        try:
            family = [supervisor, *supervisor.children(recursive=True)]
            supervisor.terminate()
        except psutil.NoSuchProcess:
            return
        for _ in range(60):
            family = [process for process in psutil.wait_procs(family, timeout=0.25)[1] if is_alive(process)]
        for straggler in family:
            straggler.kill()


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _supervisor(directory: Path) -> psutil.Process | None:
    """The recorded id may since have gone to another process, so its command line is checked."""
    try:
        process = psutil.Process(int((directory / "pid").read_text()))
        return process if {"hub.sandbox.supervisor", str(directory)} <= set(process.cmdline()) else None
    except (OSError, ValueError, psutil.Error):
        return None


def status(sandbox: Sandbox) -> Status:
    return Status(**_ask(sandbox, "status"))


def set_link(sandbox: Sandbox, worker: str, mode: LinkMode) -> None:
    if worker not in sandbox.workers:
        raise SandboxError(f"the sandbox has no worker {worker!r}; it has {', '.join(sandbox.workers)}")
    _ask(sandbox, "link", worker, mode)


def load_image(sandbox: Sandbox, archive: Path, clusters: Sequence[str] = ()) -> list[str]:
    """Into every real node of those clusters, or of all. Returns the names of the archive's images."""
    shape, known = sandbox.shape, sandbox.shape.clusters_with_real_nodes
    if not known:
        raise SandboxError("the sandbox has no real nodes; start one with --real-nodes")
    if unknown := [cluster for cluster in clusters if cluster not in known]:
        raise SandboxError(f"the sandbox has no real nodes in {unknown[0]!r}; it has some in {', '.join(known)}")
    names, tools = images.names_in(archive), Tools.fetch(shape.kubernetes)
    for cluster in clusters or known:
        for node in shape.real_node_names(cluster):
            images.load(sandbox, tools, node, archive)
    return names


def stop_process(sandbox: Sandbox, name: str) -> None:
    _ask(sandbox, "stop", name)


def start_process(sandbox: Sandbox, name: str) -> None:
    """Starts a stopped process again, and returns when it is ready."""
    _ask(sandbox, "start", name)


def _ask(sandbox: Sandbox, *request: str) -> Any:
    try:
        with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rw") as stream:
            connection.settimeout(_ANSWER_SECONDS)
            connection.connect(str(sandbox.control_socket))
            print(json.dumps(request), file=stream, flush=True)
            return json.loads(stream.readline())
    except (OSError, ValueError):
        raise SandboxError(f"the sandbox does not answer; see {sandbox.log('supervisor')}") from None
