"""Setting status conditions so that an unchanged fact yields an unchanged list, and so no write."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from hub.api.meta import timestamp
from hub.api.model import Json

_LONGEST_MESSAGE = 32768


@dataclass(frozen=True, slots=True)
class Verdict:
    """What a condition says, without its type and time."""

    holds: bool
    reason: str
    message: str


def find(conditions: Iterable[Json], type_: str) -> Json | None:
    return next((condition for condition in conditions if condition["type"] == type_), None)


def is_true(conditions: Iterable[Json], type_: str) -> bool:
    return any(c["type"] == type_ and c["status"] == "True" for c in conditions)


def with_condition(
    conditions: Sequence[Json], type_: str, verdict: Verdict, now: datetime, generation: int | None = None
) -> list[Json]:
    """Other conditions are kept, and the transition time moves only when the status does."""
    old = find(conditions, type_)
    status = str(verdict.holds)
    since = old.get("lastTransitionTime") if old and old["status"] == status else None
    new: Json = {
        "type": type_,
        "status": status,
        "reason": verdict.reason,
        "message": verdict.message[:_LONGEST_MESSAGE],
        "lastTransitionTime": since or timestamp(now),
    }
    if generation is not None:
        new["observedGeneration"] = generation
    return [new if c is old else c for c in conditions] if old else [*conditions, new]
