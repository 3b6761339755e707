"""A Pod, or a group of Pods, as one job.

No object stands for a group, so this kind reads a manifest that `pod_groups.pod_job` makes up from the Pods.
"""

from collections.abc import Iterator

from hub.api import keys
from hub.api.model import Json
from hub.api.resources import CONFIG_MAPS, PODS, SERVICES
from hub.errors import InvalidObjectError
from hub.jobs.kind import Activity, JobKind, Role
from hub.jobs.manifest import annotation
from hub.jobs.signals import Phase, by_signals


class IncompleteGroupError(InvalidObjectError):
    """The group may be in order, but some of its Pods are not there yet."""


def _roles(job: Json) -> Iterator[Role]:
    spec = job["spec"]
    if problem := spec.get("problem"):
        raise InvalidObjectError(problem)
    if shortage := spec.get("shortage"):
        raise IncompleteGroupError(shortage)
    return (Role(each["name"], each["count"], each["template"]) for each in spec["podSets"])


def _activity(job: Json) -> Activity:
    status = job["status"]
    return Activity(status["active"], status["ready"], tuple(sorted(status["succeeded"].items())))


def _provides(job: Json, kind: str, name: str) -> bool:
    if kind == SERVICES.kind:
        return annotation(job, keys.SUBDOMAIN_SERVICE) is not None
    # Every namespace has this one, and an API server mounts it in each Pod.
    return (kind, name) == (CONFIG_MAPS.kind, "kube-root-ca.crt")


POD = JobKind(
    PODS,
    find_roles=_roles,
    activity=_activity,
    outcomes=by_signals(Phase("phase", ("Succeeded",)), Phase("phase", ("Failed",))),
    own_controller=None,
    has_had_pods=lambda status: True,
    provides=_provides,
    deadline="spec.activeDeadlineSeconds",
    live_fields=("spec.activeDeadlineSeconds",),
    rank_label=keys.POD_GROUP_INDEX,
    is_opt_in=True,
)
