"""Remembering the workers that did not run a job, so that others are tried first."""

from dataclasses import replace
from datetime import datetime

from hub.lifecycle.backoff import delay_after
from hub.lifecycle.records import Setback


def after(earlier: tuple[Setback, ...], worker: str, message: str, now: datetime) -> tuple[Setback, ...]:
    count = 1 + sum(setback.count for setback in earlier if setback.worker == worker)
    others = (setback for setback in earlier if setback.worker != worker)
    return (*others, Setback(worker, count, message, now + delay_after(count)))


def at(setbacks: tuple[Setback, ...], now: datetime) -> tuple[Setback, ...]:
    return tuple(replace(s, until=None) if s.until and s.until <= now else s for s in setbacks)
