"""The least that moves a Job to a worker and its status back: no Workload, queue, webhook or database.

It promises nothing, and shows how fast the API servers and this client can go.
"""

import asyncio
import itertools
import sys
from collections.abc import Sequence
from pathlib import Path

import uvloop

from hub.api import conditions
from hub.api.meta import Meta, new_object
from hub.api.model import Json
from hub.api.resources import JOBS, Key
from hub.kube.client import Cluster
from hub.kube.credentials.own_kubeconfig import connect_trusted
from hub.kube.informer import Informer
from hub.sandbox.layout import Sandbox

_CALLS_AT_ONCE = 16


class Forwarder:
    def __init__(self, manager: Cluster, workers: Sequence[Cluster], tasks: asyncio.TaskGroup) -> None:
        self._manager = manager
        self._turns = itertools.cycle(workers)
        self._tasks = tasks
        self._calls = asyncio.Semaphore(_CALLS_AT_ONCE)
        self._originals = Informer(manager, JOBS, dict, self._submitted)
        self._copies = {worker: self._watch(worker) for worker in workers}
        self._mirroring: set[Key] = set()

    async def start(self) -> None:
        for informer in (self._originals, *self._copies.values()):
            await informer.open()
            self._tasks.create_task(informer.follow_forever())

    def _submitted(self, old: Json | None, new: Json | None) -> None:
        if new and not old:
            self._tasks.create_task(self._send(new))

    async def _send(self, job: Json) -> None:
        spec = {"template": {"spec": job["spec"]["template"]["spec"]}}
        copy = new_object(JOBS, job["metadata"]["name"], job["metadata"]["namespace"], spec=spec)
        async with self._calls:
            await next(self._turns).create(JOBS, copy)

    def _watch(self, worker: Cluster) -> Informer[Json]:
        def changed(old: Json | None, new: Json | None) -> None:
            if new and new["status"] and (key := Meta.of(new).key) not in self._mirroring:
                self._mirroring.add(key)
                self._tasks.create_task(self._mirror(worker, key))

        return Informer(worker, JOBS, dict, changed)

    async def _mirror(self, worker: Cluster, key: Key) -> None:
        """Until the manager has the latest status."""
        shown = None
        async with self._calls:
            while (copy := self._copies[worker].get(key)) and (original := self._originals.get(key)) and copy != shown:
                shown, status = copy, {"active": 0} | copy["status"]
                await self._manager.patch(JOBS, Meta.of(original), {"status": status}, "status", if_unchanged=False)
                if conditions.is_true(status.get("conditions", ()), "Complete"):
                    await worker.delete(JOBS, Meta.of(copy))
                    return
        self._mirroring.discard(key)


async def _forward(sandbox: Sandbox) -> None:
    manager = await connect_trusted(str(sandbox.kubeconfig()))
    workers = [await connect_trusted(str(sandbox.hub_kubeconfig(name))) for name in sandbox.workers]
    async with asyncio.TaskGroup() as tasks:
        await Forwarder(manager, workers, tasks).start()
        print("ready", flush=True)


if __name__ == "__main__":
    uvloop.run(_forward(Sandbox.load(Path(sys.argv[1]))))
