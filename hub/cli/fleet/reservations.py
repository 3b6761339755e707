"""`hub reserve`. It creates a Reservation with the user's own rights."""

from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hub.api.resources import CLUSTER_QUEUES, RESERVATIONS, Key
from hub.api.text import one_line
from hub.cli.fleet import times
from hub.cli.options import Context, Kubeconfig
from hub.cli.remote import with_manager
from hub.cli.terminal.formats import Format
from hub.cli.terminal.output import print_data, warn
from hub.errors import ClusterError, ConfigError, ConflictError, NotFoundError

if TYPE_CHECKING:
    from hub.api.extensions.periods import Period
    from hub.kube.client import Cluster

_VERDICT_SECONDS = 40

Quotas = dict[str, list[str]]
"""A ClusterQueue's resources, by flavor."""


def reserve(
    queue: Annotated[str, typer.Option(metavar="NAME", help="The ClusterQueue that may use it.")],
    at: Annotated[str, typer.Option(metavar="TIME", help=f"Such as {times.FORMS}.")],
    length: Annotated[str, typer.Option("--for", metavar="DURATION", help="Such as 90m, 12h or 2d.")],
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Default: the queue and the start.")] = None,
    gpus: Annotated[int | None, typer.Option(min=1, metavar="COUNT", help="Of the queue's kind of GPU.")] = None,
    resources: Annotated[
        list[str] | None, typer.Option("--resource", metavar="NAME=AMOUNT", help="Such as cpu=64. Can be repeated.")
    ] = None,
    flavor: Annotated[
        str | None, typer.Option(metavar="NAME", help="Default: the queue's only one with those resources.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the manifest, and create nothing.")] = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Keep capacity for a ClusterQueue, from a time and for a while."""
    amounts, window = amounts_of(resources or []), times.window_of(at, length, datetime.now(UTC))
    if not (amounts or gpus):
        raise ConfigError("say how much to reserve, with --gpus or --resource")
    if gpus or not flavor:
        quotas = with_manager(kubeconfig, context, lambda manager: _quotas(manager, queue))
        if gpus:
            amounts = with_gpus(amounts, gpus, quotas, flavor)
        flavor = flavor or flavor_for(amounts, quotas)
    manifest = _manifest(name or f"{queue[:230]}-{window.start:%Y%m%d-%H%M%S}", queue, flavor, amounts, window)
    if dry_run:
        print_data(manifest, Format.YAML)
        return
    status = with_manager(kubeconfig, context, lambda manager: _create(manager, manifest))
    listed = ", ".join(f"{amount} {resource}" for resource, amount in amounts.items())
    subject = f"Reservation {manifest['metadata']['name']}"
    typer.echo(f"{subject} keeps {listed} of flavor {flavor} for ClusterQueue {queue} {window}.")
    if status["phase"] == "AtRisk":
        warn(f"it is at risk. {_message(status)}")


def amounts_of(given: list[str]) -> dict[str, str]:
    amounts: dict[str, str] = {}
    for entry in (part for each in given for part in each.split(",") if part.strip()):
        resource, _, amount = map(str.strip, entry.partition("="))
        if not (resource and amount):
            raise ConfigError(f"--resource: {entry[:100]!r} must be NAME=AMOUNT, such as cpu=64")
        if resource in amounts:
            raise ConfigError(f"--resource: {resource} is given twice")
        amounts[resource] = amount
    return amounts


def with_gpus(amounts: dict[str, str], count: int, quotas: Quotas, flavor: str | None) -> dict[str, str]:
    covered = quotas.get(flavor or "") or [resource for listed in quotas.values() for resource in listed]
    kinds = sorted({resource for resource in covered if resource.rpartition("/")[2] == "gpu"})
    if len(kinds) != 1:
        has = f"several kinds of GPU, {', '.join(kinds)}" if kinds else "no quota for GPUs"
        raise ConfigError(f"--gpus: the queue has {has}; name the resource with --resource NAME={count}")
    if kinds[0] in amounts:
        raise ConfigError(f"--gpus and --resource both give {kinds[0]}")
    return {kinds[0]: str(count)} | amounts


def flavor_for(amounts: dict[str, str], quotas: Quotas) -> str:
    fitting = [flavor for flavor, covered in quotas.items() if amounts.keys() <= set(covered)]
    if len(fitting) > 1:
        raise ConfigError(f"the queue has several flavors; choose one of {', '.join(fitting)} with --flavor")
    if not fitting:
        has = "; ".join(f"{flavor} has {', '.join(covered)}" for flavor, covered in quotas.items()) or "it has none"
        raise ConfigError(f"no flavor of the queue has quota for {' and '.join(amounts)}: {has}")
    return fitting[0]


async def _quotas(manager: "Cluster", queue: str) -> Quotas:
    if not queue or (found := await manager.get(CLUSTER_QUEUES, Key("", queue))) is None:
        raise ClusterError(f"there is no ClusterQueue {one_line(queue)!r}; see `hub status`")
    groups = found.get("spec", {}).get("resourceGroups") or ()
    return {flavor["name"]: group["coveredResources"] for group in groups for flavor in group["flavors"]}


def _manifest(name: str, queue: str, flavor: str, amounts: dict[str, str], window: "Period") -> dict[str, Any]:
    from hub.api.extensions.periods import length_text
    from hub.api.meta import new_object, timestamp
    from hub.api.validation.fields import subdomain
    from hub.api.validation.reservation import reservation

    when = {"start": timestamp(window.start), "duration": length_text(window.end - window.start)}
    manifest = new_object(
        RESERVATIONS, name, spec={"clusterQueue": queue, "flavor": flavor, "resources": amounts} | when
    )
    # Its write would skip the webhook, as an admin's with the hub's field manager does.
    names = (*subdomain(queue, "--queue"), *subdomain(flavor, "--flavor"), *subdomain(name, "NAME"))
    for problem in (*names, *reservation(manifest)):
        raise ConfigError(str(problem))
    return manifest


async def _create(manager: "Cluster", manifest: dict[str, Any]) -> dict[str, Any]:
    """Returns its status. Whatever keeps it from being granted, it is deleted again."""
    from hub.api.meta import Meta
    from hub.install.membership.changes import polled

    try:
        meta = Meta.of(await manager.create(RESERVATIONS, manifest))
    except NotFoundError:
        raise ClusterError("the manager has no kind Reservation; run `hub install`, or upgrade the chart") from None
    except ConflictError:
        raise ClusterError(f"Reservation {manifest['metadata']['name']} exists already; give another NAME") from None
    try:
        read = partial(manager.get, RESERVATIONS, meta.key)
        found = await polled(read, lambda each: each is None or "status" in each, _VERDICT_SECONDS)
        if found is None:
            raise ClusterError(f"Reservation {meta.name} was deleted meanwhile")
        status: dict[str, Any] = found.get("status", {})
        if not status:
            raise ClusterError(
                f"the hub has given no verdict within {_VERDICT_SECONDS} s, so nothing is reserved; "
                "check that it runs, and has the roles of this release"
            )
        if status["phase"] == "Refused":
            raise ClusterError(f"the hub refuses it, so nothing is reserved. {_message(status)}")
    except BaseException:
        await manager.delete(RESERVATIONS, meta)
        raise
    return status


def _message(status: dict[str, Any]) -> str:
    from hub.api import conditions
    from hub.api.extensions.reservations import CONDITION

    return one_line((conditions.find(status.get("conditions", ()), CONDITION) or {}).get("message"))
