"""What came of a change, in words."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from hub.api.aggregated.backlog import Action, Why
from hub.cli.terminal import figures

_NAMES_SHOWN = 5
_DONE = {
    Action.CANCEL: "Cancelled",
    Action.HOLD: "Held",
    Action.RELEASE: "Released",
    Action.PRIORITIZE: "Reprioritized",
    Action.RETRY: "Put back",
}
_ERRORS = (Why.NOT_FOUND, Why.AMBIGUOUS, Why.FORBIDDEN, Why.CLASS_NOT_ALLOWED, Why.OF_A_SERVICE)
_WORDS = {
    Why.NOT_FOUND: 'the namespace "{namespace}" has no job "{detail}" that is queued and has not ended{narrowed}',
    Why.AMBIGUOUS: "{jobs}: not changed, since several kinds of job have that name; say {detail}",
    Why.FORBIDDEN: "{jobs}: not changed, since you may not {verb} a {detail} in this namespace",
    Why.CLASS_NOT_ALLOWED: "{jobs}: not changed, since {detail}",
    Why.OF_A_SERVICE: "{jobs}: not changed, since the Pods would be replaced; delete or scale down their owner",
    Why.FINISHED: "{jobs}: not changed, having finished",
    Why.STARTED: "{jobs}: not changed, having started",
    Why.ON_HOLD: "{jobs}: on hold already",
    Why.NOT_ON_HOLD: "{jobs}: not on hold",
    Why.DEACTIVATED: (
        "{jobs}: cannot start while the Workload is deactivated, and `hub explain` says why it is. "
        "If the hub did that, as when time ran out, `hub rerun` runs the job anew. "
        "An admin can set its spec.active to true"
    ),
    Why.RESTORED: (
        "{jobs}: cannot start while the backlog is held after a restore of the database. "
        "Cancel what has run since the backup, and ask an operator to run `hub backlog release`"
    ),
    Why.REFUSED: "{jobs}: refused by the manager. `hub explain` says why, and `hub backlog retry` tries again",
}


class Remark(NamedTuple):
    text: str
    is_error: bool = False


@dataclass
class Outcome:
    action: Action
    in_backlog: int = 0
    on_manager: int = 0
    remarks: list[Remark] = field(default_factory=list)
    """On the jobs that were not changed, or not as the user may expect."""

    @property
    def failed(self) -> bool:
        return any(remark.is_error for remark in self.remarks)

    @property
    def summary(self) -> str:
        if self.in_backlog:
            return backlog_summary(self.action, self.in_backlog, self.on_manager)
        return f"{_DONE[self.action]} {figures.jobs(self.on_manager)}." if self.on_manager else "No job was changed."


def backlog_summary(action: Action, in_backlog: int, on_manager: int) -> str:
    others = f" and {on_manager:,} on the manager" if on_manager else ""
    return f"{_DONE[action]} {figures.jobs(in_backlog)} in the backlog{others}."


def listing(names: Sequence[str], jobs: int) -> str:
    """Some of their names, and how many there are."""
    shown = ", ".join(sorted(names)[:_NAMES_SHOWN])
    more = jobs - len(names[:_NAMES_SHOWN])
    return f"{shown} and {more:,} more" if shown and more > 0 else shown or figures.jobs(jobs)


def remark_on(why: Why, jobs: str, detail: str, action: Action, namespace: str, *, is_narrowed: bool) -> Remark:
    verb = "delete" if action is Action.CANCEL else "patch"
    narrowed = ", or it is not the one that was chosen" if is_narrowed else "; for a submission, give -s"
    text = _WORDS[why].format(jobs=jobs, detail=detail, verb=verb, namespace=namespace, narrowed=narrowed)
    return Remark(text, why in _ERRORS)
