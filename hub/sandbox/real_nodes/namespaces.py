"""One cluster's user, network, mount, PID, UTS and IPC namespaces, ready for its nodes."""

import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from hub.errors import SandboxError
from hub.sandbox import programs
from hub.sandbox.real_nodes import addresses, ids, init
from hub.sandbox.real_nodes.tools import KernelError, Tools

_OWN_FOLDERS = ("/run", "/var/lib", "/var/log")
"""Kubernetes has fixed paths in these. Inside they are empty and in memory, so nothing is left to delete."""
_KUBELET_FOLDER = "/var/lib/kubelet"
"""A kubelet makes its socket for device plugins there, whatever its root directory is."""
_INTERFACE = "nodes"


class Namespaces:
    def __init__(self, process: int, channel: socket.socket, tools: Tools) -> None:
        self._process = process
        self._channel = channel
        self._tools = tools

    def command(self, *words: str | Path) -> list[str | Path]:
        """Runs as the root inside. nsenter forks, and setpriv makes its child end with it."""
        spaces = ("--user", "--net", "--mount", "--pid", "--uts", "--ipc")
        enter = (self._tools.find("nsenter"), f"--target={self._process}", *spaces)
        return [*enter, "setpriv", "--pdeathsig=KILL", *words]

    def kubelet_command(self, *flags: str) -> list[str | Path]:
        """With a /var/lib/kubelet of its own. What it mounts elsewhere is still shared with containerd."""
        script = f'mount --make-private {_KUBELET_FOLDER} && mount -t tmpfs tmpfs {_KUBELET_FOLDER} && exec "$@"'
        return self.command("unshare", "--mount", "--propagation=unchanged", "sh", "-c", script, "-", "kubelet", *flags)

    def new_socket(self) -> socket.socket:
        """A TCP socket in their network."""
        self._channel.send(b"?")
        descriptors = socket.recv_fds(self._channel, len(init.DONE), 1)[1]
        if not descriptors:
            raise ConnectionResetError("the namespaces are gone")
        made = socket.socket(fileno=descriptors[0])
        made.set_inheritable(False)
        made.setblocking(False)
        return made

    def require(self, feature: str, *commands: tuple[str | Path, ...]) -> None:
        for words in commands:
            result = subprocess.run(self.command(*words), env=self._tools.environment, capture_output=True, text=True)
            said = " ".join(result.stderr.split())
            if result.returncode in (126, 127):
                raise SandboxError(f"cannot run {words[0]}: {said}; HUB_CACHE_DIR must be readable by every user")
            if result.returncode:
                raise KernelError(f"real nodes need {feature} in a user namespace, which this kernel refuses: {said}")


@contextmanager
def new_namespaces(tools: Tools) -> Iterator[Namespaces]:
    """At the end nothing is left of what was started or mounted in them."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        holder = subprocess.Popen(
            [sys.executable, "-m", init.__name__], stdin=theirs.fileno(), stdout=subprocess.DEVNULL
        )
    with holder, ours:
        _await_step(ours)
        try:
            ids.map_ids(holder.pid)
        except OSError as error:
            raise KernelError(f"real nodes need a range of ids, which this kernel refuses: {error.strerror}") from None
        ours.send(init.DONE[:1])
        _await_step(ours)
        namespaces = Namespaces(psutil.Process(holder.pid).children()[0].pid, ours, tools)
        _prepare_mounts(namespaces)
        _prepare_network(namespaces)
        yield namespaces


def check_kernel(tools: Tools) -> None:
    """Tries what the nodes will do, since they would fail late and in their logs."""
    layers = {name: f"/run/{name}" for name in ("lowerdir", "upperdir", "workdir")}
    options = ",".join(f"{name}={folder}" for name, folder in layers.items())
    rules = (
        "add table ip probe; add chain ip probe out { type nat hook output priority 0; }; "
        "add rule ip probe out ct state new fib daddr type local dnat to numgen random mod 1 map { 0 : 127.0.0.1 }"
    )
    with new_namespaces(tools) as inside:
        overlay = ("mount", "-t", "overlay", "-o", options, "overlay", layers["lowerdir"])
        inside.require("overlayfs", ("mkdir", *layers.values()), overlay)
        inside.require("sysfs", ("mount", "-t", "sysfs", "-o", "ro", "sysfs", "/sys"))
        inside.require("veth interfaces", ("busybox", "ip", "link", "add", "probe", "type", "veth"))
        inside.require("nftables with NAT", ("nft", rules))


def _await_step(channel: socket.socket) -> None:
    if (answer := channel.recv(1024)) != init.DONE:
        lacking = answer.decode() or "the rights of root in a user namespace"
        raise KernelError(f"real nodes need what this kernel refuses: {lacking}")


def _prepare_mounts(inside: Namespaces) -> None:
    inside.require("mounts", ("mount", "--make-rprivate", "/"))
    inside.require("procfs", ("mount", "-t", "proc", "proc", "/proc"))
    # An ordinary user may own some of the host's cgroups.
    cgroups = [each.mountpoint for each in psutil.disk_partitions(all=True) if each.fstype in ("cgroup", "cgroup2")]
    inside.require("read-only cgroups", *(("mount", "-o", "remount,bind,ro", folder) for folder in cgroups))
    for folder in _OWN_FOLDERS:
        _cover(inside, folder)
    inside.require("tmpfs", ("mount", "-t", "tmpfs", "-o", "X-mount.mkdir", "tmpfs", _KUBELET_FOLDER))
    inside.require("shared mounts", ("mount", "--make-rshared", "/"))


def _cover(inside: Namespaces, folder: str) -> None:
    """The programs stay in sight: a service account's home, and so its cache, is often under /var/lib."""
    cover, cache = ("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", folder), programs.cache_directory()
    if cache.is_relative_to(folder):
        bind = ("mount", "--rbind", "-o", "X-mount.mkdir")
        inside.require("tmpfs", (*bind, cache, "/run/programs"), cover, (*bind, "/run/programs", cache))
    else:
        inside.require("tmpfs", cover)


def _prepare_network(inside: Namespaces) -> None:
    """There is no default route, so a call to anywhere else fails at once."""
    ip = ("busybox", "ip")
    own = (addresses.GATEWAY, addresses.DNS, *addresses.NODES)
    inside.require(
        "a bridge interface",
        (*ip, "link", "set", "lo", "up"),
        (*ip, "link", "add", _INTERFACE, "type", "bridge"),
        (*ip, "link", "set", _INTERFACE, "up"),
        *((*ip, "address", "add", f"{address}/32", "dev", _INTERFACE) for address in own),
        (*ip, "route", "add", addresses.SERVICES, "dev", _INTERFACE),
    )
