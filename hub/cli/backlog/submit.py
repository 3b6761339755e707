"""`hub submit`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hub.api.text import is_dns_label
from hub.cli.options import Context, Kubeconfig, Namespace
from hub.cli.remote import with_manager
from hub.cli.terminal import figures
from hub.cli.terminal.output import shown
from hub.errors import ClusterError, ConfigError

if TYPE_CHECKING:
    from hub.cli.backlog.upload import Receipt
    from hub.kube.client import Cluster


def submit(
    paths: Annotated[
        list[str],
        typer.Option("--filename", "-f", metavar="FILE", help="YAML or JSON, a folder, or -. Can be repeated."),
    ],
    count: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Submit N copies of one manifest, with $(INDEX) from 0.")
    ] = None,
    max_running: Annotated[
        int | None, typer.Option(min=1, max=2**31 - 1, metavar="N", help="Run at most N of its jobs at once.")
    ] = None,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="Of the submission. Default: made from the files.")
    ] = None,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Put many jobs in the backlog. Each is created on the manager as its turn nears. Safe to repeat."""
    import gc

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    from hub.cli.backlog import manifests
    from hub.cli.backlog.upload import Upload
    from hub.cli.reader import explained
    from hub.kube.credentials.user_config import user_config

    if name is not None and not is_dns_label(name):
        raise ConfigError(f"--name: {name!r} must be at most 63 lower-case letters, digits and '-'")
    files, where = manifests.read_files(paths), namespace or user_config(kubeconfig, context).namespace
    fingerprint = manifests.fingerprint(files, where, count)
    found = manifests.manifests_in(files)
    console = Console(stderr=True)
    columns = (TextColumn("{task.fields[jobs]:,} jobs"), BarColumn(), TimeRemainingColumn())

    async def send(manager: "Cluster") -> tuple[str, "Receipt"]:
        chosen = name or _name_for(paths[0], manifests.fingerprint((), fingerprint, await _user(manager)))
        upload = Upload(manager, chosen, fingerprint, where, only_there=bool(namespace), max_running=max_running)
        with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
            task = bar.add_task("", total=1, jobs=0)
            try:
                with explained():
                    return chosen, await upload.send(
                        manifests.repeated(found, count) if count else found,
                        lambda jobs, progress: bar.update(task, completed=progress, jobs=jobs),
                        count or 0,
                    )
            except ClusterError as error:
                advice = "" if error.refused or error.status in (401, 409) else _ADVICE
                raise ClusterError(f"{error}{advice}", error.status) from None

    thresholds = gc.get_threshold()
    gc.set_threshold(100_000)  # Manifests have no cycles to look for.
    try:
        _report(*with_manager(kubeconfig, context, send))
    finally:
        gc.set_threshold(*thresholds)


_ADVICE = ". Run the same command again: it goes on where it stopped, and makes no duplicates"


async def _user(manager: "Cluster") -> str:
    """Part of the default name, so that two people can submit one file to one namespace."""
    review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
    answer = await manager.call("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", review)
    return str(answer["status"]["userInfo"].get("username"))


def _name_for(path: str, digest: str) -> str:
    stem = re.sub("[^a-z0-9]+", "-", Path(path).stem.lower())[:40].strip("-")
    return f"{stem or 'jobs'}-{digest[:10]}"


def _report(name: str, receipt: "Receipt") -> None:
    for warning in receipt.warnings:
        typer.echo(f"warning: {shown(warning)}", err=True)
    jobs = figures.jobs(receipt.jobs)
    if receipt.is_repeat:
        typer.echo(f"Submission {name} was made before, with {jobs}, so nothing was added.")
        typer.echo("To run them again, give --name with a new name.")
    else:
        where = f"-n {next(iter(receipt.namespaces))}" if len(receipt.namespaces) == 1 else "-A"
        typer.echo(f"Submitted {jobs} as {name}. Follow them with: hub backlog list {where}")
