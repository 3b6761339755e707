"""What the stories of a replay add up to."""

import math
from collections import Counter
from dataclasses import dataclass, field
from datetime import timedelta

from hub.lifecycle.model.records import State
from hub.scheduling.config.policy import Slot
from hub.scheduling.simulator.replay import Story


@dataclass
class Figures:
    """Of some workloads, such as those of one ClusterQueue."""

    submitted: int = 0
    finished: int = 0
    out_of_time: int = 0
    """Of the finished, those that their time limit ended."""
    preempted: int = 0
    waits: list[float] = field(default_factory=list)
    """Seconds spent pending, over all attempts, of each workload that finished."""
    used: Counter[Slot] = field(default_factory=Counter)
    """Thousandths times microseconds."""
    stuck: str | None = None
    """Why the last of those that did not finish still waits."""

    def add(self, story: Story) -> None:
        self.submitted += 1
        self.preempted += story.preemptions
        for run in story.runs:
            for slot, amount in run.held.items():
                self.used[slot] += amount * ((run.end - run.start) // timedelta.resolution)
        if not story.has_ended or (wait := story.wait) is None:
            self.stuck = story.cause.message
            return
        self.finished += 1
        self.out_of_time += story.state is State.FAILED
        self.waits.append(wait.total_seconds())

    @property
    def mean_wait(self) -> float | None:
        return math.fsum(self.waits) / len(self.waits) if self.waits else None

    def wait(self, fraction: float) -> float | None:
        """The wait that this part of the finished workloads did not exceed."""
        self.waits.sort()
        return self.waits[math.ceil(fraction * len(self.waits)) - 1] if self.waits else None
