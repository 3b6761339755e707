"""Jobs that have not ended, and never will unless someone steps in."""

from hub.lifecycle.model.causes import UNMET_DEPENDENCIES, Reason
from hub.lifecycle.model.records import WAITING

_OF_THE_JOB_ITSELF = (Reason.TIME_LIMIT_TOO_LONG, Reason.WRONG_MANAGED_BY)


def is_dead_end(state: str, reason: str) -> bool:
    """A hold or a stopped queue is none: whoever made it means to lift it."""
    why = Reason(reason)
    return state in WAITING and (why in (*UNMET_DEPENDENCIES, *_OF_THE_JOB_ITSELF) or why.is_automatic_deactivation)
