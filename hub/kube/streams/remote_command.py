"""A command in a container. Each message begins with the number of its channel."""

from collections.abc import Callable
from enum import IntEnum

import orjson

from hub.api.model import Json
from hub.api.text import one_line
from hub.errors import ClusterError
from hub.kube.http.answers import object_in
from hub.kube.streams.websocket import WebSocket

PROTOCOL = "v5.channel.k8s.io"
"""The first version that can say that the input has ended."""
_LARGEST_STATUS = 2**16

Sink = Callable[[bytes], object]


class _Channel(IntEnum):
    STDIN = 0
    STDOUT = 1
    STDERR = 2
    STATUS = 3
    RESIZE = 4
    CLOSE = 255


class RemoteCommand:
    def __init__(self, socket: WebSocket) -> None:
        self._socket = socket

    async def write(self, data: bytes) -> None:
        await self._socket.send(bytes([_Channel.STDIN]) + data)

    async def end_input(self) -> None:
        await self._socket.send(bytes([_Channel.CLOSE, _Channel.STDIN]))

    async def resize(self, columns: int, lines: int) -> None:
        await self._socket.send(bytes([_Channel.RESIZE]) + orjson.dumps({"Width": columns, "Height": lines}))

    async def run(self, stdout: Sink, stderr: Sink) -> int:
        """Its exit status. Without one it raises, or output that was cut off would be taken for complete."""
        status = b""
        async for message in self._socket.messages():
            if not (data := message[1:]):
                continue
            if message[0] == _Channel.STDOUT:
                stdout(data)
            elif message[0] == _Channel.STDERR:
                stderr(data)
            elif message[0] == _Channel.STATUS:
                status = (status + data)[:_LARGEST_STATUS]
        if not status:
            raise ClusterError("the connection to the pod broke off before the command had ended; it may still run")
        return exit_status(object_in(status))


def exit_status(status: Json) -> int:
    if status.get("status") == "Success":
        return 0
    try:
        (code,) = (int(each["message"]) for each in status["details"]["causes"] if each["reason"] == "ExitCode")
    except (LookupError, TypeError, ValueError):
        raise ClusterError(f"the command could not be run: {one_line(status.get('message'))}") from None
    return code if 0 < code < 256 else 255
