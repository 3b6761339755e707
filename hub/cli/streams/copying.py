"""`hub cp`: tar runs in the container, and a thread here is the other end of its archive."""

import asyncio
import os
import posixpath
import re
import tarfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Self

from hub.api.text import LONGEST_MESSAGE, one_line
from hub.cli.streams import archives
from hub.cli.streams.running import CHUNK, started, write_all
from hub.cli.streams.target import Target
from hub.cli.terminal.output import note
from hub.errors import ClusterError, ConfigError
from hub.kube.client import Cluster
from hub.kube.streams.remote_command import RemoteCommand, Sink

_IN_A_JOB = re.compile(r"((?:[A-Za-z][-A-Za-z0-9.]*/)?[a-z0-9][-a-z0-9.]*):(.*)", re.DOTALL)
_STALL_SECONDS = 10


@dataclass(frozen=True)
class Copy:
    job: str
    remote: str
    local: str
    is_upload: bool

    @classmethod
    def of(cls, source: str, destination: str) -> Self:
        from_job, to_job = _IN_A_JOB.fullmatch(source), _IN_A_JOB.fullmatch(destination)
        if not (in_job := from_job or to_job) or (from_job and to_job):
            raise ConfigError("give one side as JOB:PATH, and the other as a path; write ./a:b for a path with a colon")
        copy = cls(in_job[1], in_job[2], source if to_job else destination, bool(to_job))
        if not copy.local or not (copy.remote or to_job):
            raise ConfigError("a path is empty; write . for the working directory")
        if to_job and not os.path.exists(source):  # noqa: PTH110, as Path.exists raises some errors.
            raise ConfigError(f"there is no file or directory {source}")
        return copy

    async def carry_out(self, manager: Cluster, target: Target) -> None:
        await (self._upload if self.is_upload else self._download)(manager, target)

    async def _download(self, manager: Cluster, target: Target) -> None:
        directory, name = _split(self.remote)
        destination = Path(self.local)
        if os.path.isdir(self.local):  # noqa: ASYNC240, PTH112
            destination /= name
        elif self.local.endswith("/"):
            raise ConfigError(f"there is no directory {self.local}")
        async with started(manager, target, ["tar", "cf", "-", "-C", directory, f"./{name}"]) as remote:
            left_out = await _unpacked(remote, name, destination)
        if left_out and posixpath.normpath(left_out[0]) == name:
            raise ClusterError(f"{self.remote} is a link or a special file; name what it points to, or add /. to it")
        for each in left_out:
            note(f"left out {each}, which is a link or a special file")

    async def _upload(self, manager: Cluster, target: Target) -> None:
        wanted = _as_operand(self.remote or ".")
        if wanted.endswith("/") or await _is_directory(manager, target, wanted):
            directory, name = wanted, _split(self.local)[1]
        else:
            directory, name = _split(wanted)
        async with started(manager, target, ["tar", "xmf", "-", "-C", directory], stdin=True) as remote:
            await _packed(remote, partial(archives.pack, Path(self.local), name))


def _as_operand(path: str) -> str:
    return f"./{path}" if path.startswith("-") else path


def _split(path: str) -> tuple[str, str]:
    """The directory and the name. A path such as `/` or `data/.` has none of its own, and stands for what is in it."""
    directory, name = posixpath.split(path.rstrip("/"))
    return (_as_operand(path), ".") if name in ("", ".", "..") else (_as_operand(directory or "."), name)


async def _is_directory(manager: Cluster, target: Target, path: str) -> bool:
    async with started(manager, target, ["test", "-d", path]) as remote:
        with suppress(ClusterError):  # The image may have tar and nothing else.
            return await remote.run(len, len) == 0
    return False


class _Tar:
    """The one in the pod."""

    def __init__(self, remote: RemoteCommand) -> None:
        self._remote = remote
        self._said = bytearray()
        self._limit = asyncio.timeout(None)
        self._is_sending = False

    async def run(self, output: Sink) -> None:
        try:
            async with self._limit:
                status = await self._remote.run(output, self._complains)
        except TimeoutError:
            raise ClusterError(f"tar in the pod takes no more: {self._complaint}") from None
        if status:
            raise ClusterError(f"tar in the pod ended with status {status}: {self._complaint}")

    async def feed(self, archive: asyncio.StreamReader) -> None:
        self._is_sending = True
        while chunk := await archive.read(CHUNK):
            await self._remote.write(chunk)
            self._expect_progress()
        await self._remote.end_input()

    @property
    def _complaint(self) -> str:
        return one_line(self._said.decode(errors="replace"))

    def _complains(self, chunk: bytes) -> None:
        self._said += chunk[: LONGEST_MESSAGE - len(self._said)]
        self._expect_progress()

    def _expect_progress(self) -> None:
        """containerd may never report the end of a command that has left some of its input unread."""
        if self._is_sending and self._said and not self._limit.expired():
            self._limit.reschedule(asyncio.get_running_loop().time() + _STALL_SECONDS)


async def _unpacked(remote: RemoteCommand, name: str, destination: Path) -> list[str]:
    reading, writing = os.pipe()

    def unpack() -> list[str] | Exception:
        with os.fdopen(reading, "rb") as source:
            try:
                left_out = list(archives.unpack(source, name, destination))
            except (tarfile.TarError, ValueError, OverflowError) as error:
                return ClusterError(f"what the pod sent is not a whole tar archive: {error}")
            except OSError as error:
                return ConfigError(f"cannot write {error.filename or destination}: {error.strerror}")
            except ClusterError as error:
                return error
            while source.read(CHUNK):  # The archive's padding.
                pass
            return left_out

    unpacking = asyncio.get_running_loop().run_in_executor(None, unpack)
    try:
        with suppress(BrokenPipeError):  # The thread has given up, and says why.
            await _Tar(remote).run(partial(write_all, writing))
    finally:
        os.close(writing)
        outcome = await unpacking
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


async def _packed(remote: RemoteCommand, pack: Callable[[IO[bytes]], None]) -> None:
    reading, writing = os.pipe()
    loop, archive, tar = asyncio.get_running_loop(), asyncio.StreamReader(), _Tar(remote)

    def write() -> None:
        with suppress(BrokenPipeError), os.fdopen(writing, "wb") as into:
            pack(into)

    pipe, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(archive), os.fdopen(reading, "rb"))
    packing, sending = loop.run_in_executor(None, write), asyncio.create_task(tar.feed(archive))
    try:
        await tar.run(len)
    finally:
        sending.cancel()
        pipe.close()
        try:
            await packing
        except OSError as error:  # Whatever tar makes of an archive that breaks off, this is the cause.
            raise ConfigError(f"cannot read {error.filename or 'the source'}: {error.strerror or error}") from None
