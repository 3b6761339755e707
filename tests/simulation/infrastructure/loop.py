"""An event loop on a virtual clock. It never sleeps, always runs things in one order, and can freeze a process."""

import asyncio
import heapq
import itertools
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta

EPOCH = datetime(2030, 1, 1, tzinfo=UTC)
PROCESS = ContextVar("process", default=None)
"""The replica's process to which a task or a timer belongs."""

# Each turn takes a little time, so that a loop which only yields cannot stop the clock.
_TURN_SECONDS = 1e-5


class _Task(asyncio.Task):
    """asyncio keeps tasks in sets, whose order would otherwise follow their addresses."""

    def __init__(self, coroutine, *, loop, **options):
        self._serial = next(loop.serials)
        super().__init__(coroutine, loop=loop, **options)

    def __hash__(self):
        return self._serial


class VirtualLoop(asyncio.BaseEventLoop):
    """It is also the hub's clock."""

    def __init__(self):
        super().__init__()
        self.serials = itertools.count()
        self.turns = 0
        self.epoch = EPOCH
        self._now = 0.0
        self._timers = []
        self.set_task_factory(lambda loop, coroutine, **options: _Task(coroutine, loop=loop, **options))

    def time(self):
        return self._now

    monotonic = time

    def now(self):
        return self.epoch + timedelta(seconds=self._now)

    def call_at(self, when, callback, *arguments, context=None):
        timer = asyncio.TimerHandle(when, callback, arguments, self, context)
        heapq.heappush(self._timers, (when, next(self.serials), timer))
        return timer

    def thaw(self, process):
        process.is_frozen = False
        self._ready.extend(process.put_off)
        process.put_off.clear()

    def _write_to_self(self):
        """Nothing waits in a selector that would have to be woken."""

    def _run_once(self):
        self.turns += 1
        self._now += _TURN_SECONDS
        ready, timers = self._ready, self._timers
        if not ready:
            while timers[0][2].cancelled():
                heapq.heappop(timers)
            self._now = max(self._now, timers[0][0])
        while timers and timers[0][0] <= self._now:
            ready.append(heapq.heappop(timers)[2])
        for _ in range(len(ready)):
            handle = ready.popleft()
            if handle._cancelled:
                continue
            process = handle._context.get(PROCESS)
            if process and process.is_frozen:
                process.put_off.append(handle)
            else:
                handle._run()
