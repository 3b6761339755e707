"""`hub cluster add`. It works with the user's own rights, on the manager and on the worker."""

from datetime import timedelta
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from hub.cli.fleet.cluster.sides import WorkerContext, WorkerKubeconfig, manager_side, worker_side
from hub.cli.options import ConfigFile, Context, Kubeconfig, duration_of
from hub.cli.remote import with_manager
from hub.cli.terminal.formats import Format
from hub.cli.terminal.output import note, print_data, shown, warn
from hub.errors import ClusterError, ConfigError

if TYPE_CHECKING:
    from hub.api.model import Json
    from hub.install.membership.addition import Addition
    from hub.kube.client import Cluster


_SHORTEST_TOKEN = timedelta(minutes=10)


class Part(StrEnum):
    WORKER = "worker"
    MANAGER = "manager"
    SECRET = "secret"


class Manifests(StrEnum):
    JSON = "json"
    YAML = "yaml"


def add(
    name: str,
    context: WorkerContext = None,
    worker_kubeconfig: WorkerKubeconfig = None,
    to: Annotated[
        str | None, typer.Option(metavar="NAME", help="The MultiKueueConfig. Default: the only one, or a new `fleet`.")
    ] = None,
    server: Annotated[
        str | None, typer.Option(metavar="URL", help="Where the hub reaches the worker, if not where you do.")
    ] = None,
    proxy_url: Annotated[
        str | None,
        typer.Option(metavar="URL", help="An http, https or socks5 proxy for the hub, or none. Default: as before."),
    ] = None,
    rotate: Annotated[bool, typer.Option("--rotate", help="Revoke all earlier tokens, and make a new one.")] = False,
    expires_in: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Such as 720h, or never. Default: as before, else never.")
    ] = None,
    allow_exec: Annotated[
        bool | None,
        typer.Option(
            "--allow-exec/--no-allow-exec",
            help="Let the hub exec into pods there, attach and forward ports. Default: as before, else not.",
        ),
    ] = None,
    timeout: Annotated[str, typer.Option(metavar="DURATION", help="For the connection. 0s does not wait.")] = "20s",
    output: Annotated[
        Manifests | None, typer.Option("--output", "-o", help="Print the objects, and change nothing.")
    ] = None,
    part: Annotated[Part | None, typer.Option(help="With -o: only these, as a List. secret has the token.")] = None,
    config_file: ConfigFile = None,
    kubeconfig: Kubeconfig = None,
    manager_context: Context = None,
) -> None:
    """Make an account for the hub on a worker, and connect it. Safe to repeat."""
    from hub import config
    from hub.install.membership.addition import Addition, Request
    from hub.install.membership.objects import require_name

    require_name(name)
    if to is not None:
        require_name(to, "a MultiKueueConfig's name")
    if not (context or worker_kubeconfig):
        raise ConfigError("name the worker's admin context with --context, or its file with --worker-kubeconfig")
    if part and not output:
        raise ConfigError("--part chooses what -o prints; add -o yaml")
    if rotate and output:
        raise ConfigError("--rotate changes the worker, and -o changes nothing; give one of them")
    settings, lifetime = config.load(config_file)[0], _lifetime(expires_in)
    request = Request(name, settings, config_file is not None, to, server, lifetime, proxy_url, allow_exec)
    patience = duration_of("--timeout", timeout)

    async def work(manager: "Cluster") -> None:
        async with worker_side(worker_kubeconfig or kubeconfig, context) as worker:
            addition = await Addition.checked(request, manager_side(manager), worker)
            await (_print_parts(addition, part, Format(output)) if output else _add(addition, patience, rotate))

    with_manager(kubeconfig, manager_context, work)


def _lifetime(expires_in: str | None) -> timedelta | None:
    if expires_in is None:
        return None
    if expires_in == "never":
        return timedelta()
    if (lifetime := duration_of("--expires-in", expires_in)) < _SHORTEST_TOKEN:
        raise ConfigError("--expires-in must be at least 10m, the least that Kubernetes grants")
    return lifetime


async def _add(addition: "Addition", patience: timedelta, rotate: bool) -> None:
    from hub.api.meta import timestamp
    from hub.install.membership.reading import condition_of, holds

    name, expires_at = addition.member.name, await addition.carry_out()
    if rotate:
        if patience:
            await _connected(addition, patience, ", so no token was revoked (--timeout 0s revokes without waiting)")
        expires_at = await addition.rotate()
        typer.echo("All earlier tokens are revoked. The worker may remember them for 10 more seconds.")
    renewal = "the hub renews it" if addition.renews else "repeat this command to renew it"
    ending = f"expires at {timestamp(expires_at)}; {renewal}" if expires_at else "does not expire"
    way = " through its proxy," if "proxy-url" in addition.entry else ""
    typer.echo(shown(f"The hub calls {addition.entry['server']}{way} with a token that {ending}."))
    if addition.renews:
        why = "the worker grants shorter tokens than you asked for, so its account may now renew its own"
        warn(f"{why}. If the hub is down until one expires, repeat this command")
    if not patience:
        return
    worker = await _connected(addition, patience)
    typer.echo(f"Worker {name} is connected. `hub cluster check {name}` says whether jobs can reach it.")
    for type_ in ("Duplicate", "Restricted"):
        if holds(worker, type_):
            note(condition_of(worker, type_)["message"])


async def _connected(addition: "Addition", patience: timedelta, consequence: str = "") -> "Json | None":
    from hub.install.membership.reading import condition_of, holds

    name, worker = addition.member.name, await addition.connection(patience.total_seconds())
    if holds(worker, "Active"):
        return worker
    why = condition_of(worker, "Active").get("message", "the hub has not tried these credentials; check that it runs")
    raise ClusterError(
        f"worker {name} is added, but not connected{consequence}: {shown(why)}. "
        f"See `hub cluster check {name}`; if the hub needs another address, repeat this command with --server"
    )


async def _print_parts(addition: "Addition", part: Part | None, output: Format) -> None:
    from hub.install.membership.plan import as_list

    if part is Part.SECRET:
        print_data(as_list(await addition.secret_part()), output)
        return
    parts = {"worker": as_list(addition.worker_part()), "manager": as_list(await addition.manager_part())}
    print_data(parts[part] if part else parts, output)
    if part is not Part.WORKER:
        note("the manager also needs the Secret, which `--part secret` prints once the worker's part is applied")
