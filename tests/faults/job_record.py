"""When each Job and each queued Pod came and went on the workers, as their own API servers tell it."""

import asyncio
import math
import threading
import time
from contextlib import AsyncExitStack, suppress

from hub.api.meta import Meta
from hub.api.resources import JOBS, PODS
from hub.kube.credentials.own_kubeconfig import connect_trusted
from hub.kube.informer import Informer
from tests.faults.checker import ATTEMPT


class JobRecord:
    def __init__(self, sandbox, namespace):
        self.lifetimes = {}
        self._sandbox, self._namespace = sandbox, namespace
        self._loop = asyncio.new_event_loop()
        self._task = self._loop.create_task(self._watch())
        self._thread = threading.Thread(target=self._loop.run_until_complete, args=[self._task])

    def start(self):
        self._thread.start()

    def stop(self):
        self._loop.call_soon_threadsafe(self._task.cancel)
        self._thread.join()
        self._loop.close()

    async def _watch(self):
        with suppress(asyncio.CancelledError):
            async with AsyncExitStack() as stack, asyncio.TaskGroup() as tasks:
                for worker in self._sandbox.workers:
                    cluster = await connect_trusted(str(self._sandbox.kubeconfig(worker)))
                    stack.push_async_callback(cluster.close)
                    for kind, labels in ((JOBS, ""), (PODS, "!job-name")):
                        copies = Informer(
                            cluster, kind, Meta.of, self._changed, namespace=self._namespace, labels=labels
                        )
                        await copies.open()
                        tasks.create_task(copies.follow_forever())
        await asyncio.sleep(0.25)  # aiohttp closes TLS connections in the background.

    def _changed(self, old, new):
        for job, gone in ((old, time.time()), (new, math.inf)):
            if job:
                self.lifetimes[job.name, job.labels[ATTEMPT]] = (job.created_at.timestamp(), gone)
