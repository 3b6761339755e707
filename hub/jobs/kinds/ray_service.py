"""KubeRay's RayService: one RayCluster that serves until it is deleted."""

from copy import deepcopy

from hub.api import keys
from hub.api.model import Json
from hub.api.resources import Resource
from hub.api.validation.fields import Problem, Problems
from hub.jobs.kind import Activity, JobKind
from hub.jobs.kinds import ray
from hub.jobs.manifest import annotation
from hub.jobs.paths import drop, find, put
from hub.jobs.signals import Condition, by_signals, entries

_CLUSTER = "spec.rayClusterConfig"
_KUEUES_SUSPEND = f"{_CLUSTER}.suspend"


def _activity(job: Json) -> Activity:
    status = job.get("status") or {}
    return Activity(int(bool(status) and not Condition("Suspended").holds(status)), Condition("Ready").holds(status))


def _localize(copy: Json) -> None:
    """A KubeRay before v1.7 drops spec.suspend. The hub refuses such a copy, and until then this holds its pods."""
    ray.localize_groups(copy, _CLUSTER)
    put(copy, _KUEUES_SUSPEND, True)


def _problems(job: Json, old: Json | None) -> Problems:
    yield from ray.growth_problems(job, _CLUSTER)
    if old is None or not (_runs_here(old) and _runs_here(job)) or find(job, "spec.upgradeStrategy.type") == "None":
        return
    if _without_sizes(job) != _without_sizes(old):
        why = "KubeRay would run a second cluster beside the one that has quota"
        yield Problem(_CLUSTER, f"cannot change while the service runs, since {why}; patch spec.suspend to true first")


def _runs_here(job: Json) -> bool:
    is_started = annotation(job, keys.ATTEMPT) and not RAY_SERVICE.is_suspended(job)
    return bool(is_started) and RAY_SERVICE.manager_of(job) != keys.MULTIKUEUE


def _without_sizes(job: Json) -> Json:
    """What makes KubeRay replace the cluster when it changes."""
    cluster: Json = deepcopy(find(job, _CLUSTER))
    drop(cluster, "suspend")
    for group in entries(cluster, "workerGroupSpecs"):
        drop(group, "replicas", "minReplicas", "maxReplicas", "scaleStrategy")
    return cluster


RAY_SERVICE = JobKind(
    Resource("ray.io", "v1", "RayService", "rayservices", namespaced=True),
    find_roles=lambda job: ray.cluster_roles(job, job["spec"]["rayClusterConfig"]),
    activity=_activity,
    outcomes=by_signals(None, None),
    own_controller=ray.RAY_CLUSTER.own_controller,
    kueues_suspend=_KUEUES_SUSPEND,
    localize=_localize,
    problems=_problems,
    live_fields=("spec.serveConfigV2",),
    is_opt_in=True,
)
