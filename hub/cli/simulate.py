"""`hub simulate`: reads the files, runs the simulation and prints its figures."""

import json
import math
import sys
from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from hub import config
from hub.api.model import Json
from hub.api.quantity import UNIT
from hub.errors import ConfigError
from hub.scheduling.config.policy import ClusterQueue
from hub.scheduling.simulator.entries import described, streams_of
from hub.scheduling.simulator.figures import Figures
from hub.scheduling.simulator.load import Load
from hub.scheduling.simulator.replay import Replay
from hub.scheduling.simulator.scenario import policy_of


def simulate(queue_files: Sequence[Path], load_file: Path, config_file: Path | None, *, as_json: bool) -> None:
    settings, warnings = config.load(config_file)
    for warning in warnings:
        print(f"warning: {config_file}: {warning}", file=sys.stderr)
    policy = policy_of([document for file in queue_files for document in config.read_documents(file)], settings)
    load = config.validated(Load, config.read_document(load_file), load_file)
    streams, by_queue = streams_of(described(load.workloads), policy, settings), defaultdict[str, Figures](Figures)
    try:
        replay = Replay(policy, settings, streams, load.time_to_stop)
        for story in replay.run():
            by_queue[story.stream.cluster_queue].add(story)
    except OverflowError:
        raise ConfigError(f"{load_file}: the load would last for thousands of years") from None
    length = replay.length
    rows = [
        _row(policy.cluster_queues[name], figures, length) | {"stuck": figures.stuck}
        for name, figures in sorted(by_queue.items())
    ]
    if as_json:
        print(json.dumps({"seconds": length.total_seconds(), "queues": rows}, indent=2))
    else:
        _print_table(rows, length)


def _row(queue: ClusterQueue, figures: Figures, length: timedelta) -> Json:
    waits, ticks = sorted(figures.waits), length // timedelta.resolution or 1

    def wait(fraction: float) -> float | None:
        return round(waits[math.ceil(fraction * len(waits)) - 1], 3) if waits else None

    usage = [
        {
            "flavor": flavor,
            "resource": resource,
            "mean": used / ticks / UNIT,
            "nominal": queue.quotas[flavor, resource].nominal / UNIT,
        }
        for (flavor, resource), used in sorted(figures.used.items())
    ]
    counts = {"submitted": figures.submitted, "finished": figures.finished, "preemptions": figures.preempted}
    return {
        "name": queue.name,
        **counts,
        "waitSeconds": {"median": wait(0.5), "p95": wait(0.95), "max": wait(1)},
        "usage": usage,
    }


def _print_table(rows: list[Json], length: timedelta) -> None:
    table = Table(
        "QUEUE", "FINISHED", "PREEMPTED", "WAIT p50", "p95", "MAX", "MEAN USE OF NOMINAL", box=None, pad_edge=False
    )
    for row in rows:
        usage = "\n".join(
            f"{u['mean'] / u['nominal']:.0%} {u['resource']} ({u['flavor']})"
            if u["nominal"]
            else f"{u['mean']:.3g} {u['resource']} ({u['flavor']}), all borrowed"
            for u in row["usage"]
        )
        waits = map(_span, row["waitSeconds"].values())
        cells = (row["name"], f"{row['finished']}/{row['submitted']}", str(row["preemptions"]), *waits, usage)
        table.add_row(*map(Text, cells))
    console = Console(highlight=False, markup=False, width=None if Console().is_terminal else 200)
    console.print(table)
    console.print(f"\nSimulated time: {_span(length.total_seconds())}")
    for row in rows:
        if row["finished"] < row["submitted"]:
            console.print(f"In {row['name']}, {row['submitted'] - row['finished']} never ran: {row['stuck']}")


def _span(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    size, unit = next(((n, u) for n, u in ((86400, "d"), (3600, "h"), (60, "m")) if seconds >= 2 * n), (1, "s"))
    return f"{seconds / size:.1f}{unit}"
