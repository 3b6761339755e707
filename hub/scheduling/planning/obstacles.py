"""The refusal of a workload that would fit if nothing were booked."""

from collections.abc import Sequence
from datetime import datetime

from hub.lifecycle.model.causes import Cause, Reason
from hub.scheduling.assignment import NoFit
from hub.scheduling.config.policy import Window
from hub.scheduling.planning.bookings import Booking

_OBSTACLES_NAMED = 3
_KEPT = "What is free now is needed later, and it has no time limit that ends before then"


def kept_for_others(
    no_fit: NoFit, bookings: Sequence[Booking], closures: Sequence[tuple[Window, str]], now: datetime
) -> NoFit:
    obstacles = sorted([*((each.window, each.what) for each in bookings), *closures], key=lambda each: each[0].start)
    if not obstacles:
        return no_fit
    listed = list(dict.fromkeys(what for _, what in obstacles))
    more = f"; and {len(listed) - _OBSTACLES_NAMED} more" if len(listed) > _OBSTACLES_NAMED else ""
    message = f"{_KEPT}: {'; '.join(listed[:_OBSTACLES_NAMED])}{more}"
    # A reserved start ends by a decision, which wakes the scheduler. These end by the clock.
    windows = [*(each.window for each in bookings if each.job is None), *(window for window, _ in closures)]
    return NoFit(
        Cause(Reason.KEPT_FOR_OTHERS, message),
        for_room=True,
        until=min(filter(None, (no_fit.until, *(window.end for window in windows))), default=None),
        unless_ends_by=max((each.start for each, _ in obstacles if each.start > now), default=None),
    )
