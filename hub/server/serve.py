"""`hub serve`. HTTPS comes up first and stays up, whatever happens to Postgres or the lease."""

import asyncio
import signal
import ssl
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass

import structlog
from aiohttp import web
from prometheus_client.aiohttp import make_aiohttp_handler

from hub.api.resources import SECRETS, Key
from hub.config import Config
from hub.controllers.catalog import Catalog
from hub.controllers.leadership import lead
from hub.errors import ConfigError, NotFoundError
from hub.install.serving_certificate import SECRET_NAME, ServingCertificate
from hub.install.webhooks import JOB_PATH
from hub.kube.client import Cluster
from hub.kube.kubeconfig import connect_manager
from hub.server.admission import webhook
from hub.server.job_webhook import JobWebhook
from hub.server.listeners import Address, listening, load_identity
from hub.store.database import Database

log = structlog.get_logger()

# A review holds an object twice, and the API server takes objects of up to 3 MiB.
_LARGEST_BODY = 8 * 2**20


@dataclass(frozen=True)
class Options:
    config: Config
    kubeconfig: str | None
    database_url: str
    https: Address
    http: Address


async def serve(options: Options) -> None:
    """Returns after SIGTERM or SIGINT."""
    task = asyncio.current_task()
    assert task
    for signum in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(signum, task.cancel)
    with suppress(asyncio.CancelledError):
        async with AsyncExitStack() as stack:
            await _serve(options, stack)


async def _serve(options: Options, stack: AsyncExitStack) -> None:
    database = Database(options.database_url)
    stack.push_async_callback(database.close)
    manager = await connect_manager(options.kubeconfig)
    stack.push_async_callback(manager.close)
    catalog = Catalog(manager)
    tls = await _tls(manager, options.config.namespace)
    await stack.enter_async_context(listening(_https_app(manager, catalog), options.https, tls))
    await stack.enter_async_context(listening(_http_app(), options.http))
    log.info("serving", https=options.https.port, http=options.http.port, manager=manager.server)
    try:
        await catalog.open()
    except NotFoundError:
        raise ConfigError("the manager lacks some of the hub's CRDs; run `hub install`") from None
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(catalog.follow())
        tasks.create_task(lead(options.config, manager, catalog, database))


async def _tls(manager: Cluster, namespace: str) -> ssl.SSLContext:
    secret = await manager.get(SECRETS, Key(namespace, SECRET_NAME))
    if secret is None:
        raise ConfigError(f"the manager has no Secret {namespace}/{SECRET_NAME}; run `hub install` first")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    load_identity(context, ServingCertificate.of(secret).server)
    return context


def _https_app(manager: Cluster, catalog: Catalog) -> web.Application:
    app = web.Application(client_max_size=_LARGEST_BODY)
    app.router.add_post(JOB_PATH, webhook(JobWebhook(manager, catalog).mutate))
    return app


def _http_app() -> web.Application:
    """It listens only once HTTPS does, which is all that readiness means."""

    async def ok(request: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    app = web.Application()
    app.router.add_get("/healthz", ok)
    app.router.add_get("/readyz", ok)
    app.router.add_get("/metrics", make_aiohttp_handler())
    return app
