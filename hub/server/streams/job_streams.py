"""The subresources of a job by which `hub exec`, `hub cp` and `hub port-forward` reach one of its pods."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from aiohttp import web

from hub.api.aggregated.streams import Action
from hub.api.model import Json
from hub.api.resources import Key
from hub.api.text import one_line
from hub.errors import ClusterError
from hub.jobs.registry import JobKinds
from hub.kube.client import Cluster
from hub.server.aggregated import failure
from hub.server.reports.attempt_pods import problem_with
from hub.server.reports.clusters import Clusters
from hub.server.reports.lookup import Lookup
from hub.server.streams.own_pods import OwnPods
from hub.server.streams.record import record
from hub.server.streams.relay import relay, require_upgrade
from hub.server.streams.targets import Target, choose, forbidden
from hub.server.user_request import STATEMENT_SECONDS, UserRequest
from hub.server.user_shares import Shares
from hub.store.db.database import Database
from hub.store.leader import settings
from hub.store.state.pod_accesses import PodAccess

STREAMS_PER_USER = 40
_STREAMS_IN_ALL = 400
_WORKER_SECONDS = 15
_EXEC_FLAGS = ("stdin", "stdout", "stderr", "tty")


@dataclass(frozen=True)
class _Found:
    workload: Json
    attempt: Json
    cluster: Cluster
    target: Target


class JobStreams:
    def __init__(self, database: Database, kinds: JobKinds, lookup: Lookup, clusters: Clusters) -> None:
        self._database = database
        self._kinds = kinds
        self._lookup = lookup
        self._clusters = clusters
        self._shares = Shares("streams to pods open", STREAMS_PER_USER, _STREAMS_IN_ALL)

    async def target(self, request: UserRequest) -> Json:
        """Where a stream would go. It grants nothing: the stream itself is checked again."""
        (action,) = request.choices("action", (Action.EXEC, Action.PORT_FORWARD))[:1] or [Action.EXEC]
        async with self._found(request, Action(action)) as found:
            target, attempt = found.target, found.attempt
        report = {"id": found.workload["id"], "attempt": attempt["number"], "worker": attempt["worker"]}
        report |= {"pod": target.pod, "container": target.container, "ports": target.ports}
        return report | {"isOneOfSeveral": target.is_one_of_several}

    async def exec(self, request: UserRequest) -> web.StreamResponse:
        if not (command := request.http.query.getall("command", [])):
            raise failure(web.HTTPBadRequest, "there is no command to run")
        return await self._stream(request, Action.EXEC, command)

    async def port_forward(self, request: UserRequest) -> web.StreamResponse:
        return await self._stream(request, Action.PORT_FORWARD, [])

    async def _stream(self, request: UserRequest, action: Action, command: list[str]) -> web.StreamResponse:
        require_upgrade(request.http)
        if "Origin" in request.http.headers:
            # Any web page may open a WebSocket to `kubectl proxy`, whose own filter knows only the paths of pods.
            raise failure(web.HTTPForbidden, "the hub opens no stream to a pod for a web page")
        with self._shares.one_of(request.viewer.name):
            async with AsyncExitStack() as stack:
                async with request.viewer.turn():
                    found = await stack.enter_async_context(self._found(request, action))
                    await record(self._database, _access(request, action, found, command))
                query = [("command", word) for word in command]
                if found.target.container:
                    query += [("container", found.target.container)]
                    query += [(flag, "true") for flag in _EXEC_FLAGS if request.flag(flag)]
                pod = Key(request.namespace, found.target.pod)
                return await relay(request.http, found.cluster, found.attempt["worker"], pod, action, query)

    @asynccontextmanager
    async def _found(self, request: UserRequest, action: Action) -> AsyncIterator[_Found]:
        workload, attempt = await self._running(request, action)
        if (kind := self._kinds.get(workload["jobKind"])) is None:
            raise failure(web.HTTPConflict, f"{workload['jobKind']} is no longer in the hub's configuration")
        wanted = request.text("pod") or workload.get("member", "")
        async with self._database.aside(STATEMENT_SECONDS) as transaction:
            own = OwnPods(self._clusters.manager, self._kinds, await settings.origin(transaction), workload, attempt)
        async with AsyncExitStack() as stack:
            try:
                async with asyncio.timeout(_WORKER_SECONDS):
                    cluster = await stack.enter_async_context(self._clusters.connected(attempt["worker"]))
                    target = await choose(request, action, await own.candidates(cluster, kind), wanted)
            except (ClusterError, TimeoutError) as error:
                raise failure(web.HTTPBadGateway, problem_with(attempt["worker"], error)) from None
            yield _Found(workload, attempt, cluster, target)

    async def _running(self, request: UserRequest, action: Action) -> tuple[Json, Json]:
        viewer, namespace = request.viewer, request.namespace
        scope = await viewer.scope(namespace) or await viewer.scope_by_name(namespace, request.text("name"))
        if scope is None:
            raise forbidden(request, action)
        workload, attempt = await self._lookup.subject(request, scope)
        if attempt and attempt["endedAt"] and not workload["endedAt"] and request.text("attempt"):
            raise failure(web.HTTPConflict, f"attempt {attempt['number']} of the job is over")
        if attempt is None or attempt["endedAt"]:
            state = f"the job is not running, but {workload['state']}"
            raise failure(web.HTTPConflict, ": ".join(filter(None, (state, one_line(workload["message"])))))
        return workload, attempt


def _access(request: UserRequest, action: Action, found: _Found, command: list[str]) -> PodAccess:
    return PodAccess(
        username=request.viewer.name,
        action=action,
        via="hub",
        worker=found.attempt["worker"],
        namespace=request.namespace,
        pod=found.target.pod,
        container=found.target.container,
        program=command[0] if command else None,
        job_kind=found.workload["jobKind"],
        job_name=found.workload["jobName"],
        attempt_id=found.attempt["id"],
    )
