"""Takes many worlds through their steps at once, on both sides, and records what each side did.

A step is one arrival or one finish, and lasts until nothing more is admitted or preempted. Victims are released
one at a time, each once its world has settled, so that no two of the test's own writes race with each other.
"""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.differential.worlds import Arrival, World

MOST_RELEASES = 4
"""A workload that is preempted more often in one step is taken to be in an endless round."""
_MOST_MOVES = 12


class Move(NamedTuple):
    """One write, and the world's workloads once it has settled."""

    verb: str
    subject: Arrival | str
    after: dict


@dataclass
class Course:
    """What one side made of a step."""

    before: dict
    preempted_before: Counter = field(default_factory=Counter)
    """How often each workload has been preempted since one that held quota last finished."""
    moves: list[Move] = field(default_factory=list)

    @property
    def after(self):
        return self.moves[-1].after

    @property
    def stopping(self):
        return sorted(name for name, workload in self.after.items() if workload.preempted)

    @property
    def releases(self):
        return Counter(move.subject for move in self.moves if move.verb == "release")

    @property
    def is_endless(self):
        is_long = len(self.moves) >= _MOST_MOVES
        return any(self.releases[name] >= (1 if is_long else MOST_RELEASES) for name in self.stopping)

    @property
    def admitted(self):
        return {name: workload.assignments for name, workload in self.after.items() if workload.assignments}

    @property
    def admissions(self):
        return sum(
            name not in _holders(before) or name == move.subject
            for before, move in zip(self.states, self.moves, strict=False)
            for name in _holders(move.after)
        )

    @property
    def preempted(self):
        """Each victim with its reason."""
        return {(name, seen.preempted) for move in self.moves for name, seen in move.after.items() if seen.preempted}

    @property
    def states(self):
        return [self.before, *(move.after for move in self.moves)]


class Step(NamedTuple):
    world: World
    number: int
    kueue: Course
    hub: Course

    @property
    def agrees(self):
        outcomes = [(course.admitted, course.preempted, course.stopping) for course in (self.kueue, self.hub)]
        return outcomes[0] == outcomes[1]


class _Player:
    """One world on one side. Its generators yield whenever they need a round to pass."""

    def __init__(self, world, side):
        self.world = world
        self.side = side
        self.seen = {}
        self._preempted = Counter()
        self._changed_at = 0

    def play(self, verb, subject):
        if verb == "finish" and self.seen[subject].assignments:
            self._preempted = Counter()
        course = Course(self.seen, self._preempted)
        while True:
            while verb != "submit" and time.monotonic() < self._changed_at + self.side.quiet_seconds:
                yield
            getattr(self.side, verb)(subject)
            yield from self._settle(subject.name if verb == "submit" else subject)
            course.moves.append(Move(verb, subject, self.seen))
            if not course.stopping or course.is_endless:
                self._preempted = self._preempted + course.releases
                return course
            verb, subject = "release", min(course.stopping, key=course.releases.__getitem__)

    def finish_all(self, names):
        if any(self.seen[name].assignments for name in names):
            self._preempted = Counter()
        for name in names:
            self.side.finish(name)
        yield from self._settle(*names)

    def _settle(self, *subjects):
        """Until a round passes in which nothing is admitted or preempted."""
        holders = {name: workload for name, workload in _holders(self.seen).items() if name not in subjects}
        while True:
            earlier, self.seen = self.seen, (yield)[self.side].get(self.world.name, {})
            if self.seen != earlier and _holders(self.seen) != self.seen:
                self._changed_at = time.monotonic()
            if _holders(self.seen) in (holders, self.seen):
                return
            holders = _holders(self.seen)


def _holders(seen):
    return {name: workload for name, workload in seen.items() if workload.assignments}


def _together(plays):
    """Their results, once the slowest has ended."""
    results, observations = {}, None
    while True:
        for play in [play for play in plays if play not in results]:
            try:
                play.send(observations)
            except StopIteration as end:
                results[play] = end.value
        if len(results) == len(plays):
            return [results[play] for play in plays]
        observations = yield


def _play(world, sides, length, steps):
    players = kueue, hub = [_Player(world, side) for side in sides]
    for number in range(length):
        running = _holders(kueue.seen).keys()
        event = world.next_event(running, kueue.seen.keys() - running)
        verb = "submit" if isinstance(event, Arrival) else "finish"
        courses = yield from _together([player.play(verb, event) for player in players])
        steps.append(Step(world, number, *courses))
        while apart := _apart(kueue.seen, hub.seen):
            yield from _together([player.finish_all(apart) for player in players])


def _apart(one, other):
    """Once these have finished on both sides, a world that came out differently can be compared again."""
    return [
        name
        for name in sorted(one)
        if one[name].assignments != other[name].assignments or one[name].preempted or other[name].preempted
    ]


def run(worlds, sides, length):
    """Each `Step` of each world. The sides are Kueue and the hub."""
    steps = []
    plays, observations = [_play(world, sides, length, steps) for world in worlds], None
    with ThreadPoolExecutor(len(sides)) as threads:
        list(threads.map(lambda side: side.set_up(worlds), sides))
        while plays := [play for play in plays if _advances(play, observations)]:
            observations = dict(zip(sides, threads.map(_round, sides), strict=True))
    return steps


def _advances(play, observations):
    try:
        play.send(observations)
    except StopIteration:
        return False
    return True


def _round(side):
    side.mark()
    side.until_marked()
    return side.observe()
