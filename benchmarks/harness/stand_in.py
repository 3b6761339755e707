"""Plays a worker's Job controller for Jobs that end at once: two status writes, and no pods."""

import asyncio
import time
from collections.abc import Callable
from datetime import UTC, datetime

from hub.api.meta import Meta, timestamp
from hub.api.model import Json
from hub.api.resources import JOBS
from hub.kube.client import Cluster
from hub.kube.informer import Informer

ENDLESS = "endless"
"""Jobs in this namespace start and never end."""


async def end_jobs_at_once(worker: Cluster, on_start: Callable[[str, float], None]) -> None:
    started: set[str] = set()

    async def run(job: Meta) -> None:
        now = timestamp(datetime.now(UTC))
        ended = [{"type": t, "status": "True", "lastTransitionTime": now} for t in ("SuccessCriteriaMet", "Complete")]
        for status in (
            {"startTime": now, "active": 1},
            {"active": 0, "succeeded": 1, "completionTime": now, "conditions": ended},
        ):
            await worker.patch(JOBS, job, {"status": status}, "status", if_unchanged=False)

    def changed(old: Json | None, new: Json | None) -> None:
        if new and not new["spec"].get("suspend") and new["metadata"]["uid"] not in started:
            started.add(new["metadata"]["uid"])
            on_start(new["metadata"]["name"], time.monotonic())
            if new["metadata"]["namespace"] != ENDLESS:
                tasks.create_task(run(Meta.of(new)))

    async with asyncio.TaskGroup() as tasks:
        jobs: Informer[Json] = Informer(worker, JOBS, dict, changed)
        await jobs.open()
        await jobs.follow_forever()
