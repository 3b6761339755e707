"""The changes of `hub backlog`. They reach only jobs from `hub submit`, and an older hub takes them too."""

from dataclasses import dataclass

from hub.api.aggregated.backlog import CHANGES, Action, Why
from hub.cli.backlog.asking import ask
from hub.cli.changes import on_manager
from hub.cli.terminal.output import note
from hub.kube.client import Cluster


@dataclass(frozen=True)
class BacklogChange:
    action: Action
    namespace: str
    job: str
    submission: str
    priority_class: str

    async def make(self, manager: Cluster) -> tuple[int, int]:
        """How many jobs it changed in the backlog, and how many on the manager."""
        spec = {"action": self.action, "job": self.job, "submission": self.submission}
        status = await ask(manager, CHANGES, self.namespace, spec | {"priorityClass": self.priority_class})
        edit = on_manager.deletion if self.action is Action.CANCEL else on_manager.relabelling(self.priority_class)
        changed = await on_manager.change(manager, self.namespace, on_manager.targets_in(status), edit)
        for remark in status.get("remarks", ()):
            if remark["why"] == Why.CLASS_NOT_ALLOWED:
                note(f"some jobs were not changed, since {remark['detail']}")
        for refusal in (remark for remark in changed.remarks if remark.is_error):
            note(refusal.text)
        return status["jobs"], len(changed.targets)
