"""Images without a registry: making busybox's, and loading an archive into a node."""

import hashlib
import io
import json
import platform
import subprocess
import tarfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from hub.errors import SandboxError
from hub.sandbox.layout import Sandbox
from hub.sandbox.real_nodes.tools import Tools

PAUSE = "localhost/pause:sandbox"


class Manifest(NamedTuple):
    media_type: str
    digest: str
    content: bytes


def write_builtin(tools: Tools, archive: Path) -> None:
    """`busybox`, and the same again as the image that holds a pod's namespaces."""
    write(tools, archive, {"busybox:latest": ["sh"], PAUSE: ["sleep", "inf"]})


def write(tools: Tools, archive: Path, commands: Mapping[str, list[str]], layers: Sequence[Path] = ()) -> None:
    """An image for each name in `commands`, with that command. It has busybox, and on top the tar files `layers`."""
    busybox = _busybox_layer(tools.find("busybox"))
    digests = [hashlib.sha256(busybox).hexdigest(), *map(_digest, layers)]
    files, manifest = {digests[0]: busybox}, []
    for number, (name, command) in enumerate(commands.items()):
        config = {
            "os": "linux",
            "architecture": {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine()),
            "config": {"Env": ["PATH=/usr/local/bin:/bin"], "Cmd": command},
            "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}" for digest in digests]},
        }
        files[f"{number}.json"] = json.dumps(config).encode()
        manifest.append({"Config": f"{number}.json", "RepoTags": [name], "Layers": digests})
    with tarfile.open(archive, "w") as tar:
        add_files(tar, files | {"manifest.json": json.dumps(manifest).encode()})
        for layer, digest in zip(layers, digests[1:], strict=True):
            tar.add(layer, digest)


def _digest(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def _busybox_layer(busybox: Path) -> bytes:
    if b"/ld-linux" in busybox.read_bytes()[:4096]:
        raise SandboxError(f"real nodes need a statically linked busybox, which {busybox} is not")
    applets = subprocess.run([busybox, "--list"], capture_output=True, text=True, check=True).stdout.split()
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w") as tar:
        for name, mode in (("bin", 0o755), ("etc", 0o755), ("root", 0o700), ("tmp", 0o1777)):
            folder = tarfile.TarInfo(name)
            folder.type, folder.mode = tarfile.DIRTYPE, mode
            tar.addfile(folder)
        add_files(tar, {"bin/busybox": busybox.read_bytes()}, 0o755)
        add_files(tar, {"etc/passwd": b"root:x:0:0::/root:/bin/sh\n", "etc/group": b"root:x:0:\n"})
        for applet in sorted(set(applets) - {"busybox"}):
            link = tarfile.TarInfo(f"bin/{applet}")
            link.type, link.linkname = tarfile.SYMTYPE, "busybox"
            tar.addfile(link)
    return layer.getvalue()


def add_files(tar: tarfile.TarFile, files: Mapping[str, bytes], mode: int = 0o644) -> None:
    for name, content in files.items():
        entry = tarfile.TarInfo(name)
        entry.size, entry.mode = len(content), mode
        tar.addfile(entry, io.BytesIO(content))


class _Image(msgspec.Struct, rename={"tags": "RepoTags"}):
    tags: list[str] | None = None


def names_in(archive: Path) -> list[str]:
    try:
        with tarfile.open(archive, "r:") as tar:
            manifest = (tar.extractfile("manifest.json") or io.BytesIO()).read()
        names = [name for image in msgspec.json.decode(manifest, type=list[_Image]) for name in image.tags or ()]
    except OSError as error:
        raise SandboxError(f"cannot read {archive}: {error.strerror}") from None
    except (tarfile.TarError, KeyError, msgspec.DecodeError):
        raise SandboxError(f"{archive} is not an uncompressed image archive, as `docker save` writes one") from None
    if not names:
        raise SandboxError(f"the image in {archive} has no name, so no pod could ask for it; save it by NAME:TAG")
    return names


def load(sandbox: Sandbox, tools: Tools, node: str, archive: Path) -> None:
    _ctr(sandbox, tools, node, "images", "import", str(archive.resolve()))


def manifest_of(sandbox: Sandbox, tools: Tools, node: str, name: str) -> Manifest | None:
    for row in _ctr(sandbox, tools, node, "images", "list").decode().splitlines():
        listed, media_type, digest, *_ = row.split()
        if listed == name:
            return Manifest(media_type, digest, _ctr(sandbox, tools, node, "content", "get", digest))
    return None


def _ctr(sandbox: Sandbox, tools: Tools, node: str, *words: str) -> bytes:
    flags = [f"--address={sandbox.containerd_socket(node)}", "--namespace=k8s.io"]
    result = subprocess.run([tools.find("ctr"), *flags, *words], capture_output=True)
    if result.returncode:
        raise SandboxError(f"`ctr {' '.join(words)}` failed on {node}: {result.stderr.decode().strip()}")
    return result.stdout
