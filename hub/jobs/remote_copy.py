"""The manifest that a worker gets. It is always suspended, so creating it starts nothing."""

from collections.abc import Mapping

from hub.api import keys
from hub.api.meta import new_object
from hub.api.model import Json
from hub.jobs.job import Job
from hub.jobs.kind import descend
from hub.jobs.start import Grants, grant

# A GitOps agent on the worker would take the copy for its own, and prune it.
_GITOPS = (
    "app.kubernetes.io/instance",
    "applyset.kubernetes.io/",
    "argocd.argoproj.io/",
    "config.k8s.io/owning-inventory",
    "configmanagement.gke.io/",
    "configsync.gke.io/",
    "helm.toolkit.fluxcd.io/",
    "kapp.k14s.io/",
    "kustomize.toolkit.fluxcd.io/",
    "meta.helm.sh/",
    "objectset.rio.cattle.io/",
)


def _carried(entries: Mapping[str, str]) -> dict[str, str]:
    dropped = (*_GITOPS, keys.ATTEMPT, keys.BEFORE_START, keys.RELEASED, keys.PREBUILT_WORKLOAD)
    return {key: value for key, value in entries.items() if not key.startswith(dropped)}


def remote_copy(job: Job, origin: str, attempt: str, grants: Grants) -> Json:
    kind, meta = job.kind, job.meta
    copy = new_object(kind.resource, meta.name, meta.namespace, spec=job.as_submitted()["spec"])
    copy["metadata"]["labels"] = _carried(meta.labels) | {keys.ORIGIN: origin, keys.ATTEMPT: attempt}
    copy["metadata"]["annotations"] = _carried(meta.annotations) | {keys.PREBUILT_WORKLOAD: job.workload_key.name}
    for *parent, field in kind.local_fields:
        descend(copy, tuple(parent)).pop(field, None)
    kind.control_of(copy).pop("managedBy", None)
    kind.control_of(copy)["suspend"] = True
    for role in kind.roles(copy):
        labels = descend(role.template, ("metadata", "labels"))
        for label in kind.local_pod_labels:
            labels.pop(label, None)
        labels[keys.ATTEMPT] = attempt
    grant(kind, copy, grants)
    return copy


def release_patch(job: Job) -> Json:
    return job.kind.control_patch(suspend=False) | {"metadata": {"annotations": {keys.RELEASED: "true"}}}
