"""Which receivers a job, a queue or a worker has chosen for its notifications, and for which events."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum
from functools import lru_cache

from hub.api import keys
from hub.api.extensions.syntax import (
    between_commas_or_lines,
    is_dns_subdomain,
)
from hub.config import duration

MOST_RECEIVERS = 5

_LONGEST_TEXT = 2000
_DEFAULT_WAIT = timedelta(hours=1)
_LONGEST_WAIT = timedelta(days=3650)
_ENDED = "ended"


class Choice(StrEnum):
    """A word of the annotation notify-on."""

    SUCCEEDED = "succeeded"
    FAILED = "failed"
    DELETED = "deleted"
    WAITING = "waiting"
    BUDGET = "budget"
    EACH_JOB = "each-job"
    """The jobs of a submission are reported one by one, and not as a whole."""


ENDINGS = (Choice.SUCCEEDED, Choice.FAILED, Choice.DELETED)


@dataclass(frozen=True, slots=True)
class Events:
    choices: tuple[Choice, ...] = (*ENDINGS, Choice.BUDGET)
    waiting_seconds: int | None = None
    """How long a wait is too long."""


@dataclass(frozen=True, slots=True)
class Subscription:
    receivers: tuple[str, ...]
    events: Events = Events()

    @staticmethod
    def of(annotations: Mapping[str, str]) -> "Subscription | None":
        """It never raises. If events that cannot be read have slipped past the webhook, the default ones apply."""
        if not (receivers := annotations.get(keys.NOTIFY)):
            return None
        # The cache keeps its arguments, so it gets no more of them than shows that they are too long.
        return _subscription(receivers[: _LONGEST_TEXT + 1], annotations.get(keys.NOTIFY_ON, "")[: _LONGEST_TEXT + 1])


@lru_cache(maxsize=256)
def _subscription(receivers: str, chosen: str) -> Subscription | None:
    events = Events()
    with suppress(ValueError):
        events = parse_events(chosen) if chosen else events
    with suppress(ValueError):
        return Subscription(parse_receivers(receivers), events)
    return None


def parse_receivers(text: str) -> tuple[str, ...]:
    """No error repeats the text, since someone may have written an address here."""
    names = tuple(dict.fromkeys(_words(text)))
    if not names or not all(map(is_dns_subdomain, names)):
        raise ValueError("must be a comma-separated list of receivers' names, such as team-chat; admins set addresses")
    if len(names) > MOST_RECEIVERS:
        raise ValueError(f"it names {len(names)} receivers, and may name {MOST_RECEIVERS}")
    return names


def parse_events(text: str) -> Events:
    chosen: set[Choice] = set()
    seconds = None
    for word in _words(text):
        name, has_value, value = (part.strip() for part in word.partition("="))
        if name == Choice.WAITING:
            if seconds:
                raise ValueError("it has waiting twice")
            seconds = _seconds(duration(value[:100]) if has_value else _DEFAULT_WAIT)
        elif word not in (_ENDED, *Choice):
            raise ValueError(f"{word[:100]!r} must be one of {_ENDED}, {', '.join(Choice)}, or as waiting=2h")
        chosen.update(ENDINGS if name == _ENDED else [Choice(name)])
    if not chosen:
        raise ValueError("it must name events, such as failed,waiting=2h")
    if Choice.EACH_JOB in chosen and chosen.isdisjoint(ENDINGS):
        raise ValueError(f"{Choice.EACH_JOB} needs one of {_ENDED}, {', '.join(ENDINGS)} beside it")
    return Events(tuple(each for each in Choice if each in chosen), seconds)


def parse_events_of_a_job(text: str) -> Events:
    if Choice.BUDGET in (events := parse_events(text)).choices:
        raise ValueError(f"{Choice.BUDGET} can be chosen only on the queue that has the budget")
    return events


def _seconds(wait: timedelta) -> int:
    if not timedelta(seconds=1) <= wait <= _LONGEST_WAIT:
        raise ValueError("the time of waiting must be from 1s to 3650d")
    return wait // timedelta(seconds=1)


def _words(text: str) -> list[str]:
    if len(text) > _LONGEST_TEXT:
        raise ValueError(f"it may have {_LONGEST_TEXT} characters")
    return between_commas_or_lines(text)
