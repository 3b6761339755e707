"""Reading a container's log, and keeping only its end."""

import asyncio
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing

from hub.api.resources import PODS, Key
from hub.errors import ClusterError
from hub.kube.client import Cluster

_TAIL_LINES = 2000
_LARGEST_READ = 32 * 2**20


async def open_log(
    cluster: Cluster, pod: Key, container: str, options: Mapping[str, str]
) -> AsyncGenerator[bytes, None]:
    return await cluster.stream(PODS.path(*pod, "log"), {**options, "container": container})


class Tail:
    """The last bytes of a log. The API's own limit on bytes would keep the first."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.begun = asyncio.Event()
        """Set once the log is open, or cannot be opened."""
        self.is_finished = False
        self._lines_asked = max(_TAIL_LINES, size // 32)
        self._last = b""
        self._bytes = self._lines = 0

    @property
    def content(self) -> bytes:
        """It begins with a whole line."""
        return self._last.partition(b"\n")[2] if self._bytes > self.size and b"\n" in self._last[:-1] else self._last

    @property
    def remark(self) -> str:
        lines = self._lines + (self._last[-1:] not in (b"", b"\n"))
        return "" if self._bytes <= self.size and lines < self._lines_asked else "Only the end of the log was kept"

    async def read(self, cluster: Cluster, pod: Key, container: str, *flags: str) -> None:
        options = {"tailLines": str(self._lines_asked), **dict.fromkeys(flags, "true")}
        try:
            opened = await open_log(cluster, pod, container, options)
        finally:
            self.begun.set()
        async with aclosing(opened) as chunks:
            async for chunk in chunks:
                self._last = (self._last + chunk)[-self.size :]
                self._bytes, self._lines = self._bytes + len(chunk), self._lines + chunk.count(b"\n")
                if self._bytes > _LARGEST_READ:
                    raise ClusterError(f"its last lines are longer than {_LARGEST_READ // 2**20} MiB")
        self.is_finished = True
