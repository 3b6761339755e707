"""`hub offer`."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from hub.api import keys
from hub.api.resources import FOREIGN_CLUSTERS, RESOURCE_OFFERS, VIRTUAL_NODES
from hub.api.text import one_line
from hub.cli.options import AllNamespaces, Context, Kubeconfig, Output
from hub.cli.remote import with_manager
from hub.cli.terminal.formats import Format
from hub.cli.terminal.output import note, print_data, print_table
from hub.errors import ClusterError

if TYPE_CHECKING:
    from hub.kube.client import Cluster

app = typer.Typer(help="Capacity that clusters' owners offer.", no_args_is_help=True)

Namespace = Annotated[str, typer.Option("--namespace", "-n", help="Default: all namespaces.", show_default=False)]


@app.command("list")
def list_(
    namespace: Namespace = "",
    everywhere: AllNamespaces = False,
    output: Output = Format.TABLE,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Show each offer, its state, and how much of it is in use."""
    from hub.cli.reader import Reader
    from hub.lifecycle.offers import offers

    reader, namespace = Reader(kubeconfig, context, namespace), "" if everywhere else namespace
    made = reader.listed(RESOURCE_OFFERS, namespace)
    if print_data({"apiVersion": "v1", "kind": "List", "items": made}, output):
        return
    nodes, clusters = reader.listed(VIRTUAL_NODES, namespace), reader.listed(FOREIGN_CLUSTERS)
    used = {node.offer: node.status.get("used") for node in map(offers.VirtualNode.of, nodes)}
    rows, notes = [], []
    for offer in map(offers.Offer.of, made):
        cluster = offers.oldest(c for c in map(offers.ForeignCluster.of, clusters) if c.id == offer.cluster_id)
        state, hard = offer.state(datetime.now(UTC)), (offer.spec.get("resourceQuota") or {}).get("hard")
        amounts = (_amounts(each) for each in (hard, used.get(offer.meta.key), offer.spec.get("prices")))
        rows.append([*offer.meta.key, cluster.meta.name if cluster else "-", state, *amounts])
        if state == "Ignored":
            notes.append(f"{offer.meta.key} lacks the labels {offers.ORIGIN_ID} and {offers.REPLICATED}=true")
        elif cluster is None:
            notes.append(f"{offer.meta.key} waits for a ForeignCluster with the id {offer.cluster_id!r}")
        if rounding := offer.meta.annotations.get(keys.ROUNDING):
            notes.append(f"{offer.meta.key}: {rounding}")
    if rows:
        print_table(("namespace", "name", "worker", "state", "offered", "in use", "prices"), sorted(rows))
    else:
        note("there are no offers")
    for text in notes:
        note(text)


@app.command()
def accept(name: str, namespace: Namespace = "", kubeconfig: Kubeconfig = None, context: Context = None) -> None:
    """Let the hub use an offer."""
    _decide(kubeconfig, context, namespace, name, "Accepted")


@app.command()
def refuse(name: str, namespace: Namespace = "", kubeconfig: Kubeconfig = None, context: Context = None) -> None:
    """Stop using an offer. Its work finishes, or is requeued at the deadline."""
    _decide(kubeconfig, context, namespace, name, "Refused")


def _decide(kubeconfig: str | None, context: str | None, namespace: str, name: str, phase: str) -> None:
    from hub.lifecycle.offers.offers import ORIGIN_ID, REPLICATED, Offer

    async def patch(manager: "Cluster") -> Offer:
        found = [o for o in map(Offer.of, await manager.listed(RESOURCE_OFFERS, namespace)) if o.meta.name == name]
        if not found:
            raise ClusterError(f"there is no offer {one_line(name)!r}; see `hub offer list`")
        if len(found) > 1:
            raise ClusterError(f"several namespaces have an offer {name}; choose one with -n")
        if not found[0].is_replicated:
            raise ClusterError(f"the hub ignores offer {name}: it lacks the labels {ORIGIN_ID} and {REPLICATED}=true")
        changes = {"status": {"phase": phase}}
        return Offer.of(await manager.patch(RESOURCE_OFFERS, found[0].meta, changes, "status", if_unchanged=False))

    offer = with_manager(kubeconfig, context, patch)
    state = offer.state(datetime.now(UTC))
    caveat = "" if state in ("Live", phase) else f", but {state.lower()}"
    typer.echo(f"Offer {offer.meta.key} is {phase.lower()}{caveat}.")


def _amounts(quantities: dict[str, object] | None) -> str:
    return ",".join(f"{resource}={value}" for resource, value in sorted((quantities or {}).items())) or "-"
