"""On seeded fleets whose jobs keep to their limits, a reserved start never moves later.

Each world is replayed by the real scheduler. The judge reads only the records that it made.
"""

import os
import random
from collections import Counter
from dataclasses import replace
from unittest import mock

import pytest

from hub.lifecycle.model.causes import Reason
from hub.lifecycle.model.records import State
from hub.scheduling.config.policy import Cohort, Quota
from hub.scheduling.planning.calendar import Calendar
from tests.scheduling.planning.timetable import Timetable, hours_of, window
from tests.scheduling.small_fleet import PLAIN, RACKED, flavor, gang, hosts, queue
from tests.support.objects.values import GPU, pods

WORLDS = int(os.environ.get("HUB_TEST_WORLDS", "60"))
_HOSTS = ("a1x", "a1y", "a2x", "a2y", "b1x")


class World:
    """Up to three queues, which share a cohort's quota or only the workers. Priorities fall, if they differ at all."""

    def __init__(self, seed):
        chance = self._chance = random.Random(seed)
        self._flavors = chance.choice([(PLAIN,), (PLAIN,), (RACKED,), (flavor("a", block="a"), flavor("b", block="b"))])
        workers = {
            f"w{number}": hosts(**{name: chance.choice([4, 8]) for name in chance.sample(_HOSTS, chance.randint(2, 4))})
            for number in range(chance.randint(RACKED in self._flavors, 3))
        }
        names, is_pooled = [f"q{number}" for number in range(chance.randint(1, 3))], chance.random() < 0.5
        within = chance.choice(["Never", "LowerPriority"])
        queues = [
            queue(name, 0 if is_pooled else chance.choice([16, 24, 64]), *self._flavors, within=within)
            for name in names
        ]
        queues = [
            replace(each, cohort="all" if is_pooled else None, backfills=not number or chance.random() < 0.6)
            for number, each in enumerate(queues)
        ]
        pool = Cohort(quotas={(each.name, GPU): Quota(chance.choice([16, 32]) * 1000) for each in self._flavors})
        closed = {name: (window(at := chance.randint(2, 20), at + 2),) for name in workers if chance.random() < 0.2}
        offers = {name: 16 for name in workers if chance.random() < 0.2}
        self.table = Timetable(queues, workers, cohort=pool, maintenance=closed, offers=offers)
        self._submit(names, falling=len(names) == 1 and chance.random() < 0.5)

    def _submit(self, queues, *, falling):
        chance, arrives, priority = self._chance, 0, 0
        for number in range(40):
            arrives += chance.choice([0, 0.25, 0.25, 1])
            priority -= falling and chance.random() < 0.1
            runs = chance.choice([0.25, 0.5, 1, 2, 3, 6])
            limit = runs * chance.choice([1, 1, 1.5, 3])
            options = {"arrives": arrives, "limit": limit, "priority": priority, "queue": chance.choice(queues)}
            self.table.submit(f"job{number}", 0, runs, pod_sets=self._pod_sets(), **options)

    def _pod_sets(self):
        chance = self._chance
        size, gpus = chance.choice([(1, 1), (1, 1), (1, 2), (1, 4), (1, 8), (2, 4), (3, 2), (2, 8), (4, 4)])
        if RACKED in self._flavors and chance.random() < 0.5:
            return [gang(size, gpus, **{chance.choice(["required", "preferred"]): chance.choice(["rack", "block"])})]
        if size > 2 and chance.random() < 0.3:
            return [replace(pods(size, gpu=gpus), min_count=2)]
        return [pods(size, gpu=gpus), *([pods(1, "launcher", gpu=1)] if chance.random() < 0.15 else [])]


def broken_promises(table):
    for name, starts in table.reserved.items():
        hours = [*table.reserved_hours(name), table.starts.get(name)]
        if starts and (None in hours or hours != sorted(hours, reverse=True)):
            yield f"{name} was to start at {hours[:-1]}, and started at {hours[-1]}"


@pytest.mark.parametrize("first", range(0, WORLDS, WORLDS // 2))
def test_with_true_limits_and_no_arrival_of_higher_priority_a_reserved_start_never_moves_later(first):
    seen = Counter()
    for seed in range(first, first + WORLDS // 2):
        table = World(seed).table.run()
        assert list(broken_promises(table)) == [], f"seed {seed}"
        assert not any(change.new.cause.reason is Reason.WORKER_DRAINED for change in table.changes), f"seed {seed}"
        seen["reserved"] += sum(map(bool, table.reserved.values()))
        seen["moved earlier"] += sum(len(starts) > 1 for starts in table.reserved.values())
        seen["passed"] += sum(_passes_a_start(table, change) for change in table.changes)
    assert min(seen.values()) > WORLDS


def _passes_a_start(table, change):
    if change.new.state is not State.RUNNING or change.old.state is not State.PENDING:
        return False
    arrival = int(change.new.key.name.removeprefix("job"))
    earlier = (name for name, starts in table.reserved.items() if starts and int(name.removeprefix("job")) < arrival)
    return any(table.starts[name] > hours_of(change.at) for name in earlier)


def test_the_judge_notices_a_scheduler_that_lets_everyone_pass():
    with mock.patch.object(Calendar, "_binding", return_value=[]):
        assert any(any(broken_promises(World(seed).table.run())) for seed in range(5))
