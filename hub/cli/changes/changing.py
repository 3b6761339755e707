"""Changes jobs in the backlog through the hub, which then names those on the manager for the user to change.

Each function prints nothing, is safe to repeat, and raises a `HubError` if the whole change is refused.
"""

from collections import Counter, defaultdict

from hub.api import keys
from hub.api.aggregated.backlog import JOB_CHANGES, PAST_THE_BACKLOG, Action, Why
from hub.api.extensions.annotations import Hold
from hub.api.model import Json
from hub.cli.backlog.asking import ask
from hub.cli.changes import on_manager
from hub.cli.changes.on_manager import Target, targets_in
from hub.cli.changes.outcome import Outcome, Remark, listing, remark_on
from hub.cli.changes.selection import Selection
from hub.kube.client import Cluster

_MOST_LOOKS = 5


async def cancel(manager: Cluster, namespace: str, selection: Selection) -> Outcome:
    outcome, targets = await _in_backlog(manager, namespace, Action.CANCEL, selection)
    return _with(outcome, await on_manager.change(manager, namespace, targets, on_manager.deletion))


async def prioritize(manager: Cluster, namespace: str, selection: Selection, priority_class: str) -> Outcome:
    outcome, targets = await _in_backlog(manager, namespace, Action.PRIORITIZE, selection, priorityClass=priority_class)
    return _with(outcome, await on_manager.change(manager, namespace, targets, on_manager.relabelling(priority_class)))


async def hold(manager: Cluster, namespace: str, selection: Selection, *, stop: bool = False) -> Outcome:
    """A job that has started runs on unless `stop` is set, and will not start again."""

    def wanted(target: Target) -> Hold:
        return Hold.STOP if stop or target.hold == Hold.STOP else Hold.KEEP_WAITING

    def annotating(target: Target) -> Json:
        return {"metadata": {"annotations": {keys.HOLD: wanted(target)}}}

    outcome, targets = await _in_backlog(manager, namespace, Action.HOLD, selection)
    # Also those that seem to be on hold, since the hub may not have seen a release yet.
    changed, remarks = await on_manager.change(manager, namespace, targets, annotating)
    outcome.remarks += remarks
    started = await _started_of(manager, namespace, selection, changed) if changed and not stop else set()
    running, as_before = [], []
    for target in changed:
        if target.job in started and wanted(target) is not Hold.STOP:
            running.append(target.job_name)
        elif target.hold == wanted(target):
            as_before.append(target.job_name)
        else:
            outcome.on_manager += 1
    if as_before:
        jobs = listing(as_before, len(as_before))
        outcome.remarks.append(remark_on(Why.ON_HOLD, jobs, "", Action.HOLD, namespace, is_narrowed=False))
    if running:
        what = "left running, and on hold only if interrupted; `hub hold --stop` stops what has started"
        outcome.remarks.append(Remark(f"{listing(running, len(running))}: {what}"))
    return outcome


async def release(manager: Cluster, namespace: str, selection: Selection) -> Outcome:
    """It also undoes a user's own suspension of a running job."""

    def freeing(target: Target) -> Json:
        return {**target.resume, "metadata": {"annotations": {keys.HOLD: None}}}

    outcome, targets = await _in_backlog(manager, namespace, Action.RELEASE, selection)
    return _with(outcome, await on_manager.change(manager, namespace, targets, freeing))


async def limit(manager: Cluster, namespace: str, submission: str, max_running: int | None) -> None:
    spec = {"action": Action.LIMIT, "submission": submission, "maxRunning": max_running}
    await ask(manager, JOB_CHANGES, namespace, spec)


async def _in_backlog(
    manager: Cluster, namespace: str, action: Action, selection: Selection, **more: str
) -> tuple[Outcome, list[Target]]:
    """The hub goes through a large backlog in several answers. The last names the jobs on the manager."""
    outcome, spec = Outcome(action), _spec(action, selection) | more
    counts, names = Counter[tuple[Why, str]](), defaultdict[tuple[Why, str], list[str]](list)
    while True:
        status = await ask(manager, JOB_CHANGES, namespace, spec)
        outcome.in_backlog += status["jobs"]
        for remark in status.get("remarks", ()):
            counts[Why(remark["why"]), remark["detail"]] += remark["jobs"]
            names[Why(remark["why"]), remark["detail"]] += remark["names"]
        if not status.get("continue"):
            break
        spec["continue"] = status["continue"]
    is_narrowed = bool(selection.selector or selection.submission or selection.workload_id)
    for (why, detail), jobs in counts.items():
        listed = listing(names[why, detail], jobs)
        outcome.remarks.append(remark_on(why, listed, detail, action, namespace, is_narrowed=is_narrowed))
    if not (outcome.in_backlog or counts or status["created"]):
        outcome.remarks.append(Remark(f'no job in the namespace "{namespace}" matches, of those that have not ended'))
    return outcome, targets_in(status)


async def _started_of(
    manager: Cluster, namespace: str, selection: Selection, held: list[Target]
) -> set[tuple[str, str]]:
    """A job may start just before its hold arrives, so only an answer that shows the holds can tell."""
    uids, spec = {target.uid for target in held}, _spec(Action.HOLD, selection) | {"continue": PAST_THE_BACKLOG}
    for _ in range(_MOST_LOOKS):
        seen = [each for each in targets_in(await ask(manager, JOB_CHANGES, namespace, spec)) if each.uid in uids]
        if all(target.hold != Hold.NONE for target in seen):
            break
    return {target.job for target in seen if target.has_started}


def _spec(action: Action, selection: Selection) -> Json:
    chosen = {"jobs": selection.jobs, "selector": selection.selector, "submission": selection.submission}
    return {"action": action, "id": selection.workload_id, **chosen}


def _with(outcome: Outcome, changed: on_manager.Changed) -> Outcome:
    outcome.on_manager = len(changed.targets)
    outcome.remarks += changed.remarks
    return outcome
