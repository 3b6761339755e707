"""The options of `hub simulate`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from hub.cli.options import DAY_HELP, AllNamespaces, ConfigFile, Context, Kubeconfig, Namespace, day_of
from hub.errors import ConfigError

_TRACE, _HISTORY, _COMPARING = "A trace", "The fleet's history", "A second policy"


class SimulationFormat(StrEnum):
    TABLE = "table"
    JSON = "json"


def simulate(
    queues: Annotated[
        list[Path],
        typer.Option("--filename", "-f", metavar="FILE", help="Queues, flavors and cohorts. Can be repeated."),
    ],
    load: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Workloads and workers; see docs/simulate.md.")
    ] = None,
    config_file: ConfigFile = None,
    output: Annotated[SimulationFormat, typer.Option("--output", "-o")] = SimulationFormat.TABLE,
    start: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Such as 2027-01-31T18:00:00Z. Default: that of the load, else now."),
    ] = None,
    per_workload: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a CSV with a row for each workload.")
    ] = None,
    chart: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw waits and use over time, as HTML.")] = None,
    compare: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Manifests that replace or add to those of -f.", rich_help_panel=_COMPARING),
    ] = None,
    compare_config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="In place of --config.", rich_help_panel=_COMPARING)
    ] = None,
    trace: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A CSV with a row for each job.", rich_help_panel=_TRACE)
    ] = None,
    queue: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="For rows that name none. Default: the only one.", rich_help_panel=_TRACE),
    ] = None,
    gpu_resource: Annotated[
        str, typer.Option(metavar="NAME", help="What num_gpu counts.", rich_help_panel=_TRACE)
    ] = "nvidia.com/gpu",
    gpus_per_pod: Annotated[
        int, typer.Option(metavar="N", min=1, help="A larger job is several pods.", rich_help_panel=_TRACE)
    ] = 8,
    history: Annotated[
        bool, typer.Option("--history", help="Replay the jobs that have ended.", rich_help_panel=_HISTORY)
    ] = False,
    first: Annotated[
        str | None,
        typer.Option("--from", metavar="DAY", help=f"{DAY_HELP} Default: 30 days.", rich_help_panel=_HISTORY),
    ] = None,
    last: Annotated[
        str | None, typer.Option("--to", metavar="DAY", help="It counts too. Default: today.", rich_help_panel=_HISTORY)
    ] = None,
    namespace: Namespace = None,
    everywhere: AllNamespaces = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Run the scheduler on a virtual clock, and report waits, usage and preemptions per queue."""
    from hub.cli.simulate import inputs, run
    from hub.cli.simulate.history import History
    from hub.scheduling.simulator.trace import TraceRules

    if trace and history:
        raise ConfigError("give --trace or --history, not both")
    if (first or last or namespace or everywhere) and not history:
        raise ConfigError("--from, --to, -n and -A choose from the fleet's history, so they need --history")
    rules = TraceRules(queue, gpu_resource, gpus_per_pod)
    if rules != TraceRules() and not trace:
        raise ConfigError(
            "--queue, --gpu-resource and --gpus-per-pod are for the rows of a trace, so they need --trace"
        )
    days = (day_of("--from", first), day_of("--to", last))
    sources = inputs.Sources(
        queues,
        config_file,
        compare or [],
        compare_config,
        load,
        trace,
        rules,
        History(kubeconfig, context, namespace, everywhere, *days) if history else None,
        start,
    )
    run.simulate(sources, per_workload, chart, as_json=output is SimulationFormat.JSON)
