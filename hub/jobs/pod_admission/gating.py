"""What the webhook changes in a Pod. Each function edits the manifest in place, and may be repeated."""

from hub.api import keys
from hub.api.model import Json
from hub.jobs.admission.defaults import restore_keys
from hub.jobs.manifest import annotation, label
from hub.jobs.paths import descend, find
from hub.jobs.pod_groups.member import gates_of, role_hash
from hub.jobs.pods import topology

GATES = (keys.ADMISSION_GATE, topology.GATE)
_DEFAULT_SCHEDULER = "default-scheduler"
_OF_ONE_POD = (
    keys.ATTEMPT,
    keys.GROUP_UID,
    keys.REMOTE_UID,
    keys.AWAITED_PODS,
    keys.SUBDOMAIN_SERVICE,
    keys.BACKLOG_ID,
    keys.NO_EDITS,
)
_NOTES = (*_OF_ONE_POD, keys.SUBMITTER, keys.OWN_SCHEDULER, keys.ROLE_HASH, keys.SUSPENDING_PARENT)
"""The annotations in which the hub keeps its own notes on a Pod."""


def is_queued(pod: Json) -> bool:
    """These are the labels by which the leader finds it."""
    return label(pod, keys.MANAGED) == "true" and label(pod, keys.QUEUE_NAME) is not None


def is_for_workers(pod: Json) -> bool:
    return bool(pod["spec"].get("schedulerName") == keys.WORKER_SCHEDULER)


def is_of_the_system(pod: Json) -> bool:
    """It belongs on one node, or the cluster needs it. No default and no setting gives such a Pod a queue."""
    owners = (owner["kind"] for owner in pod["metadata"].get("ownerReferences") or ())
    is_critical = pod["spec"].get("priorityClassName") in ("system-cluster-critical", "system-node-critical")
    return is_critical or any(kind in ("DaemonSet", "Node") for kind in owners)


def take_back(pod: Json) -> None:
    """A manifest that was saved from a queued Pod becomes what was submitted."""
    metadata, spec = pod["metadata"], pod["spec"]
    annotations = metadata.get("annotations") or {}
    own_scheduler = annotations.pop(keys.OWN_SCHEDULER, _DEFAULT_SCHEDULER)
    if is_for_workers(pod):
        spec["schedulerName"] = own_scheduler
    for key in _OF_ONE_POD:
        annotations.pop(key, None)
    if label(pod, keys.ORIGIN) is None:
        (metadata.get("labels") or {}).pop(keys.SUBMISSION, None)


def gate(pod: Json, queue: str, submitter: str, *, for_workers: bool) -> None:
    metadata, spec = pod["metadata"], pod["spec"]
    labels, annotations = descend(pod, "metadata.labels"), descend(pod, "metadata.annotations")
    labels |= {keys.QUEUE_NAME: queue, keys.MANAGED: "true"}
    annotations[keys.SUBMITTER] = submitter
    annotations.setdefault(keys.ROLE_HASH, role_hash(spec))
    if (index := labels.get(annotations.get(keys.POD_GROUP_INDEX_LABEL, ""))) is not None:
        labels[keys.POD_GROUP_INDEX] = index
    metadata["finalizers"] = list(dict.fromkeys([*(metadata.get("finalizers") or ()), keys.MANAGED]))
    # No gate can be added later, so it gets the one for a topology before anyone knows its flavor.
    ours = (keys.ADMISSION_GATE,) if for_workers else GATES
    spec["schedulingGates"] = [{"name": name} for name in (*_own_gates(pod), *ours)]
    if for_workers:
        if spec.get("schedulerName", _DEFAULT_SCHEDULER) != _DEFAULT_SCHEDULER:
            annotations[keys.OWN_SCHEDULER] = spec["schedulerName"]
        spec["schedulerName"] = keys.WORKER_SCHEDULER


def _own_gates(pod: Json) -> list[str]:
    return [name for name in gates_of(pod) if name not in GATES]


def leave_alone(pod: Json) -> None:
    """With both labels from its template, the leader would take it for a queued Pod."""
    if is_queued(pod):
        del pod["metadata"]["labels"][keys.MANAGED]


def restore_notes(pod: Json, old: Json) -> None:
    """Undoes whatever a write would do to the hub's marks on a queued Pod."""
    labels = [keys.MANAGED] if label(old, keys.ORIGIN) else [keys.MANAGED, keys.SUBMISSION]
    restore_keys(pod, old, "metadata.labels", labels)
    restore_keys(pod, old, "metadata.annotations", _NOTES)
    # That of a deleted Pod may be removed, which is the way out while its worker or the hub is gone.
    is_held = keys.MANAGED in find(old, "metadata.finalizers", ()) and not find(old, "metadata.deletionTimestamp")
    if is_held and keys.MANAGED not in (finalizers := find(pod, "metadata.finalizers", [])):
        pod["metadata"]["finalizers"] = [*finalizers, keys.MANAGED]
    # Applying the first manifest again would otherwise be refused, since this field cannot change.
    submitted = annotation(old, keys.OWN_SCHEDULER) or _DEFAULT_SCHEDULER
    if is_for_workers(old) and pod["spec"].get("schedulerName") == submitted:
        pod["spec"]["schedulerName"] = keys.WORKER_SCHEDULER
