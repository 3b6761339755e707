"""`hub install`, `hub serve` and `hub uninstall`."""

from collections.abc import AsyncIterator, Callable
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from hub.cli.options import ConfigFile, Context, Kubeconfig
from hub.cli.remote import connected
from hub.cli.terminal.output import note, shown
from hub.cli.terminal.own_log import LogLevel, configure_logs
from hub.errors import ConfigError

if TYPE_CHECKING:
    from hub.kube.client import Cluster


def _step_by_step(
    kubeconfig: str | None, context: str | None, steps: Callable[["Cluster"], AsyncIterator[str]]
) -> None:
    import asyncio

    async def run() -> None:
        async with connected(kubeconfig, context) as manager:
            async for step in steps(manager):
                typer.echo(shown(step))

    asyncio.run(run())


def install(
    url: Annotated[
        str | None,
        typer.Option(metavar="https://HOST:PORT", help="Where the API server reaches a hub outside the cluster."),
    ] = None,
    user_groups: Annotated[
        list[str] | None,
        typer.Option(
            "--user-group",
            metavar="GROUP",
            help="Who may use the commands without the hub's user roles, or none. Default: system:authenticated.",
        ),
    ] = None,
    config_file: ConfigFile = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Put the CRDs, webhooks and certificate on the manager. Safe to repeat."""
    from hub import config
    from hub.api.crds.kinds import ALL_KINDS, OFFER_KINDS
    from hub.install import apply
    from hub.install.endpoint import Endpoint
    from hub.jobs.registry import JobKinds

    settings, _ = config.load(config_file)
    endpoint = Endpoint.of(settings.namespace, url).with_virtual_nodes(settings.virtual_nodes)
    kinds = JobKinds(settings)
    served = [kind for kind in ALL_KINDS if settings.offers.enable or kind not in OFFER_KINDS]
    groups = [group for group in user_groups or [apply.EVERYONE] if group != "none"]
    _step_by_step(kubeconfig, context, lambda manager: apply.install(manager, endpoint, kinds, served, groups))


def uninstall(config_file: ConfigFile = None, kubeconfig: Kubeconfig = None, context: Context = None) -> None:
    """Take the hub off the manager. The CRDs, the queues, the Secrets and all jobs stay. Safe to repeat."""
    from hub import config
    from hub.install.uninstall import uninstall

    namespace = config.load(config_file)[0].namespace
    _step_by_step(kubeconfig, context, lambda manager: uninstall(manager, namespace))
    note("jobs on workers run on, and nothing reports their end. Stop any `hub serve` outside the cluster")


def serve(
    config_file: ConfigFile = None,
    https_address: Annotated[str, typer.Option(metavar="HOST:PORT", help="For the API server's calls.")] = ":9443",
    http_address: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="For /healthz, /readyz and /metrics.")
    ] = ":8080",
    kubeconfig: Kubeconfig = None,
    database_url: Annotated[
        str | None, typer.Option(envvar="HUB_DATABASE_URL", metavar="URL", help="A postgresql:// URL.")
    ] = None,
    log_level: Annotated[LogLevel, typer.Option(help="debug also logs each transition.")] = LogLevel.INFO,
    role: Annotated[
        Literal["api", "leader"] | None,
        typer.Option(help="Only serve the webhooks and APIs, or only schedule and dispatch. Default: both."),
    ] = None,
    shutdown_delay: Annotated[
        int,
        typer.Option(min=0, metavar="SECONDS", help="After SIGTERM, keep idle connections open for this long."),
    ] = 0,
) -> None:
    """Migrate the database and run the hub."""
    import structlog
    import uvloop

    from hub import config
    from hub.jobs.registry import JobKinds
    from hub.server import serve as server
    from hub.server.listeners import Address
    from hub.server.serve import Role

    configure_logs(log_level)
    settings, warnings = config.load(config_file)
    for warning in (*warnings, *JobKinds(settings).warnings):
        structlog.get_logger().warning(warning)
    if not database_url:
        raise ConfigError("no database is given; set HUB_DATABASE_URL or pass --database-url")
    https, http = Address.of("--https-address", https_address), Address.of("--http-address", http_address)
    roles = [Role(role)] if role else list(Role)
    uvloop.run(server.serve(server.Options(settings, kubeconfig, database_url, https, http, roles, shutdown_delay)))
