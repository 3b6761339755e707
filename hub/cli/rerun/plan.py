"""Asks the hub which jobs a selection means."""

from collections import Counter
from datetime import datetime
from typing import NamedTuple

from hub.api.aggregated.backlog import KEPT_MANIFESTS, RERUN_PLANS, Skip
from hub.api.model import Json
from hub.api.resources import Resource
from hub.cli.backlog.asking import ask
from hub.cli.changes.selection import Selection
from hub.cli.reader import PATIENCE_SECONDS
from hub.cli.rerun.result import Rerun
from hub.errors import ConfigError
from hub.kube.client import Cluster

CAUSES = {
    Skip.NOT_ENDED: "not ended yet",
    Skip.NOT_FAILED: "not failed",
    Skip.REFUSED: "refused by the manager, and so still in the backlog; see `hub backlog retry`",
    Skip.NAME_IN_USE: "another job of that name has not ended",
    Skip.SUPERSEDED: "there is a later job of that name",
    Skip.NOT_KEPT: "the hub has no manifest. It keeps none of Pods, or while history.manifests.enable is false",
}
# So that the command can be repeated.
_EXPECTED = (Skip.NOT_ENDED, Skip.NOT_FAILED, Skip.REFUSED, Skip.NAME_IN_USE)


class EndedJob(NamedTuple):
    id: str
    resource: Resource
    name: str
    ended_at: datetime
    submission: str | None
    first_submission_id: str | None
    size: int
    """Of its manifest."""
    finished_uid: str | None
    """That of the latest job with its name, if that one has finished."""


async def ended_jobs(
    manager: Cluster, namespace: str, selection: Selection, result: Rerun, *, failed: bool
) -> list[EndedJob]:
    """One for each name. Those that cannot run again go into the result."""
    spec: Json = {"jobs": selection.jobs, "selector": selection.selector, "submission": selection.submission}
    spec |= {"workloadId": selection.workload_id, "failed": failed}
    jobs, found = list[EndedJob](), set[str]()
    while spec.get("after", "") is not None:
        page = await ask(manager, RERUN_PLANS, namespace, spec, PATIENCE_SECONDS)
        resources = {kind: Resource(**fields) for kind, fields in page["resources"].items()}
        jobs += (_ended_job(item, resources[item["jobKind"]]) for item in page["items"])
        for each in page["skipped"]:
            why = Skip(each["why"])
            result.skip(CAUSES[why], each["names"], is_error=why not in _EXPECTED, jobs=each["jobs"])
        found.update(page["found"])
        spec["after"] = page["next"]
    if unknown := [job for job in selection.jobs if job.lower() not in found]:
        narrowed = " that matches the rest of the selection" if selection.selector or selection.submission else ""
        result.skip(f"the hub knows no such job in the namespace {namespace}{narrowed}", unknown)
    latest = {(job.resource, job.name): job for job in sorted(jobs, key=lambda job: job.ended_at)}
    for name, kinds in Counter(name for _, name in latest).items():
        if kinds > 1 and name in selection.jobs:
            raise ConfigError(f"several kinds of job are named {name}; say KIND/{name}")
    return sorted(latest.values(), key=lambda job: job.id)


async def manifest_of(manager: Cluster, namespace: str, job: EndedJob) -> Json:
    return dict((await ask(manager, KEPT_MANIFESTS, namespace, {"id": job.id}, PATIENCE_SECONDS))["manifest"])


def _ended_job(item: Json, resource: Resource) -> EndedJob:
    rest = (item[field] for field in ("submission", "firstSubmissionId", "size", "finishedUid"))
    return EndedJob(item["id"], resource, item["name"], datetime.fromisoformat(item["endedAt"]), *rest)
