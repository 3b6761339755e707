"""Plays a worker's Job controller for Jobs that end at once: two status writes, and no pods."""

import asyncio
import time
from collections import defaultdict
from datetime import UTC, datetime

from hub.api.meta import Meta, timestamp
from hub.api.model import Json
from hub.api.resources import JOBS
from hub.kube.client import Cluster
from hub.kube.informer import Informer

ENDLESS = "endless"
"""Jobs in this namespace start and never end."""


class StandIn:
    """For all workers. Times are by the Job's name, on the monotonic clock."""

    def __init__(self) -> None:
        self.started: dict[str, float] = {}
        self.ended: dict[str, float] = {}
        self.deleted: dict[str, asyncio.Event] = defaultdict(asyncio.Event)

    async def run_on(self, worker: Cluster) -> None:
        running: set[str] = set()

        def changed(old: Json | None, new: Json | None) -> None:
            if old and not new:
                running.discard(old["metadata"]["uid"])
                self.deleted[old["metadata"]["name"]].set()
            elif new and not new["spec"].get("suspend") and new["metadata"]["uid"] not in running:
                running.add(new["metadata"]["uid"])
                self.started[new["metadata"]["name"]] = time.monotonic()
                if new["metadata"]["namespace"] != ENDLESS:
                    tasks.create_task(self._end(worker, Meta.of(new)))

        async with asyncio.TaskGroup() as tasks:
            jobs: Informer[Json] = Informer(worker, JOBS, dict, changed)
            await jobs.open()
            await jobs.follow_forever()

    async def _end(self, worker: Cluster, job: Meta) -> None:
        now = timestamp(datetime.now(UTC))
        await worker.patch(JOBS, job, {"status": {"startTime": now, "active": 1}}, "status", if_unchanged=False)
        met = [{"type": t, "status": "True", "lastTransitionTime": now} for t in ("SuccessCriteriaMet", "Complete")]
        status = {"active": 0, "succeeded": 1, "completionTime": now, "conditions": met}
        self.ended[job.name] = time.monotonic()
        await worker.patch(JOBS, job, {"status": status}, "status", if_unchanged=False)
