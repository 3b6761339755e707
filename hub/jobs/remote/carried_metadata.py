"""Which labels and annotations a worker's copy takes from the manager's object."""

from collections.abc import Mapping

from hub.api import keys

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
_DROPPED = {
    *_GITOPS,
    keys.AFTER,
    keys.AFTER_ANY,
    keys.HOLD,
    keys.NOTIFY,
    keys.NOTIFY_ON,
    keys.ATTEMPT,
    keys.BACKLOG_ID,
    keys.BEFORE_START,
    keys.RELEASED,
    keys.RESUMED,
    keys.PREBUILT_WORKLOAD,
    keys.AS_SENT,
    keys.CREATED_SUSPENDED,
    keys.NO_EDITS,
    keys.ELASTIC_JOB,
    keys.SHRUNK_FOR,
    keys.SLICE_NAME,
    keys.SLICE_OF,
    keys.REPLACEMENT_FOR,
    keys.GROUP_UID,
    keys.REMOTE_UID,
    keys.MANAGER_UID,
    keys.OWN_SCHEDULER,
    keys.AWAITED_PODS,
    keys.SUBDOMAIN_SERVICE,
    keys.IMAGES_AS_SENT,
}


def carried(entries: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in entries.items() if not {key, f"{key.partition('/')[0]}/"} & _DROPPED}
