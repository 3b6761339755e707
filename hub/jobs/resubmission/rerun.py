"""From a job as the manager had it to a manifest that runs it again."""

from hub.api import keys
from hub.api.model import Json
from hub.jobs.admission.defaults import restore_notes
from hub.jobs.job import Job
from hub.jobs.kind import JobKind
from hub.jobs.kinds.pod import POD
from hub.jobs.paths import drop, find
from hub.jobs.resubmission.saved import drop_generated_selector
from hub.jobs.start import take_back

_KEPT = ("name", "namespace", "labels", "annotations")


def can_run_again(job: Job) -> bool:
    """A Pod is its controller's to replace, and a prebuilt Workload serves for one run."""
    return job.kind is not POD and not job.prebuilt_key and not job.fault


def for_rerun(kind: JobKind, manifest: Json) -> Json:
    """Without what the manager and the hub added for the earlier run, and without its owner or a hold."""
    given = manifest["metadata"]
    fresh = manifest | {"metadata": {field: given[field] for field in _KEPT if given.get(field)}}
    take_back(kind, fresh)
    restore_notes(fresh, None)
    find(fresh, "metadata.annotations", {}).pop(keys.HOLD, None)
    drop(fresh, "status", kind.suspend, *filter(None, [kind.kueues_suspend]))
    if kind.manager_of(fresh) == keys.MULTIKUEUE:  # Its queue may have no workers by now.
        drop(fresh, kind.managed_by)
    drop_generated_selector(kind, fresh)
    return fresh
