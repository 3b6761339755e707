"""Keeps a submission within its cap.

A workload has one of its submission's slots while it is in line or holds quota. One that gets none is suspended, so
the scheduler never has more of them to choose from than may run.
"""

import heapq
from collections import defaultdict
from collections.abc import Container, Mapping
from datetime import datetime

from hub.api import keys
from hub.api.resources import Key
from hub.lifecycle.model.backlog import Cap, submission_of
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.records import ENDED, State
from hub.lifecycle.model.workload import Workload

_WITHOUT_SLOT = (State.SUSPENDED, State.INADMISSIBLE)
_Place = tuple[datetime, int, Key]
_BySubmission = dict[str, dict[Key, _Place]]


class SubmissionSlots:
    def __init__(self) -> None:
        self.caps: dict[str, Cap] = {}
        """By submission."""
        self._holders: _BySubmission = defaultdict(dict)
        self._capped: _BySubmission = defaultdict(dict)
        self._others: _BySubmission = defaultdict(dict)

    def replace(self, old: Workload | None, new: Workload | None) -> None:
        if old and (index := self._index_of(old)) is not None:
            index[submission := submission_of(old.id)].pop(old.key, None)
            if not index[submission]:
                del index[submission]
        if new and (index := self._index_of(new)) is not None:
            index[submission_of(new.id)][new.key] = (new.queued_at, new.arrival, new.key)

    @property
    def submissions(self) -> set[str]:
        """Those with a workload that has not ended."""
        return {*self._holders, *self._capped, *self._others}

    def obstacle(self, workload: Workload) -> Cause | None:
        """Why it may not be in line."""
        if not self.caps or (cap := self.caps.get(submission := submission_of(workload.id))) is None:
            return None
        others = _count(self._holders, cap) - (workload.key in self._holders.get(submission, ()))
        return Cause(Reason.MAX_RUNNING, cap.message) if others >= cap.most else None

    def room(self, cap: Cap) -> int:
        """For jobs that are not on the manager yet."""
        return cap.most - _count(self._holders, cap) - _count(self._capped, cap)

    def next_in_line(self, cap: Cap) -> list[Key]:
        """Those for which a slot is free."""
        free = cap.most - _count(self._holders, cap)
        return [key for *_, key in heapq.nsmallest(free, _places(self._capped, cap))]

    def set_caps(self, caps: Mapping[str, Cap | None], with_backlog: Container[str]) -> list[Key]:
        """Gives the workloads to look at again, in the order in which they should lose or get their slots."""
        changed = {cap or self.caps[each]: None for each, cap in caps.items() if cap != self.caps.get(each)}
        on_manager = self.submissions
        self.caps = {
            submission: cap
            for submission, cap in {**self.caps, **caps}.items()
            if cap and any(each in on_manager or each in with_backlog for each in cap.submissions)
        }
        places = (
            (*sorted(_places(self._holders, cap), reverse=True), *sorted(_places(self._capped, cap))) for cap in changed
        )
        return [key for of_cap in places for *_, key in of_cap]

    def _index_of(self, workload: Workload) -> _BySubmission | None:
        if keys.SUBMISSION not in workload.labels or workload.state in ENDED:
            return None
        if workload.state not in _WITHOUT_SLOT:
            return self._holders
        return self._capped if workload.cause.reason is Reason.MAX_RUNNING else self._others


def _count(index: _BySubmission, cap: Cap) -> int:
    return sum(len(index.get(submission, ())) for submission in cap.submissions)


def _places(index: _BySubmission, cap: Cap) -> list[_Place]:
    return [place for submission in cap.submissions for place in index.get(submission, {}).values()]
