"""Follows the containers of a pod that is being deleted to their end, and stores their last lines and exit codes.

A kubelet throws a deleted pod's logs away as soon as it has ended, so they must be open before that. When the hub
stops a job, they are opened before the deletion. When the job's own controller deletes a pod, as for a deadline or
after the last retry, they are opened as soon as the watch shows it.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NoReturn

from hub.api.resources import POD_LOGS
from hub.config import KeptLogs
from hub.controllers.workers.session import WorkerSession
from hub.errors import ClusterError
from hub.kube.jobs.logs import Tail
from hub.lifecycle.objects.attempt_pods import AttemptPod
from hub.lifecycle.objects.containers import MOST_LOGS, Container
from hub.store.rollups.containers import Kept

# Each takes a connection to the worker for as long as the pod's grace period.
_MOST_STREAMS = 128
_SECONDS_PAST_GRACE = 60
_SECONDS_AFTER_END = 10


@dataclass(eq=False)
class _Follow:
    pod: AttemptPod
    """As last seen."""
    names: list[str]
    """The containers whose logs are read."""
    size: int
    opened: asyncio.Event = field(default_factory=asyncio.Event)
    ended: asyncio.Event = field(default_factory=asyncio.Event)


class LogFollower:
    def __init__(
        self, session: WorkerSession, config: KeptLogs, store: Callable[[str, list[Kept]], Awaitable[None]]
    ) -> None:
        self._session = session
        self._config = config
        self._store = store
        self._follows: dict[str, _Follow] = {}
        """By the pod's UID."""
        self._streams: dict[str, int] = {}
        """By attempt."""
        self._new: asyncio.Queue[_Follow] = asyncio.Queue()

    def follow(self, pod: AttemptPod, among: int) -> asyncio.Event:
        """`among` pods share the attempt's room. The event is set once the logs are open."""
        if (known := self._follows.get(pod.meta.uid)) is None:
            with_log = sorted((c for c in pod.containers if c.has_log), key=lambda c: (not c.is_troubled, c.is_init))
            size = self._config.max_bytes // min(MOST_LOGS, max(1, among * len(with_log)))
            free = min(MOST_LOGS - self._streams.get(pod.attempt, 0), _MOST_STREAMS - sum(self._streams.values()))
            may_read = size and self._config.enable and self._session.access.may("get", POD_LOGS)
            names = [container.name for container in with_log[:free]] if may_read else []
            self._follows[pod.meta.uid] = known = _Follow(pod, names, size)
            self._count(pod.attempt, len(names))
            self._new.put_nowait(known)
            self.changed(None, pod)
        return known.opened

    def changed(self, old: AttemptPod | None, new: AttemptPod | None) -> None:
        if new and (follow := self._follows.get(new.meta.uid)):
            follow.pod = new
            if new.has_ended:
                follow.ended.set()
        elif old and (follow := self._follows.get(old.meta.uid)):
            follow.ended.set()

    async def run(self) -> NoReturn:
        async with asyncio.TaskGroup() as tasks:
            while True:
                tasks.create_task(self._follow(await self._new.get()))

    def _count(self, attempt: str, streams: int) -> None:
        if total := self._streams.pop(attempt, 0) + streams:
            self._streams[attempt] = total

    async def _follow(self, follow: _Follow) -> None:
        restarted = {container.name for container in follow.pod.containers if container.restarts}
        last = {name: Tail(follow.size) for name in follow.names}
        previous = {name: Tail(follow.size) for name in follow.names if name in restarted}
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(follow.pod.grace_seconds + _SECONDS_PAST_GRACE) as limit:
                    async with asyncio.TaskGroup() as readers:
                        for name, tail in previous.items():
                            readers.create_task(self._read(follow, name, tail, "previous"))
                        for name, tail in last.items():
                            readers.create_task(self._read(follow, name, tail, "follow"))
                        await asyncio.gather(*(tail.begun.wait() for tail in last.values()))
                        follow.opened.set()
                        await follow.ended.wait()
                        limit.reschedule(asyncio.get_running_loop().time() + _SECONDS_AFTER_END)
        finally:
            follow.opened.set()
            self._count(follow.pod.attempt, -len(follow.names))
        try:
            kept = [_kept(each, last.get(each.name), previous.get(each.name)) for each in follow.pod.containers]
            if not self._config.enable:
                kept = [Kept(each.container, None, "No log was kept: history.logs.enable is off") for each in kept]
            await self._store(follow.pod.attempt, kept)
        finally:
            del self._follows[follow.pod.meta.uid]

    async def _read(self, follow: _Follow, container: str, tail: Tail, option: str) -> None:
        """What was read before an error is kept."""
        with suppress(ClusterError):
            await tail.read(self._session.cluster, follow.pod.meta.key, container, option)


def _kept(container: Container, last: Tail | None, previous: Tail | None) -> Kept:
    if container.is_cut_short and last and previous and previous.content:
        # While a container waits for its restart, both are the log of the same run.
        joined = previous.content if previous.content == last.content else previous.content + last.content
        remark = "The pod was deleted as the container restarted, so the log begins with the run that failed"
        return Kept(container, joined[-last.size :].decode(errors="replace"), remark)
    if last is None or not (last.content or last.is_finished):
        why = "No log was kept: the pod was deleted before it could be read"
        return Kept(container, None, why if container.has_log else container.message)
    remark = last.remark if last.is_finished else "The log broke off before the container's end"
    return Kept(container, last.content.decode(errors="replace"), remark)
