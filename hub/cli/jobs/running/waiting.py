"""Waiting for jobs to end, and the exit status that stands for how they did."""

import time
from collections.abc import Iterator
from functools import partial

from hub.cli.jobs.polling import Poller
from hub.cli.reader import Reader
from hub.cli.terminal import figures
from hub.cli.terminal.output import Report, note

FAILED = 1
TIMED_OUT = 124
"""As timeout(1) has it."""
NO_RESULT = 125
"""Cancelled, refused, or unable to start."""

_ENDED = ("succeeded", "failed", "deleted", "refused")
_HOLDING_UP = ("suspended", "inadmissible")
_WAITING = (*_HOLDING_UP, "pending", "reserved", "stopping")
# A dependency that has just been run again takes a moment to count.
_SECONDS_AT_A_DEAD_END = 3
_SECONDS_UNRECORDED = 5


class _DeadEnd:
    """Believed only once it has lasted, under a leader that could have changed its mind."""

    def __init__(self) -> None:
        self._since: float | None = None

    def lasts(self, is_there: bool, report: Report) -> bool:
        self._since = (self._since or time.monotonic()) if is_there and report["leading"] else None
        return self._since is not None and time.monotonic() >= self._since + _SECONDS_AT_A_DEAD_END


class AwaitedJob:
    """The job that has the name when it is first seen. A later one of that name is another job."""

    def __init__(self, poller: Poller, name: str, uid: str | None = None) -> None:
        self.name = name
        self.job: Report = {}
        """As last seen."""
        self._poller = poller
        self._uid = uid
        self._dead_end = _DeadEnd()
        self._is_over = False
        self._said: tuple[str, str] | None = None
        self._advised: set[str] = set()

    def look(self) -> None:
        """Waits until the hub knows it."""
        say_at: float | None = time.monotonic() + _SECONDS_UNRECORDED
        while (report := self._poller.ask(self._question))["job"] is None:
            if say_at and time.monotonic() >= say_at:
                note(f"{self.name} is on the manager, and the hub has not recorded it yet; see `hub status`")
                say_at = None
            self._poller.pause()
        job = self.job = report["job"]
        self._is_over = self._dead_end.lasts(job["deadEnd"], report) or (job["state"] in _ENDED and job["settled"])

    def attempts(self) -> Iterator[int]:
        """The number of each as it starts, until the job is over. Meanwhile it says why the job waits."""
        latest = 0
        while not self._is_over:
            self.look()
            if self.job["startedAt"] and self.job["attempts"] > latest:
                yield (latest := self.job["attempts"])
            elif not self._is_over:
                self._say_why_it_waits()
                self._poller.pause()

    def until_over(self) -> int:
        """Says how it went, and gives the exit status for that."""
        if not self._is_over:
            self.look()
        while not self._is_over:
            if self.job["state"] in _HOLDING_UP or self.job.get("advice"):
                self._say_why_it_waits()
            self._poller.pause()
            self.look()
        status, words = ending_of(self.job)
        note(f"{self.name} {words}")
        if self.job["deactivated"]:
            note(f"`hub rerun {self.name}` runs it anew")
        return status

    def _question(self, reader: Reader) -> Report:
        return reader.on_job(self.name, "outcome", id=self.job.get("id"), uid=self._uid)

    def _say_why_it_waits(self) -> None:
        job = self.job
        if not job["deadEnd"] and job["state"] in _WAITING and (job["state"], job["reason"]) != self._said:
            self._said = job["state"], job["reason"]
            note(f"{self.name} is {job['state']} ({job['reason']}): {job['message']}")
        if job["state"] in _WAITING:
            _advise(job, self._advised)


def _advise(job: Report, said: set[str]) -> None:
    """Each sentence once. A hub of an earlier release sends none."""
    for sentence in (each for each in job.get("advice", ()) if each not in said):
        said.add(sentence)
        note(sentence)


def ending_of(job: Report) -> tuple[int, str]:
    code, why = job["exitCode"], job["message"]
    match job["state"]:
        case "succeeded":
            return 0, "succeeded"
        case "failed" if code:
            # Only its lowest byte would reach the caller, and 256 would look like success.
            return code if 0 < code < 256 else FAILED, f"failed with exit code {code}: {why}"
        case "failed":
            return FAILED, f"failed: {why}"
        case "deleted":
            return code or NO_RESULT, f"was cancelled: {why}"
        case "refused":
            return NO_RESULT, f"was refused by the manager: {why}"
    return code or NO_RESULT, f"cannot go on by itself ({job['reason']}): {why}"


def until_submission_is_over(poller: Poller, name: str) -> int:
    """A failure does not end the wait: it lasts while any of the jobs can still run."""
    dead_end, said = _DeadEnd(), set[str]()
    while True:
        report = poller.ask(partial(Reader.report, name="outcome", everywhere=False, submission=name))
        counts, unfinished = report["counts"], report["unfinished"]
        if dead_end.lasts(bool(counts), report) or (counts and not unfinished):
            break
        for group in () if counts else unfinished:
            if group["state"] in _HOLDING_UP and group["reason"] not in said:
                said.add(group["reason"])
                note(f"waiting for {_described(group)}")
                _advise(group, said)
        poller.pause()
    for group in unfinished:
        note(f"not waiting for what cannot go on by itself: {_described(group)}")
    if any(group["deactivated"] for group in unfinished):
        note(f"`hub rerun -s {name} --failed` runs those anew that the hub has deactivated, with any that failed")
    parts = [f"{count:,} {word}" for word, count in counts.items() if count and word != "total"]
    summary = ", ".join([f"submission {name} has {figures.jobs(counts['total'])}", *parts])
    if counts["succeeded"] == counts["total"] and not unfinished:
        note(summary)
        return 0
    note(f"{summary}; see `hub jobs -s {name}`")
    return FAILED if counts["failed"] else NO_RESULT


def _described(group: Report) -> str:
    return f"{figures.jobs(group['jobs'])}, {group['state']} ({group['reason']}): {group['message']}"
