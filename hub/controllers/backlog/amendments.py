"""Carries out what users and operators ask of the backlog. The replica that took the order has checked their rights."""

from collections.abc import Iterator
from dataclasses import asdict

import orjson

from hub.api import keys
from hub.api.aggregated.backlog import Action
from hub.api.model import Json
from hub.controllers.backlog.feeder import Feeder
from hub.controllers.state.manager_jobs import ManagerJobs
from hub.jobs.job import Job
from hub.lifecycle.model.backlog import GroupState
from hub.store.backlog import changing

AMENDMENT = "backlog change"
_UNCREATED = (GroupState.WAITING, GroupState.HELD, GroupState.REFUSED)


def subject_of(action: Action, chosen: changing.Selection, priority_class: str, priority: int) -> str:
    return orjson.dumps([action, list(chosen), priority_class, priority]).decode()


async def amend(feeder: Feeder, manager_jobs: ManagerJobs, subject: str) -> Json:
    """The answer names those of the jobs that have left the backlog, for the user to change them on the manager."""
    action, selection, priority_class, priority = orjson.loads(subject)
    chosen = changing.Selection(*selection)
    states, values = {
        Action.CANCEL: (_UNCREATED, {"state": GroupState.CANCELLED.value, "message": "It was cancelled"}),
        Action.PRIORITIZE: (_UNCREATED, {"priority_class": priority_class, "priority": priority}),
        Action.RETRY: ((GroupState.REFUSED,), {"state": GroupState.WAITING.value, "message": ""}),
    }[action]
    async with feeder.changing() as (transaction, touched):
        changed = await changing.change(transaction, chosen, states, values)
        touched.update(changed.submissions)
    created = [
        {"resource": asdict(job.kind.resource), "name": job.meta.name, "uid": job.meta.uid}
        for job in _unfinished(manager_jobs, chosen)
        if action == Action.CANCEL or (action == Action.PRIORITIZE and job.suspended)
    ]
    return {"jobs": changed.jobs, "created": created}


def _unfinished(manager_jobs: ManagerJobs, chosen: changing.Selection) -> Iterator[Job]:
    for job in (job for kind in chosen.kinds for job in manager_jobs.jobs.get(kind, ())):
        meta = job.meta
        is_chosen = chosen.job in ("", meta.name) and chosen.submission in ("", meta.labels.get(keys.SUBMISSION))
        if is_chosen and meta.namespace == chosen.namespace and job.backlog_id and not (job.result or meta.deleting):
            yield job


async def release(feeder: Feeder) -> Json:
    async with feeder.changing() as (transaction, touched):
        changed = await changing.change_all(transaction, [GroupState.HELD], GroupState.WAITING, "")
        touched.update(changed.submissions)
    return {"jobs": changed.jobs}
