"""`hub migrate check | config | back`, for taking over from Kueue and returning to it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hub.cli.options import ConfigFile, Context, Kubeconfig, Output
from hub.cli.remote import with_manager
from hub.cli.terminal.formats import Format
from hub.cli.terminal.output import print_data, print_finding, print_table, shown

if TYPE_CHECKING:
    from hub.install.from_kueue.survey import Survey
    from hub.kube.client import Cluster

app = typer.Typer(help="Taking over from Kueue; see docs/from-kueue.md.", no_args_is_help=True)

KueueConfig = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Kueue's configuration. Default: its ConfigMap on the manager.")
]
_NAMED = 3


@app.command()
def check(
    kueue_config: KueueConfig = None,
    output: Output = Format.TABLE,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Say what carries over from Kueue and what does not. Exits with 1 if something stands in the way."""
    from hub.install.from_kueue.configuration import TakeoverConfig
    from hub.install.from_kueue.survey import require_v1beta2, survey

    async def work(manager: "Cluster") -> "Survey":
        await require_v1beta2(manager)
        return await survey(manager, await TakeoverConfig.of(manager, kueue_config))

    found = with_manager(kubeconfig, context, work)
    data = {
        "ok": found.is_ok,
        "kueueRuns": found.sign_of_life is not None,
        "origin": found.origin,
        "objects": dict(found.objects),
        "workloads": {"waiting": found.waiting, "running": dict(found.running)},
        "findings": [finding.to_json() | {"subjects": subjects} for finding, subjects in found.findings.items()],
    }
    if not print_data(data, output):
        _print(found, None if output is Format.WIDE else _NAMED)
    if not found.is_ok:
        raise typer.Exit(1)


def _print(found: "Survey", named: int | None) -> None:
    state = f"runs: {found.sign_of_life}" if found.sign_of_life else "is not running"
    typer.echo(shown(f"Kueue {state}. Its origin is {found.origin}.") + "\n")
    running = [(f"Workloads that run on {worker}", count) for worker, count in sorted(found.running.items())]
    print_table(("carries over", "count"), [*found.objects.items(), ("Workloads that wait", found.waiting), *running])
    typer.echo()
    for finding, subjects in sorted(found.findings.items(), key=lambda entry: entry[0].level != "error"):
        rest = len(subjects) - len(subjects[:named])
        print_finding(", ".join(subjects[:named]) + (f" and {rest} more" if rest else ""), finding)
    typer.echo("Nothing stands in the way." if found.is_ok else "Mend the errors before you take over.")


@app.command()
def config(kueue_config: KueueConfig = None, kubeconfig: Kubeconfig = None, context: Context = None) -> None:
    """Print the configuration with which the hub takes over: Kueue's, without the keys that have no effect."""
    from hub.install.from_kueue.configuration import TakeoverConfig

    print_data(with_manager(kubeconfig, context, lambda m: TakeoverConfig.of(m, kueue_config)).document, Format.YAML)


@app.command()
def back(config_file: ConfigFile = None, kubeconfig: Kubeconfig = None, context: Context = None) -> None:
    """With the hub stopped, prepare the unfinished jobs for Kueue's return. Safe to repeat."""
    from hub.config import load
    from hub.install.from_kueue.way_back import hand_back
    from hub.jobs.registry import JobKinds

    config, _ = load(config_file)
    count = with_manager(kubeconfig, context, lambda manager: hand_back(manager, JobKinds(config), config.namespace))
    typer.echo(f"Workloads that are ready for Kueue: {count}. Now put its webhooks back, and run `hub uninstall`.")
