"""What came of the load under one policy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta

from hub.cli.simulate.inputs import Experiment
from hub.scheduling.simulator.figures import Figures
from hub.scheduling.simulator.replay import Story


@dataclass(frozen=True)
class Result:
    experiment: Experiment
    length: timedelta
    by_queue: Mapping[str, Figures]
    overall: Figures
    stories: Sequence[Story]
    """In the order of the load. They are kept only if a file needs them."""

    @property
    def name(self) -> str:
        return self.experiment.name


def span(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    size, unit = next(((n, u) for n, u in ((86400, "d"), (3600, "h"), (60, "m")) if seconds >= 2 * n), (1, "s"))
    return f"{seconds / size:.1f}{unit}"
