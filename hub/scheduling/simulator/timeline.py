"""The stories of a replay over time, in steps of equal length."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import accumulate

from hub.scheduling.simulator.replay import Story

_Spell = tuple[timedelta, timedelta, float]
"""From when until when something has a value."""


@dataclass(frozen=True)
class Timeline:
    length: timedelta
    steps: int

    def waits(self, stories: Iterable[Story]) -> list[list[float]]:
        """In seconds, of the finished workloads that were submitted in each step."""
        found: list[list[float]] = [[] for _ in range(self.steps)]
        for story in stories:
            if story.has_ended and (wait := story.wait) is not None:
                found[min(self.steps - 1, int(self._place(story.submitted)))].append(wait.total_seconds())
        return found

    def waiting(self, stories: Iterable[Story]) -> dict[str, list[float]]:
        """By ClusterQueue, how many wait on average."""
        spells = defaultdict[str, list[_Spell]](list)
        for story in stories:
            spells[story.stream.cluster_queue] += self._pending(story)
        return {queue: self._means(own) for queue, own in sorted(spells.items())}

    def use(self, stories: Iterable[Story], resource: str) -> dict[str, list[float]]:
        """By ClusterQueue, the mean of the quota that it holds in all flavors."""
        spells = defaultdict[str, list[_Spell]](list)
        for story in stories:
            for run in story.runs:
                amount = sum(amount for (_, held), amount in run.held.items() if held == resource)
                spells[story.stream.cluster_queue].append((run.start, run.end, amount))
        return {queue: self._means(own) for queue, own in sorted(spells.items())}

    def _pending(self, story: Story) -> Iterator[_Spell]:
        since = story.submitted
        for run in story.runs:
            yield since, run.start, 1
            since = run.end
        if not story.has_ended:
            yield since, self.length, 1

    def _means(self, spells: Sequence[_Spell]) -> list[float]:
        """A change counts in part for the step in which it falls, and in full from the next."""
        changes = [0.0] * (self.steps + 2)
        for start, end, value in spells:
            for time, change in ((start, value), (end, -value)):
                step, into = divmod(self._place(time), 1)
                changes[int(step)] += change * (1 - into)
                changes[int(step) + 1] += change * into
        return [max(0.0, mean) for mean in accumulate(changes[: self.steps])]

    def _place(self, time: timedelta) -> float:
        return self.steps * (time / self.length) if self.length else 0
