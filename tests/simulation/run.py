"""One seed, from an empty database to rest. The same seed and size give the same run."""

import asyncio
import contextvars
import gc
import sys
import traceback
import uuid
from collections import Counter
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import datetime
from random import Random
from types import SimpleNamespace
from unittest import mock

import structlog

from hub import clock, ids
from hub.controllers.cycle import cycle
from hub.controllers.notifications import delivery
from tests.simulation.actors import notifications
from tests.simulation.actors.budgets import Budgets, head_start
from tests.simulation.actors.chains import Chains
from tests.simulation.actors.plans import Plans
from tests.simulation.actors.tenants import Tenants
from tests.simulation.checkers.checker import Checker
from tests.simulation.faults import Faults, chosen_kinds
from tests.simulation.infrastructure.loop import PROCESS, VirtualLoop
from tests.simulation.story import Story
from tests.simulation.watchdog import Hang, interrupted_after
from tests.simulation.world import World

_SECONDS_PER_FAULT = 2.5
_JOBS_A_SECOND_PER_NODE = 0.4
# The longest backoffs, of a worker's connection and of a failed placement, are about five minutes.
_SETTLING_SECONDS = 900
_MOST_TURNS_A_SECOND = 20_000
# A seed of the default size needs two or three.
_CPU_SECONDS = 60
_CPU_SECONDS_PER_JOB_OR_FAULT = 1
FEATURES = ("plans", "chains", "pods", "budgets")
_BATCHES = (cycle._BATCH, cycle._BATCH, 3)


@dataclass
class Outcome:
    seed: int
    jobs: int
    faults: int
    seconds: float
    violations: list[str]
    story: list[str]
    """All of it, or after a violation what concerns the jobs involved."""
    digest: str
    seen: Counter

    def __str__(self):
        return "\n".join((f"Seed {self.seed}:", *self.story, *self.violations))


def simulate(postgres, seed, jobs=16, faults=8, kinds=None, mix=None, features=None):
    """Unless `features` says which it has, the seeds take turns with them."""
    features = (FEATURES[seed % len(FEATURES)],) if features is None else features
    patience = _CPU_SECONDS + _CPU_SECONDS_PER_JOB_OR_FAULT * (jobs + faults)
    try:
        return _on_virtual_time(seed, patience, _Run.among_faults, postgres, jobs, faults, kinds, mix, features)
    except Hang as hang:
        return Outcome(seed, jobs, faults, 0, [f"P7: {hang}"], [], "", Counter())


def play(postgres, scenario, settings=()):
    """Awaits `scenario(world)`, with one replica and no faults."""
    try:
        return _on_virtual_time(0, _CPU_SECONDS, _Run.as_scripted, postgres, scenario, settings)
    except Hang as hang:
        raise AssertionError(str(hang)) from None


def _on_virtual_time(seed, patience, main, *arguments):
    with _libraries_on_virtual_time(), _without_garbage_collection(), _batches_of(_BATCHES[seed % len(_BATCHES)]):
        return _on_a_new_loop(seed, patience, main, *arguments)


def _on_a_new_loop(seed, patience, main, *arguments):
    """Once this returns, nothing refers to the seed's world, so the collection that follows frees it."""
    loop = VirtualLoop()
    try:
        run = _Run(loop, seed, Story(loop))
        with interrupted_after(patience, run.hangs):
            return contextvars.copy_context().run(run.to_its_end, main, *arguments)
    finally:
        loop.close()


class _Run:
    def __init__(self, loop, seed, story):
        self._loop = loop
        self._seed = seed
        self._story = story
        self._random = Random(seed)
        self._checker = None

    def hangs(self, hang):
        """The hub may swallow the interruption, and the seed must fail all the same."""
        if self._checker:
            self._checker.fail("P7", str(hang))

    def to_its_end(self, main, *arguments):
        clock.SOURCE.set(self._loop)
        ids.SOURCE.set(lambda: uuid.UUID(int=self._random.getrandbits(128), version=4))
        self._loop.set_exception_handler(self._unhandled)
        logging = structlog.get_config()
        structlog.configure(processors=[self._logged], wrapper_class=structlog.make_filtering_bound_logger("info"))
        try:
            return self._loop.run_until_complete(main(self, *arguments))
        finally:
            structlog.configure(**logging)

    async def as_scripted(self, postgres, scenario, settings):
        world = World(self._loop, self._random, postgres, self._story, nodes=2, settings=settings)
        errors = []
        self._checker = SimpleNamespace(fail=lambda promise, what: errors.append(what))
        world.start_replica()
        try:
            await scenario(world)
        finally:
            await world.close()
        assert not errors, errors[0]

    async def among_faults(self, postgres, jobs, count, kinds, mix, features):
        has_plans, has_chains, has_pods, has_budgets = (each in features for each in FEATURES)
        if has_budgets:
            self._loop.epoch -= head_start(self._random)
        seconds = max(count, 4) * _SECONDS_PER_FAULT
        nodes = max(2, round(jobs / seconds / _JOBS_A_SECOND_PER_NODE))
        settings = notifications.SETTINGS if has_budgets else ()
        world = World(
            self._loop, self._random, postgres, self._story, nodes, settings, has_plans=has_plans, has_pods=has_pods
        )
        tenants = Tenants(world, mix)
        plans = Plans(world) if has_plans else None
        chains = Chains(world, tenants) if has_chains else None
        budgets = Budgets(world) if has_budgets else None
        receivers = notifications.Receivers(world, tenants) if has_budgets else None
        self._checker = checker = Checker(world, tenants, plans, chains, budgets)
        faults, kinds = Faults(world, checker), list(kinds or chosen_kinds(self._random))
        for _ in range(self._random.choice((1, 2))):
            world.start_replica()
        checking = asyncio.create_task(checker.run())
        work = [
            asyncio.create_task(each) for each in (tenants.work(jobs, seconds), faults.inject(kinds, count, seconds))
        ]
        work += [asyncio.create_task(each.work(seconds)) for each in (plans, chains, budgets, receivers) if each]
        while not checker.violations and (faults.lasting or not all(task.done() for task in work)):
            await self._a_second(world)
        if not checker.violations:
            await asyncio.gather(*work)
            await self._settle(world, [each for each in (tenants, chains, budgets, receivers) if each])
        violations = list(checker.violations)
        about = [str(job) for job in violations[0].jobs] if violations else None
        story = list(self._story.lines) if about is None else self._story.about(about)
        numbers = (self._seed, len(tenants.jobs), faults.count, self._loop.time())
        outcome = Outcome(*numbers, list(map(str, violations)), story, self._story.digest, checker.seen)
        world.start_replica = lambda: None
        for task in (checking, *work):
            task.cancel()
        await world.close()
        return outcome

    async def _settle(self, world, people):
        world.tell("fault", "there are no more")
        for second in range(_SETTLING_SECONDS):
            for each in people if second % 3 == 0 else ():
                await each.mend()
            await self._a_second(world)
            while not world.database.is_idle:  # noqa: ASYNC110 - virtual time.
                await asyncio.sleep(0.001)
            is_at_rest = next(self._checker.unfinished(), None) is None and not world.network.has_late_calls
            if is_at_rest or self._checker.violations:
                return
        for violation in list(self._checker.unfinished())[:3]:
            self._checker.fail(violation.promise, f"{violation.what}, long after the last fault", *violation.jobs)

    async def _a_second(self, world):
        turns = self._loop.turns
        await asyncio.sleep(1)
        if self._loop.turns > turns + _MOST_TURNS_A_SECOND:
            self._checker.fail("P7", "a loop spins")
        for process in world.processes:
            if process.task.done() and not process.task.cancelled() and not process.was_killed:
                error = "".join(traceback.format_exception(process.task.exception()))
                self._checker.fail("P7", f"{process.name} has ended by itself: {error}")

    def _logged(self, logger, level, entry):
        process, event, error = PROCESS.get(), entry.pop("event"), entry.pop("exc_info", None)
        if process and process.is_alive:
            if "leading" in event:
                process.term_began_at = self._loop.time() if event == "leading" else None
            details = " ".join(f"{name}={value}" for name, value in entry.items())
            # When a cluster goes, all watches and calls fail alike, again and again.
            repeats = (process.name, event, entry["error"]) if "error" in entry else None
            self._story.tell(process.name, f"{event} {details}".strip(), repeats)
            if error:
                trace = traceback.format_exception(error if isinstance(error, BaseException) else sys.exception())
                self._checker.fail("P7", f"{process.name} has met an error that it did not expect: {''.join(trace)}")
        raise structlog.DropEvent

    def _unhandled(self, loop, context):
        error = context.get("exception")
        self._checker.fail("P7", f"{context['message']}: {''.join(traceback.format_exception(error)) if error else ''}")


@contextmanager
def _libraries_on_virtual_time():
    """APScheduler and tenacity read the system's clock, and take no other."""

    class VirtualDatetime(datetime):
        @classmethod
        def now(cls, tz=None):
            return clock.now()

    with ExitStack() as patches:
        for module in ("schedulers.base", "triggers.interval"):
            patches.enter_context(mock.patch(f"apscheduler.{module}.datetime", VirtualDatetime))
        patches.enter_context(mock.patch("tenacity.time", SimpleNamespace(monotonic=clock.monotonic)))
        yield


@contextmanager
def _batches_of(size):
    """With small ones, a few jobs take several commits and make a digest, as thousands do in a real fleet."""
    with mock.patch.object(cycle, "_BATCH", size), mock.patch.object(delivery, "_MOST_IN_A_LANE", min(size, 100)):
        yield


@contextmanager
def _without_garbage_collection():
    """When it runs depends on earlier seeds, and it closes abandoned generators."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
        gc.collect(0)
