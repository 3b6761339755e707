"""The calls by which a submission, or a rerun of its jobs, reaches the hub. Each is safe to repeat."""

from contextlib import suppress

from hub.api.aggregated.backlog import PARTS
from hub.api.model import Json
from hub.cli.backlog.asking import ask
from hub.cli.reader import PATIENCE_SECONDS
from hub.errors import ClusterError
from hub.kube.client import Cluster

_PART_PATIENCE_SECONDS = 60


class PartSender:
    def __init__(
        self, manager: Cluster, name: str, namespace: str, fingerprint: str, rerun_of: str | None = None
    ) -> None:
        self._manager = manager
        self._identity = {"submission": name, "namespace": namespace, "fingerprint": fingerprint, "rerunOf": rerun_of}
        self._namespace = namespace
        self._within = ""

    async def progress(self) -> Json:
        """How far an earlier try has come. Call it first."""
        try:
            return await self._post({}, PATIENCE_SECONDS)
        except ClusterError as error:
            if error.status != 403:
                raise
            self._within = self._namespace  # Their role may be bound in one namespace only.
            return await self._post({}, PATIENCE_SECONDS)

    async def send(self, first: int, **content: object) -> Json:
        return await self._post({"first": first, **content}, _PART_PATIENCE_SECONDS)

    async def abandon(self) -> None:
        with suppress(ClusterError):  # The hub would drop it in a day, and shows none of it meanwhile.
            await self._post({"abandon": True}, PATIENCE_SECONDS)

    async def _post(self, spec: Json, patience: float) -> Json:
        return await ask(self._manager, PARTS, self._within, self._identity | spec, patience)


def require_stored(status: Json, jobs: int, *, is_last: bool) -> None:
    if status["received"] < jobs or (is_last and not status["complete"]):
        raise ClusterError("the hub no longer has the earlier parts of the submission")
