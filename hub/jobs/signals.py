"""Reading the status that an operator writes, and showing it on the manager.

No API server checks the steps between two such statuses, so the manager's is a copy of the worker's.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from hub.api import conditions
from hub.api.conditions import Verdict
from hub.api.model import Json
from hub.api.text import one_line
from hub.jobs.kind import Outcomes, Result
from hub.jobs.paths import find, put


def entries(value: Any, path: str) -> list[Json]:
    """The objects in a list or a map that a worker wrote."""
    found = find(value, path, ())
    listed = found.values() if isinstance(found, dict) else found if isinstance(found, list) else ()
    return [entry for entry in listed if isinstance(entry, dict)]


def total(listed: list[Json], *fields: str) -> int:
    return sum(max(0, n) for entry in listed for field in fields if isinstance(n := entry.get(field), int))


@dataclass(frozen=True)
class Condition:
    type: str

    def holds(self, status: Json) -> bool:
        return self._entry(status).get("status") == "True"

    def message(self, status: Json) -> str:
        return one_line(self._entry(status).get("message"))

    def shown(self, message: str, now: datetime) -> Json:
        return {"conditions": conditions.with_condition([], self.type, Verdict(True, "EndedOnWorker", message), now)}

    def _entry(self, status: Json) -> Json:
        return next((entry for entry in entries(status, "conditions") if entry.get("type") == self.type), {})


@dataclass(frozen=True)
class Phase:
    path: str
    """Within the status."""
    values: tuple[str | bool | int, ...]

    def holds(self, status: Json) -> bool:
        return find(status, self.path) in self.values

    def message(self, status: Json) -> str:
        return one_line(status.get("message"))

    def shown(self, message: str, now: datetime) -> Json:
        return put({"message": message}, self.path, self.values[0])


Signal = Condition | Phase


def by_signals(succeeded: Signal | None, failed: Signal | None) -> Outcomes:
    def result(status: Json) -> Result | None:
        signal = next((each for each in (succeeded, failed) if each and each.holds(status)), None)
        return Result(signal is succeeded, signal.message(status)) if signal else None

    def ended(result: Result, now: datetime) -> Json:
        signal = succeeded if result.succeeded else failed
        return signal.shown(result.message, now) if signal else {}

    return copied(result, ended)


def copied(result: Callable[[Json], Result | None], ended: Callable[[Result, datetime], Json]) -> Outcomes:
    def progress(job: Json, remote: Json) -> Json:
        """A result waits for its commit."""
        return (job.get("status") or {}) if result(remote) else conclusion(job, remote)

    def conclusion(job: Json, remote: Json, now: datetime | None = None) -> Json:
        status: Json = _as_our_own(remote, job["metadata"].get("generation", 1))
        return status

    return Outcomes(result, progress, conclusion, ended, idle=lambda job, now: {})


def _as_our_own(value: Any, generation: int) -> Any:
    """`kubectl wait` passes over a condition that was observed for an earlier generation."""
    if isinstance(value, dict):
        present = ((field, inner) for field, inner in value.items() if inner is not None)
        return {f: generation if f == "observedGeneration" else _as_our_own(inner, generation) for f, inner in present}
    if isinstance(value, list):
        return [_as_our_own(inner, generation) for inner in value]
    return one_line(value) if isinstance(value, str) else value
