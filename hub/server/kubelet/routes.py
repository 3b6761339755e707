"""The kubelet's routes for logs, exec, attach and port-forward, each passed on to the pod's worker.

The API server has checked the user's rights. This checks that the caller is the API server, in the way a kubelet does.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

import orjson
from aiohttp import web
from aiohttp.typedefs import Handler

from hub.api.aggregated.streams import Action
from hub.api.resources import Key
from hub.errors import ClusterError, NotFoundError
from hub.kube.client import Cluster
from hub.kube.jobs.logs import open_log
from hub.kube.reviews import is_allowed
from hub.server.aggregated import unavailable_on_failure
from hub.server.kubelet.kept_logs import kept_log
from hub.server.kubelet.placed_pods import PlacedPod, placed_pod
from hub.server.reports.attempt_pods import problem_with
from hub.server.reports.clusters import Clusters
from hub.server.reports.logs import relayed_log
from hub.server.streams.record import record
from hub.server.streams.relay import relay, require_upgrade
from hub.server.user_shares import Shares
from hub.store.db.database import Database
from hub.store.state.pod_accesses import PodAccess

_LOG_OPTIONS = ("follow", "previous", "timestamps", "sinceSeconds", "sinceTime", "tailLines", "limitBytes", "stream")
_STREAMS = {"input": "stdin", "output": "stdout", "error": "stderr", "tty": "tty"}
# For these statuses the API server would show a phrase of its own, and not the cause.
_AS_SHOWN = {404: 400, 429: 500, 502: 500, 503: 500}
_WORKER_SECONDS = 8
_OPEN_PER_NAMESPACE = 200
_OPEN_IN_ALL = 800
_CALLER = web.RequestKey("caller", str)


def kubelet_app(manager: Cluster, database: Database, clusters: Clusters) -> web.Application:
    kubelet = _Kubelet(manager, database, clusters)
    app = web.Application(middlewares=[_in_plain_text, kubelet.authorize])
    app.router.add_get("/containerLogs/{namespace}/{pod}/{container}", kubelet.log, allow_head=False)
    for method in ("GET", "POST"):
        for action in (Action.EXEC, Action.ATTACH):
            app.router.add_route(
                method, f"/{action}/{{namespace}}/{{pod}}/{{container}}", partial(kubelet.enter, action)
            )
        app.router.add_route(method, "/portForward/{namespace}/{pod}", partial(kubelet.enter, Action.PORT_FORWARD))
    return app


@web.middleware
async def _in_plain_text(request: web.Request, handler: Handler) -> web.StreamResponse:
    """The API server shows a kubelet's refusal as it is, so a Status would reach the user as raw JSON."""
    try:
        return await handler(request)
    except web.HTTPError as error:
        is_status = error.content_type == "application/json"
        text = orjson.loads(error.text or "")["message"] if is_status else error.text
        is_routed = request.match_info.http_exception is None
        return web.Response(status=_AS_SHOWN.get(error.status, error.status) if is_routed else error.status, text=text)


class _Kubelet:
    def __init__(self, manager: Cluster, database: Database, clusters: Clusters) -> None:
        self._manager = manager
        self._database = database
        self._clusters = clusters
        # The API server does not say for whom it calls, so a namespace has the share of a user.
        self._shares = Shares("logs and streams open in this namespace", _OPEN_PER_NAMESPACE, _OPEN_IN_ALL)

    async def log(self, request: web.Request) -> web.StreamResponse:
        container = request.match_info["container"]
        options = {name: request.query[name] for name in _LOG_OPTIONS if name in request.query}
        async with self._reaching(request) as (pod, worker):
            try:
                chunks = await open_log(worker, pod.meta.key, container, options) if worker else None
            except NotFoundError:
                chunks = None
            except ClusterError as error:
                refusal = web.HTTPBadRequest if error.status == 400 else web.HTTPBadGateway
                raise refusal(text=problem_with(pod.placement.worker, error)) from None
            if chunks:
                return await relayed_log(request, chunks)
        with unavailable_on_failure(request):
            return web.Response(body=await kept_log(self._database, pod, container, options), content_type="text/plain")

    async def enter(self, action: Action, request: web.Request) -> web.StreamResponse:
        require_upgrade(request)
        async with self._reaching(request) as (pod, worker):
            placement = pod.placement
            if worker is None:
                raise web.HTTPBadRequest(text=f'pod "{pod.meta.name}" is no longer on worker {placement.worker}')
            access = PodAccess(
                username=request[_CALLER],
                action=action,
                via="node",
                worker=placement.worker,
                namespace=pod.meta.namespace,
                pod=pod.meta.name,
                container=request.match_info.get("container"),
                program=request.query.get("command"),
                job_kind=placement.job_kind,
                job_name=placement.job_name,
                attempt_id=placement.attempt,
            )
            with unavailable_on_failure(request):
                await record(self._database, access)
            return await relay(request, worker, placement.worker, pod.meta.key, action, _in_api_words(request))

    @web.middleware
    async def authorize(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """TLS has checked that the caller's certificate is from the manager's own authority."""
        # A stream over WebSocket begins with a GET too.
        verb = "get" if request.path.startswith("/containerLogs/") else "create"
        subject = [entry for part in (request.get_extra_info("peercert") or {}).get("subject", ()) for entry in part]
        user = next((value for key, value in subject if key == "commonName"), None)
        if not user:
            raise web.HTTPUnauthorized(text="only the manager's API server may call this port")
        groups = [*(value for key, value in subject if key == "organizationName"), "system:authenticated"]
        attributes = {"verb": verb, "group": "", "resource": "nodes", "subresource": "proxy"}
        with unavailable_on_failure(request):
            if not await is_allowed(self._manager, {"user": user, "groups": groups}, attributes):
                raise web.HTTPForbidden(text=f'User "{user}" cannot {verb} nodes/proxy on the manager')
        request[_CALLER] = user
        return await handler(request)

    @asynccontextmanager
    async def _reaching(self, request: web.Request) -> AsyncIterator[tuple[PlacedPod, Cluster | None]]:
        """With a client of its worker, unless the pod has left that."""
        key = Key(request.match_info["namespace"], request.match_info["pod"])
        async with AsyncExitStack() as stack:
            stack.enter_context(self._shares.one_of(key.namespace))
            with unavailable_on_failure(request):
                pod = await placed_pod(self._manager, self._database, key)
            yield pod, None if pod.placement.is_removed else await self._worker_with(pod, stack)

    async def _worker_with(self, pod: PlacedPod, stack: AsyncExitStack) -> Cluster | None:
        try:
            async with asyncio.timeout(_WORKER_SECONDS):
                worker = await stack.enter_async_context(self._clusters.connected(pod.placement.worker))
                return worker if await pod.is_on(worker) else None
        except (ClusterError, TimeoutError) as error:
            raise web.HTTPBadGateway(text=problem_with(pod.placement.worker, error)) from None


def _in_api_words(request: web.Request) -> list[tuple[str, str]]:
    query = request.query
    if "container" not in request.match_info:
        return [("ports", ports) for ports in query.getall("port", ())]
    streams = [(theirs, "true") for ours, theirs in _STREAMS.items() if query.get(ours) == "1"]
    command = [("command", word) for word in query.getall("command", ())]
    return [("container", request.match_info["container"]), *streams, *command]
