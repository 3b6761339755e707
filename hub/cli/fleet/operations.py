"""Orders to the leader: `hub cluster forget`, `hub forget`, `hub gc` and `hub brake`. They are given as the user."""

from typing import Annotated, Any

import typer

from hub.api.aggregated import operations
from hub.api.resources import Resource
from hub.api.text import one_line
from hub.cli import suggestions
from hub.cli.options import Context, Kubeconfig, Namespace
from hub.cli.remote import with_manager
from hub.cli.terminal.output import print_table, warn

brake = typer.Typer(help="The brake on bulk deletion and mass eviction.", no_args_is_help=True)
_ANSWER_SECONDS = 55
_COLUMNS = ("worker", "kind", "namespace", "name", "action")


def forget_worker(name: str, kubeconfig: Kubeconfig = None, context: Context = None) -> None:
    """Give up an unreachable worker for good. Its jobs run elsewhere, whatever their policy."""
    left = order(kubeconfig, context, operations.FORGET_WORKER, worker=name)["left"]
    typer.echo(f"Worker {one_line(name)} is given up, and holds no more quota.")
    _table("These may be left there, and are deleted if it ever connects again:", left, _COLUMNS[1:-1])


def forget_attempt(
    job: Annotated[str, typer.Argument(metavar="JOB", help="Its name.", autocompletion=suggestions.jobs)],
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Give up waiting for a job to stop, as on a dead node. Its pods may still be running."""
    from hub.kube.credentials.user_config import user_config

    namespace = namespace or user_config(kubeconfig, context).namespace
    found = order(kubeconfig, context, operations.FORGET_ATTEMPT, namespace=namespace, job=job.rpartition("/")[2])
    where = one_line(", ".join(found["workers"]))
    typer.echo(f"The attempt of {one_line(job)} on {where} is given up, and holds no more quota.")


def gc(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would be done.")] = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Collect orphans on all workers now, and show what the brake holds back."""
    found = order(kubeconfig, context, operations.PREVIEW_GARBAGE if dry_run else operations.COLLECT_GARBAGE)
    _table("Would be deleted:" if dry_run else "Being deleted:", found["orphans"], _COLUMNS[:-1])
    _table("Held back by the brake, until `hub brake release`:", found["held"], _COLUMNS)
    if found["workers"]:
        typer.echo(f"Most of the fleet is unreachable. Not given up: {one_line(', '.join(found['workers']))}")
    if not (found["orphans"] or found["held"]):
        typer.echo("There are no orphans, and no job is held back.")
    if found["unseen"]:
        warn(f"could not look at {', '.join(found['unseen'])}")


@brake.command()
def release(kubeconfig: Kubeconfig = None, context: Context = None) -> None:
    """Let go what the brake holds back now. See it first with `hub gc --dry-run`."""
    result = order(kubeconfig, context, operations.RELEASE_BRAKE)
    _table("Released:", result["released"], _COLUMNS)
    if result["workers"]:
        typer.echo(f"Given up unless they answer now: {one_line(', '.join(result['workers']))}")
    elif not result["released"]:
        typer.echo("The brake holds nothing back.")


def order(kubeconfig: str | None, context: str | None, resource: Resource, **spec: str) -> dict[str, Any]:
    from hub.cli.reader import explained, patiently

    def give() -> dict[str, Any]:
        body = {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": {}, "spec": spec}
        with explained():
            return with_manager(
                kubeconfig, context, lambda m: m.call_once("POST", resource.path(), body, seconds=_ANSWER_SECONDS)
            )

    status: dict[str, Any] = patiently(give)["status"]
    return status


def _table(title: str, entries: list[dict[str, str]], columns: tuple[str, ...]) -> None:
    if entries:
        typer.echo(title)
        print_table(columns, sorted([entry[name] for name in columns] for entry in entries))
