"""What the hub would do otherwise than Kueue, or not at all, with one of its objects. Nothing here calls a cluster."""

from collections.abc import Iterator

from hub.api.crds.kinds import ServedKind
from hub.api.crds.schema import unknown_fields
from hub.api.model import Json
from hub.api.resources import PODS, WORKLOADS
from hub.api.validation import review
from hub.install.finding import Finding, Level
from hub.jobs.paths import find
from hub.jobs.registry import POD_PARENTS
from hub.lifecycle.transitions.kueue_adoption import Unfinished

_INJECTED = "cert-manager.io/inject-ca-from"
_TIME_TO_LIVE = ("spec.ttlSecondsAfterFinished", "spec.runPolicy.ttlSecondsAfterFinished")
_OF_PODS = {each.kind for each in (PODS, *POD_PARENTS)}
_FINISH = "Let it finish, or delete it, before you take over"


def of_crd(kind: ServedKind, crd: Json) -> Iterator[Finding]:
    for version in crd.get("status", {}).get("storedVersions", ()):
        if version not in kind.versions:
            advice = "Rewrite its objects in the newest version, and take the old one out of status.storedVersions"
            yield Finding(Level.ERROR, f"it may have objects stored as {version}, which the hub does not serve", advice)
        elif version != kind.resource.version and kind.is_converted:
            problem = f"it may have objects stored as {version}, which nobody can list while no hub or Kueue runs"
            yield Finding(Level.WARNING, problem, "Rewrite them, as in Kueue's guide to upgrading to v1beta2")
    yield from of_injection(crd)


def of_injection(manifest: Json) -> Iterator[Finding]:
    if _INJECTED in manifest["metadata"].get("annotations", {}):
        problem = "cert-manager would put Kueue's authority in the place of the hub's"
        yield Finding(Level.ERROR, problem, f"Remove the annotation {_INJECTED} once Kueue is scaled to zero")


def of_object(kind: ServedKind, manifest: Json) -> Iterator[Finding]:
    declared = {field: value for field, value in manifest.items() if field not in ("metadata", "status")}
    for path in unknown_fields(kind.model, declared):
        yield Finding(Level.ERROR, f"the hub's CRD has no field {path}, so it would be lost", "Remove it")
    for problem in review.problems(manifest, None) if kind.resource is not WORKLOADS else ():
        yield Finding(Level.ERROR, f"the hub finds it invalid: {problem}", "Mend it")
    for warning in review.warnings(manifest, None):
        yield Finding(Level.WARNING, warning, "See docs/compatibility.md")


def of_workload(each: Unfinished) -> Iterator[Finding]:
    seen, job = each
    owners = [seen.meta.controller.kind] if seen.meta.controller else [owner["kind"] for owner in seen.other_owners]
    if job is None and any(owner in _OF_PODS for owner in owners):
        advice = "Before you take over, let the Pods finish, or delete them or scale their owner to 0"
        yield Finding(Level.ERROR, "the hub adopts no Pod that Kueue has queued", advice)
    elif job is None and owners and not seen.job_kind:
        yield Finding(Level.ERROR, f"the hub does not queue its {owners[0]}, and would not start or stop it", _FINISH)
    elif hindrance := each.hindrance:
        yield Finding(Level.ERROR, f"it cannot be adopted: {hindrance}", _FINISH)
    elif job and job.workload_key != seen.meta.key:
        problem = f"the hub would give its job a second Workload, {job.workload_key.name}"
        yield Finding(Level.WARNING, problem, "Delete this one afterwards")
    elif job and job.kind.kueues_suspend and job.suspended and not find(job.manifest(), job.kind.suspend):
        problem = "its operator has made it a suspended cluster, which the hub would not resume"
        yield Finding(Level.WARNING, problem, f"Patch {job.kind.suspend} to true once Kueue's webhooks are gone")
    elif job and seen.has_admission and not (each.place or seen.attempt or job.running_attempt):
        yield Finding(Level.WARNING, "it has quota but has not started, and will be queued afresh", "Nothing to do")
    elif job and seen.worker and any(find(job.manifest(), path) is not None for path in _TIME_TO_LIVE):
        problem = "if it ends and its time to live runs out before the hub has seen that, it runs again"
        yield Finding(Level.WARNING, problem, "Remove ttlSecondsAfterFinished from the job on its worker")
