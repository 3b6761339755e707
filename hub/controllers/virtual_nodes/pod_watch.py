"""The pods of all attempts on one worker, with as much of each as its stand-in shows."""

import asyncio
from collections.abc import Callable
from typing import NoReturn

import structlog

from hub.api import keys
from hub.api.resources import PODS
from hub.controllers.virtual_nodes.stand_in import PodOutline
from hub.controllers.workers.session import WorkerSession
from hub.errors import ClusterError
from hub.kube.informer import Informer

log = structlog.get_logger()

_RETRY_SECONDS = 5


class PodWatch:
    """Its troubles are its own: they never cost the worker its session."""

    def __init__(
        self, session: WorkerSession, on_change: Callable[[PodOutline | None, PodOutline | None], None]
    ) -> None:
        self._session = session
        self._on_change = on_change
        self._deletions: dict[str, int] = {}
        """By UID, the grace period with which the hub has deleted a pod."""
        self.is_current = False
        self.pods = Informer(
            session.cluster, PODS, PodOutline.of, self._changed, index=lambda pod: [pod.attempt], labels=keys.ATTEMPT
        )

    async def run(self, on_listed: Callable[[], None]) -> NoReturn:
        while True:
            try:
                await self.pods.open()
                self.is_current = True
                on_listed()
                await self.pods.follow()
            except ClusterError as error:
                self.is_current = False
                log.warning("cannot watch pods for their stand-ins", worker=self._session.name, error=str(error))
            await asyncio.sleep(_RETRY_SECONDS)

    def grace_seconds(self, pod: PodOutline) -> int | None:
        """None unless it is being deleted, which the watch may not show yet."""
        known = (pod.grace_seconds, self._deletions.get(pod.meta.uid))
        return min((seconds for seconds in known if seconds is not None), default=None)

    async def delete(self, pod: PodOutline, grace_seconds: int) -> None:
        """Never by force, which would free its quota while its containers may still run."""
        seconds, earlier = max(1, grace_seconds), self.grace_seconds(pod)
        if earlier is None or seconds < earlier:
            await self._session.cluster.delete(PODS, pod.meta, grace_seconds=seconds)
            if (cached := self.pods.get(pod.meta.key)) and cached.meta.uid == pod.meta.uid:
                self._deletions[pod.meta.uid] = seconds

    def _changed(self, old: PodOutline | None, new: PodOutline | None) -> None:
        if old and (new is None or new.meta.uid != old.meta.uid):
            self._deletions.pop(old.meta.uid, None)
        self._on_change(old, new)
