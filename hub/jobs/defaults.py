"""What the webhook changes in a job. Each function edits the manifest in place."""

from hub.api import keys
from hub.api.model import Json
from hub.jobs.kind import JobKind
from hub.jobs.manifest import annotation, label
from hub.jobs.paths import descend, put
from hub.jobs.start import take_back

DEFAULT_QUEUE = "default"


def use_default_queue(manifest: Json) -> None:
    descend(manifest, "metadata.labels")[keys.QUEUE_NAME] = DEFAULT_QUEUE


def hand_over(kind: JobKind, manifest: Json, *, for_workers: bool) -> None:
    kind.suspending(True, manifest)
    if for_workers and kind.manager_of(manifest) in (None, kind.own_controller):
        put(manifest, kind.managed_by, keys.MULTIKUEUE)
    # The manifest may be a copy of a job that was running.
    take_back(kind, manifest)
    _forget_attempt(manifest)


def _forget_attempt(manifest: Json) -> None:
    """Together with `suspend`, the annotation would mark the job as stopped by its user."""
    (manifest["metadata"].get("annotations") or {}).pop(keys.ATTEMPT, None)


def keep_suspended(kind: JobKind, manifest: Json, old: Json) -> bool:
    """Undoes an unsuspension that would start pods on the manager, and says whether it did."""
    if kind.is_suspended(manifest) or not kind.is_suspended(old) or kind.manager_of(manifest) == keys.MULTIKUEUE:
        return False
    kind.suspending(True, manifest)
    _forget_attempt(manifest)
    return True


def stamp(manifest: Json, old: Json | None, user: str) -> None:
    """The submitter is whoever gives the job its queue. No webhook guards these annotations before that."""
    was_queued = old is not None and label(old, keys.QUEUE_NAME) is not None
    annotations = descend(manifest, "metadata.annotations")
    for key, at_first in ((keys.SUBMITTER, user), (keys.BACKLOG_ID, None)):
        if value := annotation(old, key) if old and was_queued else at_first:
            annotations[key] = value
        else:
            annotations.pop(key, None)
