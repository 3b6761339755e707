"""The way from a replica to a cluster, on which calls are delayed, lost, refused or carried out too late."""

import asyncio
import contextvars
from dataclasses import dataclass, field
from enum import Enum

import aiohttp
from kubernetes.aio.client import Configuration

from tests.simulation.infrastructure.rest import Request, refusal

LATEST_SECONDS = 25


class Fate(Enum):
    UNREACHABLE = "cannot connect"
    LOST = "is lost"
    ANSWER_LOST = "is carried out, and its answer is lost"
    RESET = "is carried out, and its connection is reset"
    BAD_GATEWAY = "is carried out, and answered 502"
    SLOW = "is slow"
    LATE = "is carried out after its time-out"
    UNAUTHORIZED = 401
    FORBIDDEN = 403
    THROTTLED = 429
    FAILED = 500


@dataclass(eq=False)
class Trouble:
    cluster: object
    fates: tuple[Fate, ...]
    share: float = 1
    """Of the calls."""
    process: object = None
    """If it hits only one."""
    only_writes: bool = False

    def hits(self, process, cluster):
        return cluster is self.cluster and self.process in (None, process)


@dataclass(eq=False)
class Call:
    process: object
    cluster: object
    request: Request
    uid_when_sent: str | None
    answer: asyncio.Future = field(repr=False)
    is_abandoned: bool = False
    """The caller is no longer waiting."""


class Network:
    def __init__(self, random, tell):
        self.troubles = []
        self.current_call = None
        """The write that a cluster is carrying out at this moment."""
        self._last_arrival = 0
        self.watches = []
        """Each with its call."""
        self._random = random
        self._tell = tell
        self._context = contextvars.copy_context()

    @property
    def has_late_calls(self):
        """Some that are on their way, or whose effects may be."""
        return asyncio.get_running_loop().time() < self._last_arrival + 1

    def client(self, kind, process, cluster):
        return kind(Configuration(host=f"https://{cluster.name}"), transport=_Connection(self, process, cluster))

    def open_watches(self, cluster, process=None):
        self.watches = [(call, watch) for call, watch in self.watches if watch.is_open]
        return [(call, w) for call, w in self.watches if call.cluster is cluster and process in (None, call.process)]

    async def send(self, process, cluster, request, seconds):
        point = f"a write to {'the manager' if cluster.name == 'manager' else 'a worker'}" if request.is_write else ""
        process.passes("before", point)
        target = cluster.api.get(request.plural, request.key) if request.is_write else None
        loop = asyncio.get_running_loop()
        call = Call(process, cluster, request, target and target["metadata"]["uid"], loop.create_future())
        fate = self._fate_of(call) if process.is_alive else Fate.UNREACHABLE
        if fate and request.is_write and process.is_alive:
            outcome = fate.value if isinstance(fate.value, str) else f"is answered {fate.value}"
            self._tell(process.name, f"{request} on {cluster.name} {outcome}")
        if fate is not Fate.LOST:
            arrival = loop.call_later(self._delay(fate), self._arrive, call, fate, context=self._context)
            if fate and request.is_write:
                self._last_arrival = max(self._last_arrival, arrival.when())
        process.passes("during", point)
        try:
            async with asyncio.timeout(min(seconds or 15, 15)):
                response = await call.answer
        finally:
            call.is_abandoned = True
        process.passes("after", point)
        return response

    def _fate_of(self, call):
        for trouble in self.troubles:
            is_meant = trouble.hits(call.process, call.cluster) and (call.request.is_write or not trouble.only_writes)
            if is_meant and self._random.random() < trouble.share:
                return self._random.choice(trouble.fates)
        return None

    def _delay(self, fate):
        span = {Fate.SLOW: (0.2, 8), Fate.LATE: (15.1, LATEST_SECONDS)}.get(fate, (0.001, 0.01))
        return self._random.uniform(*span)

    def _arrive(self, call, fate):
        if fate is Fate.UNREACHABLE:
            self._reply(call, aiohttp.ClientConnectionError("connection refused"))
        elif fate and isinstance(fate.value, int):
            self._reply(call, refusal(fate.value, f"a simulated {fate.value}"))
        else:
            self.current_call = call
            response = call.cluster.rest.answer(call.request)
            self.current_call = None
            instead = {Fate.RESET: ConnectionResetError(), Fate.BAD_GATEWAY: refusal(502, "bad gateway")}.get(fate)
            if instead or fate is Fate.ANSWER_LOST or call.answer.done():
                response.close()
            elif response.is_open:
                self.watches.append((call, response))
            if fate is not Fate.ANSWER_LOST:
                self._reply(call, instead or response)

    def _reply(self, call, outcome):
        """A moment later, so that a watch may report a write before its answer has come."""

        def deliver():
            if not call.answer.done():
                (call.answer.set_exception if isinstance(outcome, Exception) else call.answer.set_result)(outcome)
                call.answer.exception()  # A caller that is cancelled at this moment never reads it.
            elif not isinstance(outcome, Exception):
                outcome.close()

        asyncio.get_running_loop().call_later(self._random.uniform(0, 0.003), deliver)


class _Connection:
    """The hub's `Transport`."""

    def __init__(self, network, process, cluster):
        self._network = network
        self._process = process
        self._cluster = cluster

    async def send(self, method, url, headers, body, limits):
        return await self._network.send(self._process, self._cluster, Request.of(method, url, body), limits.total)

    async def close(self):
        pass
