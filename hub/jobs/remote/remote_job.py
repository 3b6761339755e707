"""The job that a worker gets. As made here it starts nothing: a release has to follow."""

from itertools import zip_longest

from hub.api import keys
from hub.api.meta import new_object
from hub.api.model import Json
from hub.errors import InvalidObjectError
from hub.jobs import elastic
from hub.jobs.edits.forwarding import live_values, record_of
from hub.jobs.job import Job
from hub.jobs.kind import JobKind
from hub.jobs.paths import descend, drop, find, put
from hub.jobs.pods.requests import pod_requests
from hub.jobs.remote.carried_metadata import carried
from hub.jobs.remote.dropped_fields import dropped_fields
from hub.jobs.start import Grants, grant

_LONGEST_LABEL = 63
_FIELDS_NAMED = 5


def remote_job(job: Job, origin: str, attempt: str, grants: Grants) -> Json:
    kind, meta = job.kind, job.meta
    copy = new_object(kind.resource, meta.name, meta.namespace, spec=job.as_submitted()["spec"])
    copy["metadata"]["labels"] = carried(meta.labels) | {keys.ORIGIN: origin, keys.ATTEMPT: attempt}
    copy["metadata"]["annotations"] = carried(meta.annotations) | {keys.PREBUILT_WORKLOAD: job.workload_key.name}
    copy["metadata"]["annotations"][keys.AS_SENT] = record_of(live_values(kind, copy))
    kind.localize(copy)
    drop(copy, kind.managed_by)
    kind.suspending(True, copy)
    roles = kind.roles(copy)
    for role in roles:
        labels = descend(role.editable(), "metadata.labels")
        for label in kind.local_pod_labels:
            labels.pop(label, None)
        labels[keys.ATTEMPT] = attempt
        if len(roles) > 1:
            labels[keys.POD_SET] = role.name
        elastic.drop_gate(role.editable())
    grant(kind, copy, grants)
    if not any(role.fewest_pods and role.fewest_pods < role.pods for role in kind.roles(copy)):
        copy["metadata"]["annotations"].pop(keys.MIN_PARALLELISM, None)
    return copy


def hold(copy: Json, attempt: str) -> None:
    """A worker's queue starts a job as soon as its Workload is admitted, so this one names a Workload that never is."""
    for entries in ("labels", "annotations"):
        copy["metadata"][entries][keys.PREBUILT_WORKLOAD] = f"unreleased-{attempt}"


def fits_a_label(workload: str) -> bool:
    return len(workload) <= _LONGEST_LABEL


def release_patch(kind: JobKind, workload: str, *, queued: bool) -> Json:
    if not queued:
        return kind.suspending(False) | {"metadata": {"annotations": {keys.RELEASED: "true"}}}
    # Kueue before v0.17.1 reads only the label.
    labels = {keys.PREBUILT_WORKLOAD: workload if fits_a_label(workload) else None}
    return {"metadata": {"labels": labels, "annotations": {keys.PREBUILT_WORKLOAD: workload, keys.RELEASED: "true"}}}


def resumption_patch(kind: JobKind) -> Json:
    """Kueue never lifts a suspension that it does not know."""
    if kind.kueues_suspend is None:
        return {}
    return put({"metadata": {"annotations": {keys.RESUMED: "true"}}}, kind.suspend, False)


def awaits_resumption(copy: Job) -> bool:
    """Only once Kueue has lifted its own. Any sooner, KubeRay would make a suspended cluster that nobody resumes."""
    path = copy.kind.kueues_suspend
    return path is not None and keys.RESUMED not in copy.meta.annotations and not find(copy.manifest(), path)


def difference(sent: Json, stored: Job) -> str | None:
    """Why the job that a worker has stored must not run."""
    if outdated := stored.kind.outdated_by(stored.manifest()):
        return outdated
    if changed := rewrite(sent, stored):
        return f"a policy there changed {changed}"
    return naming_dropped(dropped_fields(sent, stored))


def naming_dropped(fields: list[str]) -> str | None:
    named = ", ".join(fields[:_FIELDS_NAMED])
    return f"it dropped {named}, as a worker does with fields that are too new for it" if fields else None


def changed_pods(sent: Json, stored: Json) -> str | None:
    """From two pod specs."""
    asked, given = pod_requests(sent), pod_requests(stored)
    if any(given.get(resource) != amount for resource, amount in asked.items()):
        return "what its pods request"
    wanted, kept = (spec.get("nodeSelector") or {} for spec in (sent, stored))
    return None if wanted.items() <= kept.items() else "its nodeSelector"


def rewrite(sent: Json, created: Job) -> str | None:
    """What a policy on the worker changed that the hub cannot live with. It may add defaults, and swap images."""
    kind, stored = created.kind, created.manifest()
    if any(created.meta.labels.get(key) != sent["metadata"]["labels"][key] for key in (keys.ORIGIN, keys.ATTEMPT)):
        return "the hub's labels"
    if created.managed_by not in (None, kind.own_controller):
        return "its managedBy"
    try:
        pairs = zip_longest(kind.roles(sent), kind.roles(stored))
    except InvalidObjectError:
        return "its pods"
    for ours, theirs in pairs:
        if not (ours and theirs) or ours.pods != theirs.pods:
            return "its number of pods"
        if changed := changed_pods(ours.template["spec"], theirs.template["spec"]):
            return changed
        if find(theirs.template, "metadata.labels", {}).get(keys.ATTEMPT) != created.attempt:
            return "the hub's label on its pods"
    return None
