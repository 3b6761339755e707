"""The tar archives of `hub cp`. One from a pod is a stranger's: nothing in it may land outside the destination."""

import os
import shutil
import tarfile
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import IO

from hub.api.text import one_line
from hub.errors import ClusterError

_KEPT_MODE = 0o777


def pack(source: Path, name: str, into: IO[bytes]) -> None:
    with tarfile.open(fileobj=into, mode="w|") as archive:
        archive.add(source.resolve(), name, filter=_without_owner)


def _without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    """A tar that runs as root would give the files to whoever has the user's number in the container."""
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def unpack(source: IO[bytes], name: str, destination: Path) -> Iterator[str]:
    """What the archive has as `name` becomes `destination`. Yields the names of what is left out.

    Links are not made, since a later member could be written through one, and so could the user afterwards.
    """
    root, written = destination.resolve(), dict[PurePosixPath, Path]()
    with tarfile.open(fileobj=source, mode="r|") as archive:
        for member in archive:
            path = _place(member.name, name, root)
            if member.isdir():
                path.mkdir(exist_ok=True)
                continue
            if member.isreg() and (content := archive.extractfile(member)):
                _write(path, content, member.mode)
            elif member.islnk() and (original := written.get(PurePosixPath(member.linkname))):
                with original.open("rb") as same:
                    _write(path, same, member.mode)
            else:
                yield member.name
                continue
            written[PurePosixPath(member.name)] = path


def _place(member: str, name: str, root: Path) -> Path:
    said = PurePosixPath(member)
    if said.is_relative_to(name) and not said.is_absolute() and ".." not in said.parts and "\0" not in member:
        path = root / said.relative_to(name)
        # A link that was in the destination already may lead out of it.
        if path.resolve().is_relative_to(root):
            return path
    raise ClusterError(f'the pod sent "{one_line(member)}", which would land outside {root}; the copy was stopped')


def _write(path: Path, content: IO[bytes], mode: int) -> None:
    """A file that breaks off does not replace the one that is there."""
    partial = path.with_name(f".hub-cp-{uuid.uuid4().hex}")
    try:
        with os.fdopen(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode & _KEPT_MODE | 0o600), "wb") as file:
            shutil.copyfileobj(content, file)
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        with suppress(OSError):
            partial.unlink()
