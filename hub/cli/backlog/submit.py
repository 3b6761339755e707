"""`hub submit`."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from hub.api.text import is_dns_label
from hub.cli.backlog.files import File, fingerprint, read_files
from hub.cli.options import Context, Kubeconfig, Namespace
from hub.cli.remote import with_manager
from hub.cli.terminal import figures
from hub.cli.terminal.output import note, warn
from hub.errors import ClusterError, ConfigError

if TYPE_CHECKING:
    from hub.cli.backlog.manifests import Manifest
    from hub.cli.backlog.upload import Receipt
    from hub.kube.client import Cluster

_Paths = Annotated[
    list[str], typer.Option("--filename", "-f", metavar="FILE", help="YAML or JSON, a folder, or -. Can be repeated.")
]
_Recursive = Annotated[bool, typer.Option("--recursive", "-R", help="Also read the folders in a folder.")]
_Count = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Submit N copies of one manifest, with $(INDEX) from 0.")
]
_Params = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="CSV or JSON Lines. Submit a copy for each row, with $(NAME) for each column."),
]
_Encoding = Annotated[str, typer.Option(metavar="NAME", help="Of that file, such as utf-16 or windows-1252.")]
_MaxRunning = Annotated[
    int | None, typer.Option(min=1, max=2**31 - 1, metavar="N", help="Run at most N of its jobs at once.")
]
_Name = Annotated[
    str | None, typer.Option("--name", metavar="NAME", help="Of the submission. Default: made from the files.")
]
_ADVICE = ". Run the same command again: it goes on where it stopped, and makes no duplicates"


class _Jobs(NamedTuple):
    manifests: Iterator["Manifest"]
    number: int
    """0 if it is not known until they are read."""
    fingerprint: str


def submit(
    paths: _Paths,
    recursive: _Recursive = False,
    count: _Count = None,
    params: _Params = None,
    params_encoding: _Encoding = "utf-8",
    max_running: _MaxRunning = None,
    name: _Name = None,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Put many jobs in the backlog. Each is created on the manager as its turn nears. Safe to repeat."""
    import gc

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    from hub.cli.backlog.checks import Checks
    from hub.cli.backlog.part_sender import PartSender
    from hub.cli.backlog.upload import Upload
    from hub.cli.reader import explained
    from hub.kube.credentials.user_config import user_config

    if name is not None and not is_dns_label(name):
        raise ConfigError(f"--name: {name!r} must be at most 63 lower-case letters, digits and '-'")
    if params is not None and count:
        raise ConfigError("give --count or --params, not both: --params makes one job for each row")
    if params == "-" and "-" in paths:
        raise ConfigError("only one of -f and --params can read stdin")
    files = read_files(paths, recursive=recursive, tell=note)
    where, console = namespace or user_config(kubeconfig, context).namespace, Console(stderr=True)
    columns = (TextColumn("{task.fields[jobs]:,} jobs"), BarColumn(), TimeRemainingColumn())

    async def send(manager: "Cluster") -> tuple[str, "Receipt", Collection[str]]:
        chosen = name or _name_for(paths[0], fingerprint((), jobs.fingerprint, await _user(manager)))
        checks = Checks(manager, where, only_there=bool(namespace))
        sender = PartSender(manager, chosen, where, jobs.fingerprint)
        upload = Upload(sender, checks, max_running, has_parameters=params is not None)
        with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
            task = bar.add_task("", total=1, jobs=0)
            try:
                with explained():
                    receipt = await upload.send(
                        jobs.manifests, lambda sent, part: bar.update(task, completed=part, jobs=sent), jobs.number
                    )
            except ClusterError as error:
                advice = "" if error.refused or error.status in (401, 409) else _ADVICE
                raise ClusterError(f"{error}{advice}", error.status) from None
        return chosen, receipt, checks.namespaces

    thresholds = gc.get_threshold()
    gc.set_threshold(100_000)  # Manifests have no cycles to look for.
    try:
        jobs = _copies(files, where, count) if params is None else _sweep(files, where, params, params_encoding)
        _report(*with_manager(kubeconfig, context, send), max_running)
    finally:
        gc.set_threshold(*thresholds)


def _copies(files: list[File], namespace: str, count: int | None) -> _Jobs:
    from hub.cli.backlog.manifests import manifests_in, repeated

    found = manifests_in(files)
    return _Jobs(repeated(found, count) if count else found, count or 0, fingerprint(files, namespace, count))


def _sweep(files: list[File], namespace: str, params: str, encoding: str) -> _Jobs:
    from hub.cli.backlog.manifests import manifests_in
    from hub.cli.backlog.parameters.reading import read_parameter_file, table_in
    from hub.cli.backlog.parameters.sweep import Sweep

    file = read_parameter_file(params)
    table = table_in(file, encoding)
    sweep = Sweep(manifests_in(files), table, file.name)
    for warning in sweep.warnings():
        warn(warning)
    return _Jobs(iter(sweep), len(table.rows), fingerprint([*files, file], namespace, encoding))


async def _user(manager: "Cluster") -> str:
    """Part of the default name, so that two people can submit one file to one namespace."""
    review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
    answer = await manager.call("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", review)
    return str(answer["status"]["userInfo"].get("username"))


def _name_for(path: str, digest: str) -> str:
    stem = re.sub("[^a-z0-9]+", "-", Path(path).stem.lower())[:40].strip("-")
    return f"{stem or 'jobs'}-{digest[:10]}"


def _report(name: str, receipt: "Receipt", namespaces: Collection[str], wanted_cap: int | None) -> None:
    for warning in receipt.warnings:
        warn(warning)
    jobs, cap = figures.jobs(receipt.jobs), receipt.max_running
    if receipt.is_repeat:
        typer.echo(f"Submission {name} was made before, with {jobs}, so nothing was added.")
        typer.echo(f"To run them again, use `hub rerun -s {name}`, or give --name with a new name.")
        if wanted_cap not in (None, cap):
            stays = f"its cap stays {cap:,}" if cap else "it stays without a cap"
            warn(f"{stays}. To change that, run: hub limit -s {name} {wanted_cap}")
    else:
        where = f"-n {next(iter(namespaces))}" if len(namespaces) == 1 else "-A"
        capped = f", to run {cap:,} at a time" if cap else ""
        typer.echo(f"Submitted {jobs} as {name}{capped}. Follow them with: hub jobs -s {name} {where}")
