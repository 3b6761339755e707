"""A trace: a CSV file with a row for each job, which says when it came, how long it ran and how many GPUs it had."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import chain
from typing import NamedTuple, TypeVar

from hub.api import quantity
from hub.config import duration
from hub.errors import ConfigError, InvalidObjectError
from hub.jobs.pods.pod_sets import PodSetSpec
from hub.scheduling.simulator.entries import Entry, whole_seconds
from hub.scheduling.simulator.load import LONGEST_LIMIT, time_of

T = TypeVar("T")

MOST_JOBS = 1_000_000
_REQUIRED = ("submission_time", "duration", "num_gpu")
_OPTIONAL = ("job_id", "queue", "priority", "limit", "pods", "cpu", "memory")
_MOST_GPUS = 1_000_000
_MOST_SECONDS = 10**10
_EPOCH = datetime.fromtimestamp(0, UTC)
_NUMBER = re.compile(r"\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_IN_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}\.[0-9]{3}")


@dataclass(frozen=True)
class TraceRules:
    queue: str | None = None
    """For the rows that name none."""
    gpu: str = "nvidia.com/gpu"
    gpus_per_pod: int = 8


class Trace(NamedTuple):
    entries: list[Entry]
    """Their starts count from the earliest."""
    began_at: datetime | None = None
    """When that was, if the trace says."""
    unknown_columns: tuple[str, ...] = ()


def parse(lines: Iterable[str], rules: TraceRules) -> Trace:
    header, delimiter, rows = _table(iter(lines))
    entries: list[Entry] = []
    has_dates: bool | None = None
    for line, cells in rows:
        if len(entries) == MOST_JOBS:
            raise ConfigError(f"it has more than {MOST_JOBS} jobs, which is the limit")
        row = _Row(line, dict(zip(header, cells, strict=False)), has_decimal_point=delimiter != ";")
        if any(cells[len(header) :]):
            raise ConfigError(f"line {line} has {len(cells)} cells, and the header has {len(header)}")
        if has_dates is None:
            has_dates = bool(re.match(r"[0-9]{4}-", row.cells.get("submission_time", "")))
        entries.append(_entry(row, rules, has_dates=has_dates))
    if not entries:
        raise ConfigError("it has no jobs")
    if re.fullmatch(r"(grand )?(totals?|sum):?", entries[-1].name.lower()):
        raise ConfigError(f"its last row, {entries[-1].name}, looks like a sum; remove it, or rename the job")
    first = min(entry.start for entry in entries)
    return Trace(
        [replace(entry, start=entry.start - first) for entry in entries],
        _EPOCH + first if has_dates else None,
        tuple(name for name in header if name and name not in (*_REQUIRED, *_OPTIONAL)),
    )


def _table(lines: Iterator[str]) -> tuple[list[str], str, Iterator[tuple[int, list[str]]]]:
    """The names of the columns, what is between them, and each row that is not empty with the number of its line."""
    skipped, first = next(((n, line) for n, line in enumerate(lines) if line.strip(" ,;\t\r\n")), (0, ""))
    delimiter = max(",;\t", key=first.count)
    reader = csv.reader(chain([first], lines), delimiter=delimiter, skipinitialspace=True, strict=True)

    def rows() -> Iterator[tuple[int, list[str]]]:
        try:
            for row in reader:
                if any(cells := [cell.strip() for cell in row]):
                    yield skipped + reader.line_num, cells
        except csv.Error as error:
            raise ConfigError(f"line {skipped + reader.line_num} is not valid CSV: {error}") from None

    found = rows()
    header = [re.sub(r"[\s-]+", "_", cell.lower()) for cell in next(found, (0, []))[1]]
    if missing := [name for name in _REQUIRED if name not in header]:
        raise ConfigError(f"its first line must name the columns, and lacks {', '.join(missing)}")
    if twice := [name for name in (*_REQUIRED, *_OPTIONAL) if header.count(name) > 1]:
        raise ConfigError(f"it has two columns named {twice[0]}")
    return header, delimiter, found


@dataclass(frozen=True)
class _Row:
    line: int
    cells: Mapping[str, str]
    has_decimal_point: bool
    """A spreadsheet that writes semicolons may mean thousands by a point."""

    def get(self, column: str, read: Callable[[str], T]) -> T | None:
        if not (text := self.cells.get(column)):
            return None
        try:
            if not self.has_decimal_point and _IN_THOUSANDS.fullmatch(text):
                raise ValueError(f"the point in {text!r} may mark thousands; write it without, or with more digits")
            return read(text[:100])
        except (ValueError, InvalidObjectError) as error:
            raise ConfigError(f"line {self.line}, {column}: {error}") from None

    def need(self, column: str, read: Callable[[str], T]) -> T:
        if (value := self.get(column, read)) is None:
            raise ConfigError(f"line {self.line} has no {column}")
        return value


def _entry(row: _Row, rules: TraceRules, *, has_dates: bool) -> Entry:
    submitted = row.need("submission_time", time_of) - _EPOCH if has_dates else row.need("submission_time", _seconds)
    gpus, pods = row.need("num_gpu", _whole(0, _MOST_GPUS)), row.get("pods", _whole(1, _MOST_GPUS))
    if pods and gpus % pods:
        raise ConfigError(f"line {row.line}: {gpus} GPUs cannot be shared equally by {pods} pods")
    if not (queue := row.cells.get("queue") or rules.queue):
        raise ConfigError(f"line {row.line} names no queue, and the manifests have not just one; give --queue")
    others = tuple((name, amount) for name in ("cpu", "memory") if (amount := row.get(name, _quantity)))
    return Entry(
        queue,
        _pod_sets(gpus, pods, others, rules.gpu, rules.gpus_per_pod),
        row.need("duration", _length),
        submitted,
        row.cells.get("job_id", ""),
        row.get("priority", _whole(-(2**31), 2**31 - 1)) or 0,
        whole_seconds(row.get("limit", _limit)),
    )


@lru_cache(maxsize=1024)
def _pod_sets(
    gpus: int, pods: int | None, others: tuple[tuple[str, str], ...], gpu: str, gpus_per_pod: int
) -> tuple[PodSetSpec, ...]:
    def pod_set(name: str, count: int, each: int) -> PodSetSpec:
        requests = {**dict(others), **({gpu: str(each)} if each else {})}
        return PodSetSpec.of(name, count, {"spec": {"containers": [{"resources": {"requests": requests}}]}})

    if pods or gpus <= gpus_per_pod:
        return (pod_set("main", pods or 1, gpus // (pods or 1)),)
    full, rest = divmod(gpus, gpus_per_pod)
    return (pod_set("main", full, gpus_per_pod), *([pod_set("rest", 1, rest)] if rest else []))


def _seconds(text: str) -> timedelta:
    if not _NUMBER.fullmatch(text) or float(text) > _MOST_SECONDS:
        raise ValueError(f"{text!r} is not a number of seconds such as 1265 or 0.5, up to {_MOST_SECONDS}")
    return timedelta(seconds=float(text))


def _length(text: str) -> timedelta:
    return duration(text) if text[-1].isalpha() else _seconds(text)


def _limit(text: str) -> timedelta:
    if not timedelta() < (limit := _length(text)) <= LONGEST_LIMIT:
        raise ValueError(f"{text!r} must be more than 0 and at most 68 years; leave it empty for no limit")
    return limit


def _whole(least: int, most: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        found = re.fullmatch(r"([+-]?[0-9]+)(\.0{1,2})?", text)
        if not (found and least <= int(found[1]) <= most):
            raise ValueError(f"{text!r} is not a whole number from {least} to {most}")
        return int(found[1])

    return read


def _quantity(text: str) -> str:
    if quantity.parse(text) < 0:
        raise ValueError(f"{text!r} is negative")
    return text
