"""The one pod that a command works on. The hub chooses it once, and every stream then asks for that very pod."""

import asyncio
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Self, TypeVar

import typer

from hub.api.aggregated.streams import Action
from hub.cli.jobs.parents import pod_of_parent
from hub.cli.reader import Reader, explained
from hub.cli.remote import with_manager
from hub.cli.terminal.output import Report, note
from hub.kube.client import Cluster
from hub.kube.streams import websocket
from hub.kube.streams.websocket import WebSocket

T = TypeVar("T")


@dataclass(frozen=True)
class Target:
    reader: Reader
    job: str
    action: Action
    report: Report

    @classmethod
    def find(
        cls, reader: Reader, job: str, action: Action, pod: str | None, container: str | None, attempt: int | None
    ) -> Self:
        job = pod_of_parent(reader, job, pod) or job
        report = reader.on_job(job, "target", action=action, pod=pod, container=container, attempt=attempt)
        return cls(reader, job, action, report)

    def announce(self) -> None:
        if self.report["isOneOfSeveral"]:
            note(f"chose {'/'.join(filter(None, (self.report['pod'], self.report['container'])))}")

    def use(self, work: Callable[[Cluster], Awaitable[T]]) -> T:
        """A signal cancels the work, so that it can give the terminal back and remove what is half copied."""

        async def until_stopped(manager: Cluster) -> T:
            task, received = asyncio.ensure_future(work(manager)), []

            def stop(signum: int) -> None:
                received.append(signum)
                task.cancel()

            for signum in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                if signal.getsignal(signum) is not signal.SIG_IGN:  # As under nohup.
                    asyncio.get_running_loop().add_signal_handler(signum, stop, signum)
            await asyncio.wait([task])
            if received and task.cancelled():
                raise typer.Exit(128 + received[0])
            return task.result()

        return with_manager(self.reader.kubeconfig, self.reader.context, until_stopped)

    @asynccontextmanager
    async def stream(
        self, manager: Cluster, protocol: str, query: Sequence[tuple[str, str]] = ()
    ) -> AsyncIterator[WebSocket]:
        pinned = {name: self.report[name] for name in ("id", "attempt", "pod", "container")}
        path, own = self.reader.job_request(self.job, self.action, **pinned)
        async with AsyncExitStack() as stack:
            with explained():
                opening = websocket.opened(manager, path, [*own.items(), *query], protocol)
                socket = await stack.enter_async_context(opening)
            yield socket
