"""What the webhook changes in a job. Each function edits the manifest in place."""

from collections.abc import Iterable

from hub.api import keys
from hub.api.model import Json
from hub.jobs.kind import JobKind
from hub.jobs.manifest import annotation, label
from hub.jobs.paths import descend, find, put

DEFAULT_QUEUE = "default"
_KEPT = (keys.ATTEMPT, keys.BACKLOG_ID, keys.BEFORE_START, keys.CREATED_SUSPENDED, keys.NO_EDITS, keys.SUBMITTER)
"""The annotations in which the hub keeps its own notes on a job."""


def use_default_queue(manifest: Json) -> None:
    descend(manifest, "metadata.labels")[keys.QUEUE_NAME] = DEFAULT_QUEUE


def hand_over(kind: JobKind, manifest: Json, *, for_workers: bool) -> None:
    kind.suspending(True, manifest)
    if for_workers and kind.manager_of(manifest) in (None, kind.own_controller):
        put(manifest, kind.managed_by, keys.MULTIKUEUE)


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


def had_a_queue(old: Json | None) -> bool:
    return old is not None and label(old, keys.QUEUE_NAME) is not None


def restore_notes(manifest: Json, old: Json | None) -> None:
    """Undoes whatever a write would do to the hub's notes. No webhook guards them while a job has no queue."""
    guarded = old if old and had_a_queue(old) else {}
    restore_keys(manifest, guarded, "metadata.annotations", _KEPT)
    # A manager's copy of its job says from which of that manager's submissions it is.
    if not label(manifest, keys.ORIGIN):
        restore_keys(manifest, guarded, "metadata.labels", [keys.SUBMISSION])


def restore_keys(manifest: Json, old: Json, path: str, guarded_keys: Iterable[str]) -> None:
    """Gives those labels or annotations their old values, and drops those that had none."""
    for key in guarded_keys:
        if (value := find(old, path, {}).get(key)) is not None:
            descend(manifest, path)[key] = value
        else:
            find(manifest, path, {}).pop(key, None)


def stamp(manifest: Json, user: str) -> None:
    """The submitter is whoever gives the job its queue."""
    descend(manifest, "metadata.annotations")[keys.SUBMITTER] = user


def was_stamped_just_now(manifest: Json) -> bool:
    """The API server calls the webhook again if a later one edits the job. What a client sends has a field manager."""
    managers = manifest["metadata"].get("managedFields") or ()
    sent = (find(each, "fieldsV1.f:metadata.f:annotations", {}) for each in managers)
    is_stamped = annotation(manifest, keys.SUBMITTER) is not None
    return bool(is_stamped and managers) and not any(f"f:{keys.SUBMITTER}" in each for each in sent)
