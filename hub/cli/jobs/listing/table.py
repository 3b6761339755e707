"""The columns of `hub jobs`, for a terminal and for a spreadsheet."""

import re
from collections import UserString
from dataclasses import dataclass

from hub.cli.terminal import figures
from hub.cli.terminal.output import Cell, Report

_SAY_NOTHING_MORE = ("Succeeded", "Failed", "Started", "Admitted", "Deleted", "Error")
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_CSV_FIELDS = {
    "state": "state",
    "exit_code": "exitCode",
    "exit_reason": "exitReason",
    "reason": "reason",
    "namespace": "namespace",
    "kind": "jobKind",
    "submission": "submission",
    "user": "submitter",
    "local_queue": "localQueue",
    "cluster_queue": "clusterQueue",
    "priority": "priority",
    "worker": "worker",
    "attempts": "attempts",
    "submitted_at": "submittedAt",
    "started_at": "startedAt",
    "ended_at": "endedAt",
    "message": "message",
}


@dataclass(frozen=True)
class Table:
    parameters: tuple[str, ...]
    everywhere: bool
    wide: bool
    of_submission: bool

    def cells(self, job: Report) -> list[tuple[str, Cell]]:
        """Each with its heading, which may repeat: a parameter can have any name."""
        cells: list[tuple[str, Cell]] = [("namespace", job["namespace"])] if self.everywhere else []
        cells += [("name", name_of(job)), *self._parameters(job), ("state", figures.state(job["state"]))]
        cells += [("exit", job["exitCode"]), ("time", figures.span(job["startedAt"], job["endedAt"]))]
        if self.wide or not self.of_submission:
            cells += [("age", figures.span(job["submittedAt"])), ("queue", job["localQueue"])]
            cells += [("user", job["submitter"])]
        cells += [("reason", _reason(job))]
        if self.wide:
            requests = ", ".join(f"{resource} {amount}" for resource, amount in job["requests"].items())
            cells += [("kind", job["jobKind"]), ("submission", job["submission"])]
            cells += [("priority", figures.priority(job))]
            cells += [("worker", job["worker"]), ("attempts", job["attempts"]), ("pods", job["pods"])]
            cells += [("requests", requests or None), ("message", job["message"])]
        return cells

    def csv_headings(self) -> list[str]:
        """A parameter keeps its name, unless a column has that already."""
        taken = {"name", *_CSV_FIELDS}
        return ["name", *(f"parameter.{name}" if name in taken else name for name in self.parameters), *_CSV_FIELDS]

    def csv_row(self, job: Report) -> list[object]:
        # Text that begins with a sign is guarded as a formula would be, which a number must not be.
        values = (UserString(v) if v and _NUMBER.fullmatch(v) else v for _, v in self._parameters(job))
        return [name_of(job), *values, *(job[field] for field in _CSV_FIELDS.values())]

    def _parameters(self, job: Report) -> list[tuple[str, str | None]]:
        return [(name, (job["parameters"] or {}).get(name)) for name in self.parameters]


def parameters_in(jobs: list[Report]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for job in jobs for name in job["parameters"] or ()))


def with_reruns_in_place(jobs: list[Report]) -> list[Report]:
    """The hub lists them last. A sweep's jobs are numbered in their names, so that order puts them back."""
    if len({job["submittedAt"] for job in jobs}) < 2:
        return jobs
    return sorted(jobs, key=lambda job: re.sub("[0-9]+", lambda number: number[0].zfill(20), name_of(job)))


def name_of(job: Report) -> str:
    return str(job["jobName"] or job["name"])


def _reason(job: Report) -> str | None:
    if job["drainBy"]:
        return f"its worker is drained {figures.from_now(job['drainBy'])}"
    reason: str = job["exitReason"] or job["reason"]
    if job.get("loweredFrom") is not None and job["state"] == "pending":
        return f"{reason}, at a lower priority since a budget is spent"
    return None if reason in _SAY_NOTHING_MORE else reason
