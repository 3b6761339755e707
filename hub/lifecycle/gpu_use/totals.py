"""Adding up an attempt's samples, and judging whether it is idle. Time without a reading is neither busy nor idle."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from statistics import fmean
from typing import NamedTuple

from hub.api.resources import Key
from hub.config import GpuUse
from hub.lifecycle.gpu_use.dcgm import Pod, Reading

_HOUR = timedelta(hours=1)


@dataclass(frozen=True, slots=True)
class Sample:
    """All readings of one attempt at one moment."""

    at: datetime
    readings: tuple[Reading, ...]
    is_complete: bool
    """Every GPU that its pods hold has a reading."""
    started_at: datetime
    price: Decimal | None
    """Of one of its GPUs for an hour."""

    @property
    def memory_gib(self) -> float | None:
        return _most(reading.memory_gib for reading in self.readings)


class Hours(NamedTuple):
    gpu_hours: float = 0
    busy_gpu_hours: float = 0
    """Each weighted by its utilization."""
    idle_gpu_hours: float = 0


@dataclass(frozen=True, slots=True)
class Totals:
    sampled_from: datetime
    sampled_at: datetime
    gpu_hours: float
    busy_gpu_hours: float
    idle_gpu_hours: float
    idle_cost: Decimal | None
    peak_memory_gib: float | None
    gpus: int
    """This and the next two are of the latest sample."""
    utilization: float
    memory_gib: float | None
    idle_since: datetime | None
    listed_until: datetime | None
    """It counts as an idle job until then, so that it leaves the list by itself when its samples stop."""


def sample_of(
    pods: Mapping[Key, Pod],
    by_pod: Mapping[Key, list[Reading]],
    at: datetime,
    started_at: datetime,
    price: Decimal | None,
) -> Sample | None:
    readings = tuple(reading for key in pods for reading in by_pod.get(key, ()))
    is_complete = all(len(by_pod.get(key, ())) >= pod.gpus for key, pod in pods.items())
    return Sample(at, readings, is_complete, started_at, price) if readings else None


def added(before: Totals | None, sample: Sample, settings: GpuUse) -> tuple[Totals, Hours] | None:
    """The new totals, and the sample's part of them. None if another leader has counted its time already."""
    span = min(settings.interval, sample.at - (before.sampled_at if before else sample.started_at))
    if span <= timedelta():
        return None
    utilizations = [reading.utilization for reading in sample.readings]
    idle_gpus = sum(each < settings.idle_percent for each in utilizations)
    hours = Hours(*(gpus * (span / _HOUR) for gpus in (len(utilizations), sum(utilizations) / 100, idle_gpus)))
    so_far = Hours(before.gpu_hours, before.busy_gpu_hours, before.idle_gpu_hours) if before else Hours()
    idle_cost = before.idle_cost if before else None
    if sample.price is not None:
        idle_cost = (idle_cost or 0) + sample.price * Decimal(repr(hours.idle_gpu_hours))
    is_idle = sample.is_complete and idle_gpus == len(utilizations)
    idle_since = _idle_since(before, sample.at, settings) if is_idle else None
    is_listed = idle_since is not None and sample.at - idle_since >= settings.idle_after
    totals = Totals(
        sampled_from=before.sampled_from if before else sample.at - span,
        sampled_at=sample.at,
        gpu_hours=so_far.gpu_hours + hours.gpu_hours,
        busy_gpu_hours=so_far.busy_gpu_hours + hours.busy_gpu_hours,
        idle_gpu_hours=so_far.idle_gpu_hours + hours.idle_gpu_hours,
        idle_cost=idle_cost,
        peak_memory_gib=_most([sample.memory_gib, before.peak_memory_gib if before else None]),
        gpus=len(utilizations),
        utilization=fmean(utilizations),
        memory_gib=sample.memory_gib,
        idle_since=idle_since,
        listed_until=sample.at + settings.longest_gap if is_listed else None,
    )
    return totals, hours


def _idle_since(before: Totals | None, now: datetime, settings: GpuUse) -> datetime:
    """It may have been busy during a long gap in the samples."""
    if before and before.idle_since and now - before.sampled_at <= settings.longest_gap:
        return before.idle_since
    return now


def _most(amounts: Iterable[float | None]) -> float | None:
    return max((amount for amount in amounts if amount is not None), default=None)
