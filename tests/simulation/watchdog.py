"""Interrupts a seed that hangs. Code that never awaits stops the virtual clock, so no timer of the loop could.

It counts CPU time, which a loaded machine does not stretch.
"""

import signal
import traceback
from contextlib import contextmanager

_AGAIN_SECONDS = 5
_FRAMES_SHOWN = 15


class Hang(BaseException):
    """Not an Exception, which the hub would put down to a workload and go on."""


@contextmanager
def interrupted_after(cpu_seconds, on_hang):
    def interrupt(_, frame):
        hang = Hang(f"it hangs, in\n{''.join(traceback.format_stack(frame, _FRAMES_SHOWN))}")
        on_hang(hang)
        raise hang

    earlier = signal.signal(signal.SIGPROF, interrupt)
    signal.setitimer(signal.ITIMER_PROF, cpu_seconds, _AGAIN_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, earlier)
