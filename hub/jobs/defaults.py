"""What the webhook changes in a job that names a queue. Each function edits the manifest in place."""

from hub.api import keys
from hub.api.model import Json
from hub.jobs.kind import JobKind, descend


def queue_of(manifest: Json) -> str | None:
    queue: str | None = (manifest["metadata"].get("labels") or {}).get(keys.QUEUE_NAME)
    return queue


def default_new_job(kind: JobKind, manifest: Json, submitter: str, *, for_workers: bool) -> None:
    control = kind.control_of(manifest)
    control["suspend"] = True
    if for_workers and control.get("managedBy") in (None, kind.own_controller):
        control["managedBy"] = keys.MULTIKUEUE
    _enter_queue(manifest, submitter)


def default_updated_job(manifest: Json, old: Json, user: str) -> None:
    """No webhook sees a job without a queue, so its annotations are not believed when it gets one."""
    if queue_of(old) is None:
        _enter_queue(manifest, user)
        return
    annotations = descend(manifest, ("metadata", "annotations"))
    annotations.pop(keys.SUBMITTER, None)
    if submitter := (old["metadata"].get("annotations") or {}).get(keys.SUBMITTER):
        annotations[keys.SUBMITTER] = submitter


def _enter_queue(manifest: Json, submitter: str) -> None:
    annotations = descend(manifest, ("metadata", "annotations"))
    annotations[keys.SUBMITTER] = submitter
    # Copied from a job that was running, it would mark this one as suspended by its user.
    annotations.pop(keys.ATTEMPT, None)
