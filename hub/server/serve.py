"""`hub serve`. HTTPS comes up first and stays up, whatever happens to Postgres or the lease."""

import asyncio
import gc
import resource
import signal
from collections.abc import Awaitable, Callable, Collection
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from enum import StrEnum
from importlib.metadata import version
from typing import Any, NoReturn

import structlog
from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from tenacity import retry, retry_if_exception, retry_if_exception_type, wait_fixed

from hub import metrics
from hub.config import Config
from hub.controllers.leader.election import lead
from hub.controllers.notifications.posting import post
from hub.controllers.reporting import health_metrics
from hub.controllers.runtime.controller import Replica
from hub.controllers.state.config_cache import ConfigCache
from hub.errors import ClusterError, ConfigError, DatabaseError, NotFoundError
from hub.install import webhooks
from hub.install.apply import unguarded
from hub.kube.client import Cluster
from hub.kube.credentials.kubeconfig import connect_worker
from hub.kube.credentials.own_kubeconfig import connect_trusted
from hub.server.aggregated import Authorizer
from hub.server.backlog import routes as backlog
from hub.server.kubelet.routes import kubelet_app
from hub.server.kubelet.tls import KubeletTls
from hub.server.limits import MOST_HEADERS, sharing_a_budget
from hub.server.listeners import Address, listening
from hub.server.operations import Operations
from hub.server.reports import routes as reports
from hub.server.reports.clusters import Clusters
from hub.server.tls import Tls
from hub.server.visibility import Visibility
from hub.server.webhooks import kind_webhooks
from hub.server.webhooks.admission import webhook
from hub.server.webhooks.conversion import conversion
from hub.server.webhooks.job_webhook import JobWebhook
from hub.server.webhooks.parent_webhook import ParentWebhook
from hub.server.webhooks.pod_webhook import PodWebhook
from hub.store.db.database import Database
from hub.store.migrate import require_not_too_new

log = structlog.get_logger()


class Role(StrEnum):
    API = "api"
    """The webhooks, conversion and the aggregated APIs."""
    LEADER = "leader"
    """It competes for the lease, and schedules and dispatches while it holds it."""


@dataclass(frozen=True)
class Options:
    config: Config
    kubeconfig: str | None
    database_url: str
    https: Address
    http: Address
    roles: Collection[Role]
    shutdown_delay: float


async def serve(options: Options) -> None:
    """Returns after SIGTERM or SIGINT."""
    task = asyncio.current_task()
    assert task
    # Most objects die young by their reference count, and the rest are caches. So there is no need to look
    # for cycles as often as Python does by default.
    gc.freeze()
    gc.set_threshold(100_000, 10, 20)
    _allow_many_sockets()
    asyncio.get_running_loop().set_exception_handler(_report)
    for signum in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(signum, task.cancel)
    with suppress(asyncio.CancelledError):
        async with AsyncExitStack() as stack:
            await _serve(options, stack)


def _allow_many_sockets() -> None:
    """Each worker takes several, and the usual soft limit of open files is 1,024."""
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # macOS refuses a soft limit that is unlimited.
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))


def _report(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """uvloop complains of a TLS connection that was closed in mid-handshake. Whoever was using it has its own error."""
    is_reset = isinstance(context.get("exception"), ConnectionResetError)
    is_handshakes_waiter = is_reset and context["message"] == "Future exception was never retrieved"
    if is_handshakes_waiter or context["message"] == "Fatal error on SSL protocol":
        log.debug(context["message"], error=str(context.get("exception")))
    else:
        loop.default_exception_handler(context)


async def _serve(options: Options, stack: AsyncExitStack) -> None:
    database = Database(options.database_url)
    stack.push_async_callback(database.close)
    manager = await connect_trusted(options.kubeconfig)
    stack.push_async_callback(manager.close)
    config_cache = ConfigCache(manager, options.config)
    jobs = JobWebhook(manager, config_cache)
    health_metrics.begin(manager, config_cache.kinds)
    tls = await _serve_api(options, manager, config_cache, jobs, stack) if Role.API in options.roles else None
    await stack.enter_async_context(listening(_http_app(tls.announced if tls else config_cache.opened), options.http))
    log.info("serving", https=tls and options.https.port, http=options.http.port, manager=manager.server)
    async with asyncio.TaskGroup() as tasks:
        if tls:  # First, since listing may need conversion, which an expired certificate would block.
            tasks.create_task(_keep_running(tls.keep_current))
        if tls and options.config.virtual_nodes.enable:
            tasks.create_task(_keep_running((await _serve_kubelet(options, manager, config_cache, stack)).keep_current))
        await _open(config_cache, manager)
        tasks.create_task(_keep_running(config_cache.follow))
        if Role.LEADER in options.roles:
            replica = Replica(options.config, manager, config_cache, database, connect_worker, jobs.vet, post)
            tasks.create_task(lead(replica))
        else:
            tasks.create_task(_check_schema(database))


async def _serve_api(
    options: Options, manager: Cluster, config_cache: ConfigCache, jobs: JobWebhook, stack: AsyncExitStack
) -> Tls:
    tls = Tls(manager, options.config.namespace)
    await tls.open()
    authorizer, clusters = Authorizer(manager, tls), Clusters(manager, config_cache)
    # Users' questions have connections of their own, or enough of them could cost the leader its lease, or keep
    # an operator's order from getting through.
    for_users, for_operators = (Database(options.database_url, checks_connections=True) for _ in range(2))
    for opened in (for_users, for_operators, clusters):
        stack.push_async_callback(opened.close)
    aggregated = [
        *Visibility(config_cache, for_users, authorizer).routes(),
        *Operations(for_operators, authorizer).routes(),
        *reports.routes(config_cache, for_users, authorizer, clusters),
        *backlog.routes(config_cache, for_users, authorizer),
    ]
    app = _https_app(jobs, PodWebhook(manager, config_cache), ParentWebhook(manager, config_cache), aggregated)
    await stack.enter_async_context(listening(app, options.https, tls.context, options.shutdown_delay))
    return tls


async def _serve_kubelet(
    options: Options, manager: Cluster, config_cache: ConfigCache, stack: AsyncExitStack
) -> KubeletTls:
    tls = KubeletTls(manager, options.config.namespace)
    await tls.open()
    database, clusters = Database(options.database_url, checks_connections=True), Clusters(manager, config_cache)
    for opened in (database, clusters):
        stack.push_async_callback(opened.close)
    address = options.https._replace(port=options.config.virtual_nodes.port_beside(options.https.port))
    await stack.enter_async_context(listening(kubelet_app(manager, database, clusters), address, tls.context))
    return tls


async def _keep_running(loop: Callable[[], Awaitable[None]]) -> NoReturn:
    """The process serves the webhooks, without which nobody can submit, so no error may end it."""
    while True:
        try:
            await loop()
        except Exception:
            log.exception("a loop failed, and starts again")
        await asyncio.sleep(1)


@retry(
    retry=retry_if_exception(lambda error: isinstance(error, ClusterError) and not error.refused),
    wait=wait_fixed(1),
    before_sleep=lambda state: log.warning(
        "waiting for the manager", error=str(state.outcome and state.outcome.exception())
    ),
)
async def _open(config_cache: ConfigCache, manager: Cluster) -> None:
    if names := await unguarded(manager, config_cache.kinds):
        log.warning("no webhook suspends these kinds; run `hub install` with this configuration", kinds=names)
    try:
        await config_cache.open()
    except NotFoundError:
        raise ConfigError("the manager lacks some of the hub's CRDs; run `hub install`") from None


@retry(retry=retry_if_exception_type(DatabaseError), wait=wait_fixed(5))
async def _check_schema(database: Database) -> None:
    """A hub that is too old exits, so that its rollout stops before it has replaced the replicas that work."""
    await require_not_too_new(database)
    await database.close()


def _https_app(
    jobs: JobWebhook, pods: PodWebhook, parents: ParentWebhook, aggregated: list[web.RouteDef]
) -> web.Application:
    app = web.Application(middlewares=[sharing_a_budget()], handler_args={"max_headers": MOST_HEADERS})
    app.add_routes(
        [
            web.post(webhooks.MUTATE_JOB, webhook(jobs.mutate)),
            web.post(webhooks.VALIDATE_JOB, webhook(jobs.validate)),
            web.post(webhooks.MUTATE_POD, webhook(pods.mutate)),
            web.post(webhooks.VALIDATE_POD, webhook(pods.validate)),
            web.post(webhooks.MUTATE_PARENT, webhook(parents.mutate)),
            web.post(webhooks.VALIDATE_PARENT, webhook(parents.validate)),
            web.post(webhooks.VALIDATE_SCALE, webhook(parents.validate_scale)),
            web.post(webhooks.MUTATE_WORKLOAD, webhook(kind_webhooks.mutate_workload)),
            web.post(webhooks.MUTATE_IN_USE, webhook(kind_webhooks.add_finalizer)),
            web.post(webhooks.VALIDATE_KIND, webhook(kind_webhooks.validate)),
            web.post(webhooks.CONVERT, conversion),
            *aggregated,
        ]
    )
    return app


def _http_app(is_ready: asyncio.Event) -> web.Application:
    """Ready means that the API server can call HTTPS, or without that role, that the manager's queues are listed."""

    metrics.report_build(version("federation-hub"))

    async def ok(request: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def ready(request: web.Request) -> web.Response:
        await is_ready.wait()
        return await ok(request)

    async def scrape(request: web.Request) -> web.Response:
        # On the event loop, not in a thread, since the gauges read the caches.
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    app = web.Application()
    app.router.add_get("/healthz", ok)
    app.router.add_get("/readyz", ready)
    app.router.add_get("/metrics", scrape)
    return app
