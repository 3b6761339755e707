"""Fetching the sandbox's programs from conda-forge into a cache, once."""

import asyncio
import fcntl
import hashlib
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from hub.errors import SandboxError


def for_sandbox(kubernetes: str) -> Path:
    packages = (
        f"kubernetes-server {kubernetes}.*",
        f"kubernetes-client {kubernetes}.*",
        "etcd 3.4.*",
        "postgresql 17.*",
    )
    return fetch(packages, f"Kubernetes {kubernetes}, etcd and Postgres (about 200 MB)")


def cache_directory() -> Path:
    if chosen := os.environ.get("HUB_CACHE_DIR"):
        return Path(chosen).resolve()
    if os.geteuid() == 0:
        # Postgres refuses to run as root, and no other user can read programs under root's home.
        return Path("/var/cache/federation-hub")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "federation-hub")


def fetch(packages: tuple[str, ...], what: str) -> Path:
    """The directory that holds the programs."""
    return cached(packages, f"{what} from conda-forge", lambda *arguments: asyncio.run(_install(*arguments))) / "bin"


def cached(packages: tuple[str, ...], what: str, install: Callable[[tuple[str, ...], Path], None]) -> Path:
    """The directory into which `install` has put the packages, now or earlier."""
    cache = cache_directory()
    prefix = cache / f"programs-{hashlib.sha256(repr(packages).encode()).hexdigest()[:8]}"
    complete = prefix / ".complete"
    umask = os.umask(0o022)
    try:
        # Without the lock, which someone else's long download may hold.
        if complete.exists():
            return prefix
        cache.mkdir(parents=True, exist_ok=True)
        with (cache / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                shutil.rmtree(prefix, ignore_errors=True)
                print(f"Fetching {what}, once", file=sys.stderr)
                install(packages, prefix)
                complete.touch()
    except OSError as error:
        raise SandboxError(f"cannot write to {cache}: {error.strerror}; set HUB_CACHE_DIR") from None
    finally:
        os.umask(umask)
    return prefix


async def _install(packages: tuple[str, ...], prefix: Path) -> None:
    import rattler

    cache = prefix.parent
    try:
        records = await rattler.solve(
            ["conda-forge"],
            packages,
            gateway=rattler.Gateway(cache_dir=cache / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=cache / "packages", show_progress=True)
    except Exception as error:
        raise SandboxError(f"cannot fetch the sandbox's programs from conda-forge: {error}") from None
