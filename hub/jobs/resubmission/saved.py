"""Makes a new job of a manifest that was saved from a cluster. Each function edits the manifest in place."""

from contextlib import suppress

from hub.api import keys
from hub.api.model import Json
from hub.errors import InvalidObjectError
from hub.jobs.kind import JobKind
from hub.jobs.kinds.batch import BATCH_JOB
from hub.jobs.manifest import annotation, label
from hub.jobs.paths import drop, find

FROM_A_WORKER = (
    "the manifest was saved from a worker, and is queued as a new job. "
    "It keeps any node selector and tolerations that its flavor added there"
)
_GENERATED_LABELS = (*BATCH_JOB.local_pod_labels, "batch.kubernetes.io/job-name")
_OF_A_COPY = (
    keys.ORIGIN,
    keys.ATTEMPT,
    keys.PREBUILT_WORKLOAD,
    keys.AS_SENT,
    keys.RELEASED,
    keys.RESUMED,
    keys.SHRUNK_FOR,
    keys.SLICE_OF,
    keys.SLICE_NAME,
)


def is_a_hubs_copy(manifest: Json) -> bool:
    """Its owner may have taken out some of the marks."""
    is_labelled = label(manifest, keys.ORIGIN) and label(manifest, keys.ATTEMPT)
    return bool(is_labelled or annotation(manifest, keys.AS_SENT) or annotation(manifest, keys.RELEASED))


def drop_marks_of_a_copy(kind: JobKind, manifest: Json) -> None:
    """With them it would wait for a Workload that nobody makes."""
    for part in ("metadata.labels", "metadata.annotations"):
        for key in _OF_A_COPY:
            find(manifest, part, {}).pop(key, None)
    with suppress(InvalidObjectError):
        for role in kind.roles(manifest):
            if keys.ATTEMPT in (find(role.template, "metadata.labels") or {}):
                for key in (keys.ATTEMPT, keys.POD_SET):
                    find(role.editable(), "metadata.labels", {}).pop(key, None)


def drop_generated_selector(kind: JobKind, manifest: Json) -> None:
    """It holds the UID of the Job that was saved, for which the API server would refuse the new one."""
    if kind is not BATCH_JOB or find(manifest, "spec.manualSelector"):
        return
    selector = find(manifest, "spec.selector", {})
    if selector.keys() == {"matchLabels"} and set(selector["matchLabels"] or ()) <= {*_GENERATED_LABELS}:
        drop(manifest, "spec.selector")
    for part in ("metadata.labels", "spec.template.metadata.labels"):
        labels = find(manifest, part, {})
        if any(key.endswith("controller-uid") for key in labels.keys() & _GENERATED_LABELS):
            for key in _GENERATED_LABELS:
                labels.pop(key, None)
