"""Runs the load under each policy, and writes what was asked for."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, TextIO

from hub.api.meta import timestamp
from hub.cli.simulate import page, per_workload, summary
from hub.cli.simulate.inputs import Experiment, Sources, experiments_of
from hub.cli.simulate.progress import progress_of
from hub.cli.simulate.result import Result
from hub.cli.terminal.output import warn
from hub.errors import ConfigError
from hub.scheduling.config.policy import Window
from hub.scheduling.simulator.figures import Figures
from hub.scheduling.simulator.fleet import SimulatedFleet
from hub.scheduling.simulator.replay import Replay

_Writer = Callable[[Sequence[Result], TextIO], None]


def simulate(sources: Sources, rows_file: Path | None, chart_file: Path | None, *, as_json: bool) -> None:
    asked: list[tuple[Path | None, _Writer]] = [(rows_file, per_workload.write), (chart_file, page.write)]
    writers = [(file, write) for file, write in asked if file]
    experiments = experiments_of(sources)
    _check_outputs([file for file, _ in writers], sources.files)
    try:
        results = [_run(experiment, keeps_stories=bool(writers)) for experiment in experiments]
    except OverflowError:
        raise ConfigError(f"{sources.load or sources.trace}: the load would last for thousands of years") from None
    for warning in dict.fromkeys(warning for result in results for warning in _windows_outside(result)):
        warn(warning)
    for file, write in writers:
        with _opened(file, "w") as stream:
            write(results, stream)
    (summary.print_json if as_json else summary.print_table)(results)


def _run(experiment: Experiment, *, keeps_stories: bool) -> Result:
    scenario, streams = experiment.scenario, experiment.streams
    fleet = SimulatedFleet(scenario.workers)
    replay = Replay(scenario.policy, experiment.config, streams, experiment.time_to_stop, fleet, experiment.start)
    by_queue, overall, stories = defaultdict[str, Figures](Figures), Figures(), []
    with progress_of(experiment.name, sum(stream.count for stream in streams)) as show:
        for story in replay.run():
            by_queue[story.stream.cluster_queue].add(story)
            overall.add(story)
            stories += [story] if keeps_stories else []
            show(overall.submitted, replay.length)
    stories.sort(key=lambda story: (story.entry, story.number))
    return Result(experiment, replay.length, dict(sorted(by_queue.items())), overall, stories)


def _windows_outside(result: Result) -> Iterator[str]:
    policy, start = result.experiment.scenario.policy, result.experiment.start
    simulated = Window(start, start + result.length)
    subjects = [(f"Reservation {each.name}", [each.window]) for each in policy.reservations]
    subjects += [(f"the maintenance of worker {name}", list(windows)) for name, windows in policy.maintenance.items()]
    for subject, windows in subjects:
        if not any(map(simulated.overlaps, windows)):
            times = f"{timestamp(simulated.start)} to {timestamp(simulated.end)}"
            yield f"{subject} is outside the simulated time, {times}; --start moves that"


def _check_outputs(outputs: Sequence[Path], inputs: Sequence[Path]) -> None:
    """Before a run that may take minutes."""
    taken = list(inputs)
    for file in outputs:
        with _opened(file, "a"):
            if file.is_file() and any(map(file.samefile, taken)):
                raise ConfigError(f"{file}: the simulation uses that file already; choose another to write")
        taken.append(file)


@contextmanager
def _opened(file: Path, mode: Literal["a", "w"]) -> Iterator[TextIO]:
    try:
        with file.open(mode, encoding="utf-8", errors="backslashreplace", newline="") as stream:
            yield stream
    except BrokenPipeError:
        raise
    except OSError as error:
        raise ConfigError(f"{file}: cannot write it: {error.strerror}") from None
