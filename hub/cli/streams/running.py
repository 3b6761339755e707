"""Running one command in the target, with this process's input, output and terminal, or with others."""

import asyncio
import os
import select
import signal
import termios
import threading
import tty
from collections.abc import AsyncIterator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from functools import partial
from urllib.parse import urlencode

from hub.cli.streams.target import Target
from hub.errors import ConfigError
from hub.kube.client import Cluster
from hub.kube.streams.remote_command import PROTOCOL, RemoteCommand

STDIN, STDOUT, STDERR = 0, 1, 2
CHUNK = 2**15
# The command is part of the URL, and the hub and many proxies take none above 8 KiB.
_LONGEST_COMMAND = 7000


def require_short(command: Sequence[str]) -> None:
    try:
        size = len(urlencode([("command", word) for word in command]))
    except UnicodeError:
        raise ConfigError("the command is not valid UTF-8") from None
    if size > _LONGEST_COMMAND:
        raise ConfigError(
            f"the command takes {size} bytes in a URL, and the limit is {_LONGEST_COMMAND}; "
            "pass a script as input, as in `hub exec -i JOB -- sh < script`"
        )


@asynccontextmanager
async def started(
    manager: Cluster, target: Target, command: Sequence[str], *, stdin: bool = False, terminal: bool = False
) -> AsyncIterator[RemoteCommand]:
    require_short(command)
    flags = {"stdin": stdin, "stdout": True, "stderr": not terminal, "tty": terminal}
    query = [*(("command", word) for word in command), *((flag, "true") for flag in flags if flags[flag])]
    async with target.stream(manager, PROTOCOL, query) as socket:
        yield RemoteCommand(socket)


async def on_own_streams(manager: Cluster, target: Target, command: Sequence[str], stdin: bool, terminal: bool) -> int:
    async with started(manager, target, command, stdin=stdin, terminal=terminal) as remote:
        with ExitStack() as stack:
            if terminal:
                stack.enter_context(_raw_terminal())
                await _send_size(remote)
                stack.callback(asyncio.create_task(_follow_size(remote)).cancel)
            if stdin:
                stack.callback(asyncio.create_task(_pass_input_on(remote)).cancel)
            return await remote.run(partial(write_all, STDOUT), partial(write_all, STDERR))


def write_all(descriptor: int, data: bytes) -> None:
    """It blocks, so a slow reader slows the pod down, and nothing piles up here."""
    while data:
        try:
            data = data[os.write(descriptor, data) :]
        except BlockingIOError:  # Another program has left the descriptor non-blocking.
            select.select([], [descriptor], [])


async def _pass_input_on(remote: RemoteCommand) -> None:
    """The event loop cannot wait for a file. A thread can, and as a daemon it does not keep the process from ending."""
    loop, chunks = asyncio.get_running_loop(), asyncio.Queue[bytes](1)

    def read() -> None:
        with suppress(RuntimeError, CancelledError):  # The loop has ended.
            while True:
                chunk = _next_input()
                asyncio.run_coroutine_threadsafe(chunks.put(chunk), loop).result()
                if not chunk:
                    return

    threading.Thread(target=read, daemon=True).start()
    while chunk := await chunks.get():
        await remote.write(chunk)
    await remote.end_input()


def _next_input() -> bytes:
    try:
        select.select([STDIN], [], [])
        return os.read(STDIN, CHUNK)
    except OSError:  # As from a terminal that has been closed.
        return b""


@contextmanager
def _raw_terminal() -> Iterator[None]:
    before = termios.tcgetattr(STDIN)
    tty.setraw(STDIN, termios.TCSANOW)  # The default would throw away what was typed ahead.
    try:
        yield
    finally:
        with suppress(termios.error):
            termios.tcsetattr(STDIN, termios.TCSADRAIN, before)


async def _send_size(remote: RemoteCommand) -> None:
    with suppress(OSError):
        await remote.resize(*os.get_terminal_size(STDIN))


async def _follow_size(remote: RemoteCommand) -> None:
    changed = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGWINCH, changed.set)
    while await changed.wait():
        changed.clear()
        await _send_size(remote)
