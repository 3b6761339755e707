"""How far a run has come, on stderr. A short run shows nothing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from hub import clock
from hub.api.text import one_line
from hub.cli.simulate.result import span
from hub.cli.terminal.output import note

_QUIET_SECONDS = 1
_BAR_SECONDS = 0.1
_LINE_SECONDS = 10


@contextmanager
def progress_of(name: str, total: int) -> Iterator[Callable[[int, timedelta], None]]:
    """Gives what to call with the workloads that have ended, and the simulated time. A log gets lines, not a bar."""
    console = Console(stderr=True)
    progress = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TextColumn("workloads, {task.fields[simulated]} simulated"),
        TimeRemainingColumn(),
        console=console,
        auto_refresh=False,
        transient=True,
    )
    task = progress.add_task(one_line(name), total=total, simulated="")
    due = clock.monotonic() + (_QUIET_SECONDS if console.is_interactive else _LINE_SECONDS)

    def show(ended: int, simulated: timedelta) -> None:
        nonlocal due
        if (now := clock.monotonic()) < due:
            return
        due = now + (_BAR_SECONDS if console.is_interactive else _LINE_SECONDS)
        if console.is_interactive:
            progress.update(task, completed=ended, simulated=span(simulated.total_seconds()))
            progress.start()
            progress.refresh()
        else:
            note(f"{name}: {ended} of {total} workloads, {span(simulated.total_seconds())} simulated")

    try:
        yield show
    finally:
        if progress.live.is_started:
            progress.stop()
