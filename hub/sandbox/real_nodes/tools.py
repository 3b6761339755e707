"""The programs that real nodes need: from conda-forge, and from Debian those that conda-forge lacks."""

import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from hub.errors import SandboxError
from hub.sandbox import programs

_UTIL_LINUX = ("nsenter", "unshare", "setpriv", "mount")
_DEBIAN_PACKAGES = {
    "containerd": "containerd",
    "containerd-shim-runc-v2": "containerd",
    "ctr": "containerd",
    "runc": "runc",
    "nft": "nftables",
    "busybox": "busybox-static",
}


class KernelError(SandboxError):
    """The kernel lacks or forbids something that real nodes need."""


@dataclass(frozen=True)
class Tools:
    cni_plugins: Path
    environment: dict[str, str]
    """In which they find each other and their libraries."""

    @classmethod
    def fetch(cls, kubernetes: str) -> Self:
        """The first call must be made outside an event loop, since it runs one of its own."""
        if sys.platform != "linux":
            raise KernelError("real nodes need Linux")
        folders, libraries = [os.environ.get("PATH", os.defpath), "/usr/sbin", "/sbin"], []
        _require(dict.fromkeys(_UTIL_LINUX, "util-linux"), os.pathsep.join(folders))
        if shutil.which("apt-get"):
            packages = tuple(sorted(set(_DEBIAN_PACKAGES.values())))
            root = programs.cached(packages, "containerd, runc, nftables and busybox with apt", _unpack)
            folders[:0] = (str(root / folder) for folder in ("usr/bin", "usr/sbin", "bin", "sbin"))
            libraries = [
                str(folder) for pattern in ("usr/lib/*-linux-*", "lib/*-linux-*") for folder in root.glob(pattern)
            ]
        _require(_DEBIAN_PACKAGES, os.pathsep.join(folders))
        packages = (f"kubernetes-node {kubernetes}.*", "cni-plugins 1.*", "coredns 1.*")
        conda = programs.fetch(packages, "the kubelet, kube-proxy, CoreDNS and the CNI plugins (about 90 MB)")
        path = os.pathsep.join([str(conda), *folders])
        return cls(conda.parent / "lib/cni", {"PATH": path, "LD_LIBRARY_PATH": os.pathsep.join(libraries)})

    def find(self, name: str) -> Path:
        if not (found := shutil.which(name, path=self.environment["PATH"])):
            raise SandboxError(f"real nodes need the program {name}, which is not on the PATH")
        return Path(found)


def _require(packages: dict[str, str], path: str) -> None:
    if missing := [f"{name} (of {package})" for name, package in packages.items() if not shutil.which(name, path=path)]:
        raise SandboxError(f"real nodes need these programs on the PATH: {', '.join(missing)}")


def _unpack(packages: tuple[str, ...], root: Path) -> None:
    """With the dependencies that the host lacks. Nothing is installed, so it needs no root and starts no service."""
    with tempfile.TemporaryDirectory(dir=root.parent) as scratch:
        # apt downloads as a user of its own.
        Path(scratch).chmod(0o755)
        for folder in ("lists", "archives"):
            Path(scratch, folder, "partial").mkdir(parents=True)
        settings = [f"Dir::State::Lists={scratch}/lists", f"Dir::Cache={scratch}", "Debug::NoLocking=true"]
        apt = ["apt-get", "--quiet", "--yes", *(f"--option={setting}" for setting in settings)]
        _run(*apt, "update")
        _run(*apt, "install", "--download-only", "--reinstall", "--no-install-recommends", *packages)
        for package in Path(scratch, "archives").glob("*.deb"):
            _run("dpkg", "--extract", str(package), str(root))


def _run(*command: str) -> None:
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if result.returncode:
        raise SandboxError(f"cannot fetch the programs for real nodes: {command[0]} said: {result.stderr.strip()}")
