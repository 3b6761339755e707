"""`hub port-forward`: the local listeners, and the tunnel that their connections share."""

import asyncio
import errno
import os
import re
import socket
from collections.abc import Sequence
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import typer

from hub.cli.streams.target import Target
from hub.cli.terminal.output import note
from hub.errors import ClusterError, ConfigError
from hub.kube.client import Cluster
from hub.kube.streams.port_tunnel import PROTOCOL, PortTunnel

_LOOPBACKS = ("127.0.0.1", "::1")
_PAIR = re.compile(r"(?:(?P<local>[0-9]{0,5}):)?(?P<remote>[a-z0-9-]{1,15})")


class PortPair(NamedTuple):
    local: int | None
    """0 for any, and None for the same as in the pod."""
    remote: int | str

    @classmethod
    def of(cls, text: str) -> Self:
        if found := _PAIR.fullmatch(text):
            local = None if found["local"] is None else int(found["local"] or 0)
            remote = int(found["remote"]) if found["remote"].isdecimal() else found["remote"]
            if (local or 0) < 2**16 and (isinstance(remote, str) or 0 < remote < 2**16):
                return cls(local, remote)
        raise ConfigError(f"{text!r} is no port; write PORT, LOCAL:PORT or :PORT, with numbers from 1 to 65535")

    def numbers(self, named: dict[str, int]) -> tuple[int, int]:
        if (remote := self.remote if isinstance(self.remote, int) else named.get(self.remote)) is None:
            raise ConfigError(f"the pod has no port named {self.remote}; it names {', '.join(named) or 'none'}")
        return remote if self.local is None else self.local, remote


@dataclass(eq=False)
class _Shared:
    tunnel: PortTunnel
    stack: AsyncExitStack
    connections: int = 0


class Forwarder:
    def __init__(self, manager: Cluster, target: Target) -> None:
        self._manager = manager
        self._target = target
        self._current: _Shared | None = None
        self._open: set[_Shared] = set()
        self._opening = asyncio.Lock()

    async def run(self, hosts: Sequence[str], pairs: Sequence[PortPair]) -> None:
        """Until the hub refuses a new tunnel, as it does once the pod has ended."""
        ports = [pair.numbers(self._target.report["ports"]) for pair in pairs]
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._close_all)
            listeners = [(each, remote) for local, remote in ports for each in _listeners(hosts, local, stack)]
            await self._tunnel()
            async with asyncio.TaskGroup() as tasks:

                def accept(port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
                    tasks.create_task(self._forward(port, reader, writer))

                for listener, remote in listeners:
                    stack.callback((await asyncio.start_server(partial(accept, remote), sock=listener)).close)
                    host, port = listener.getsockname()[:2]
                    typer.echo(f"Forwarding from {f'[{host}]' if ':' in host else host}:{port} -> {remote}")
                await asyncio.Event().wait()

    async def _forward(self, port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer):
            try:
                shared = await self._tunnel()
            except ClusterError as error:
                if error.refused or error.status in (401, 409):
                    raise
                return note(f"a connection to port {port} failed: {error}")
            shared.connections += 1
            try:
                await shared.tunnel.forward(port, reader, writer)
            except ClusterError as error:
                note(f"a connection to port {port} failed: {error}")
                # What was sent for a failed connection stays unread on the node, and can block the whole tunnel.
                self._current = None if self._current is shared else self._current
            finally:
                shared.connections -= 1
        if shared is not self._current and not shared.connections:
            await self._close(shared)
        return None

    async def _tunnel(self) -> _Shared:
        """Opened again when it is needed, so that a restart of the hub costs only the connections of that moment."""
        async with self._opening:
            if (former := self._current) and former.tunnel.has_ended:
                self._current = None
                await self._close(former)
            if self._current is None:
                stack = AsyncExitStack()
                tunnel = PortTunnel(await stack.enter_async_context(self._target.stream(self._manager, PROTOCOL)))
                stack.callback(asyncio.create_task(tunnel.run()).cancel)
                self._current = _Shared(tunnel, stack)
                self._open.add(self._current)
            return self._current

    async def _close(self, shared: _Shared) -> None:
        self._open.discard(shared)
        await shared.stack.aclose()

    async def _close_all(self) -> None:
        for shared in list(self._open):
            await self._close(shared)


def _listeners(hosts: Sequence[str], port: int, stack: AsyncExitStack) -> list[socket.socket]:
    """All have the same port. As in kubectl, localhost means both loopbacks, of which IPv6's may be missing."""
    made: list[socket.socket] = []
    for host in dict.fromkeys(each for said in hosts for each in (_LOOPBACKS if said == "localhost" else [said])):
        if not host:  # It would mean every address.
            raise ConfigError("--address has an empty host")
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            made.append(stack.enter_context(socket.create_server((host, port), family=family)))
        except OSError as error:
            if host not in hosts and made and error.errno in (errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL):
                continue
            why = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise ConfigError(f"cannot listen on {host} port {port}: {why}") from None
        port = made[-1].getsockname()[1]
    return made
