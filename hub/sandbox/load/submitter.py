"""Submitting the jobs of `--load` for as long as the sandbox runs. A submission that fails is skipped."""

import asyncio
import itertools
import ssl
import time

import aiohttp
import structlog

from hub.api import conditions
from hub.api.model import Json
from hub.api.resources import JOBS
from hub.kube.client import Cluster
from hub.kube.http.connection import CALL_SECONDS
from hub.kube.informer import Informer
from hub.sandbox.layout import MANAGER, Sandbox
from hub.sandbox.load import objects, plan
from hub.sandbox.load.plan import GPU, Capacity, PlannedJob

log = structlog.get_logger()

_SEED = 1
_PAUSE_SECONDS = 1


class Load:
    def __init__(self, sandbox: Sandbox, manager: Cluster) -> None:
        self._sandbox = sandbox
        self._capacity = Capacity.of(sandbox.shape)
        self._jobs = Informer(manager, JOBS, _gpus_wanted, labels=objects.MADE_UP)

    async def run(self) -> None:
        await self._jobs.open()
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.load_verify_locations(self._sandbox.authority)
        # `Cluster` speaks for one account, and each of these calls is made as another.
        session = aiohttp.ClientSession(
            self._sandbox.server(MANAGER),
            connector=aiohttp.TCPConnector(ssl=tls),
            headers={"Authorization": f"Bearer {self._sandbox.secrets['admin']}"},
            timeout=aiohttp.ClientTimeout(total=CALL_SECONDS),
        )
        async with session, asyncio.TaskGroup() as tasks:
            tasks.create_task(self._jobs.follow_forever())
            began, numbers = time.monotonic(), itertools.count()
            while True:
                if sum(self._jobs) < plan.demand(self._capacity, time.monotonic() - began):
                    await _submit(session, plan.next_job(_SEED, next(numbers), self._capacity))
                await asyncio.sleep(_PAUSE_SECONDS)


async def _submit(session: aiohttp.ClientSession, planned: PlannedJob) -> None:
    path, account = JOBS.path(planned.team), {"Impersonate-User": planned.job_type.account}
    try:
        async with session.post(path, json=objects.job(planned), headers=account) as answer:
            said = await answer.text()
        if not answer.ok:
            log.warning("a job of the load was refused", job=planned.name, error=said)
    except (aiohttp.ClientError, OSError) as error:
        log.warning("cannot submit a job of the load", job=planned.name, error=str(error) or "no answer in time")


def _gpus_wanted(job: Json) -> int:
    if any(conditions.is_true(job["status"].get("conditions", ()), end) for end in ("Complete", "Failed")):
        return 0
    limits = job["spec"]["template"]["spec"]["containers"][0]["resources"].get("limits", {})
    return int(job["spec"]["parallelism"]) * int(limits.get(GPU, 0))
