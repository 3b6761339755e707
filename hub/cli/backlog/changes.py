"""Changes jobs in the backlog through the hub, and then, as the user, those that have already left it."""

import asyncio
from dataclasses import dataclass

from hub.api import keys
from hub.api.aggregated.backlog import CHANGES, Action
from hub.api.resources import Key, Resource
from hub.cli.reader import explained
from hub.cli.terminal.output import note
from hub.errors import ClusterError, ConflictError, NotFoundError
from hub.kube.client import Cluster

_ANSWER_SECONDS = 55
_CALLS_AT_ONCE = 8


@dataclass(frozen=True)
class BacklogChange:
    action: Action
    namespace: str
    job: str
    submission: str
    priority_class: str

    async def make(self, manager: Cluster) -> tuple[int, int]:
        """How many jobs it changed in the backlog, and how many on the manager."""
        spec = {"action": self.action, "job": self.job, "submission": self.submission}
        body = {"kind": CHANGES.kind, "spec": spec | {"priorityClass": self.priority_class}}
        with explained():
            status = (await manager.call_once("POST", CHANGES.path(self.namespace), body, seconds=_ANSWER_SECONDS))[
                "status"
            ]
        created = [
            (Resource(**each["resource"]), Key(self.namespace, each["name"]), each["uid"]) for each in status["created"]
        ]
        calls = asyncio.Semaphore(_CALLS_AT_ONCE)

        async def change(resource: Resource, key: Key, uid: str) -> bool:
            async with calls:
                return await self._change_there(manager, resource, key, uid)

        return status["jobs"], sum(await asyncio.gather(*(change(*each) for each in created)))

    async def _change_there(self, manager: Cluster, resource: Resource, key: Key, uid: str) -> bool:
        path = resource.path(*key)
        try:
            if self.action is Action.CANCEL:
                await manager.call("DELETE", path, {"propagationPolicy": "Background", "preconditions": {"uid": uid}})
            else:
                patch = {"metadata": {"uid": uid, "labels": {keys.PRIORITY_CLASS: self.priority_class}}}
                await manager.call("PATCH", path, patch, content_type="application/merge-patch+json")
        except (NotFoundError, ConflictError):
            return False
        except ClusterError as error:
            if not error.refused:
                raise
            note(f"{key.name} was not changed: {error}")
            return False
        return True
