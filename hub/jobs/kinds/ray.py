"""KubeRay's RayCluster and RayJob. The operator adds containers and pods that the manifest does not show."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from datetime import datetime

from hub.api import keys, quantity
from hub.api.model import Json
from hub.api.resources import SERVICES, Resource
from hub.api.text import one_line
from hub.api.validation.fields import Problem, Problems
from hub.jobs import elastic
from hub.jobs.kind import Activity, Elasticity, JobKind, Result, Role
from hub.jobs.manifest import annotation
from hub.jobs.paths import descend, drop, find
from hub.jobs.signals import by_signals, copied, entries

_OPERATOR = "ray.io/kuberay-operator"
_SUBMITTER = {
    "name": "ray-job-submitter",
    "resources": {"requests": {"cpu": "500m", "memory": "200Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}},
}
_AUTOSCALER = {amounts: {"cpu": "500m", "memory": "512Mi"} for amounts in ("requests", "limits")}
_COLLECTOR = {"requests": {"cpu": "50m", "memory": "64Mi"}, "limits": {"cpu": "200m", "memory": "256Mi"}}
_REDIS_CLEANUP = {"cpu": "200m", "memory": "256Mi"}
_LONGEST_TTL = 2**31 - 1


def groups(cluster: Json) -> Iterator[Role]:
    """As the manifest has them."""
    yield Role("head", 1, cluster["headGroupSpec"]["template"])
    for group in cluster.get("workerGroupSpecs") or ():
        yield Role(group["groupName"], _replicas(group) * max(1, find(group, "numOfHosts", 1)), group["template"])


def _replicas(group: Json) -> int:
    wanted = max(find(group, "replicas", 1), find(group, "minReplicas", 0))
    return int(min(wanted, find(group, "maxReplicas", wanted)))


def cluster_roles(job: Json, cluster: Json, *sidecars: Json) -> Iterator[Role]:
    head, *workers = groups(cluster)
    template = deepcopy(head.template)
    containers = template["spec"]["containers"]
    if "gcsFaultToleranceOptions" in cluster or (annotation(job, "ray.io/ft-enabled") or "").lower() == "true":
        _at_least(containers[0], _REDIS_CLEANUP)  # That pod takes the head's place when the cluster is deleted.
    if cluster.get("enableInTreeAutoscaling"):
        autoscaler = {"name": "autoscaler", "resources": find(cluster, "autoscalerOptions.resources", _AUTOSCALER)}
        rights = find(cluster, "autoscalerOptions.securityContext")
        containers.append(autoscaler | ({"securityContext": rights} if rights else {}))
    collectors = _collectors(cluster)
    containers += [*sidecars, *collectors]
    yield head._replace(template=template, overlay=lambda: head.template)
    for role, group in zip(workers, cluster.get("workerGroupSpecs") or (), strict=True):
        yield _with_containers(role._replace(pods=0) if group.get("suspend") else role, collectors)


def _collectors(cluster: Json) -> list[Json]:
    """The history server's, which goes into the head and into every worker."""
    if (options := find(cluster, "historyServerOptions.collectorOptions")) is None:
        return []
    given = {field: options[field] for field in ("image", "env", "resources") if options.get(field) is not None}
    return [{"name": "ray-history-collector", "resources": _COLLECTOR} | given]


def _with_containers(role: Role, added: list[Json]) -> Role:
    if not added:
        return role
    template = deepcopy(role.template)
    template["spec"]["containers"] += added
    return role._replace(template=template, overlay=lambda: role.template)


def _at_least(container: Json, amounts: dict[str, str]) -> None:
    requests, limits = descend(container, "resources.requests"), find(container, "resources.limits", {})
    for resource, least in amounts.items():
        if quantity.parse(requests.get(resource, limits.get(resource, 0))) < quantity.parse(least):
            requests[resource] = least


def _job_roles(job: Json) -> Iterator[Role]:
    spec, mode = job["spec"], find(job, "spec.submissionMode", "K8sJobMode")
    yield from cluster_roles(job, spec["rayClusterSpec"], *([_SUBMITTER] if mode == "SidecarMode" else []))
    if mode == "K8sJobMode":
        image = find(spec, "rayClusterSpec.headGroupSpec.template.spec.containers[0].image", "")
        default = {"spec": {"containers": [_SUBMITTER | {"image": image}], "restartPolicy": "Never"}}
        template = spec.get("submitterPodTemplate") or default
        yield Role("submitter", 1, template, overlay=lambda: spec.setdefault("submitterPodTemplate", template))


def growth_problems(job: Json, path: str) -> Problems:
    if not find(job, f"{path}.enableInTreeAutoscaling"):
        return
    for index, group in enumerate(entries(job, f"{path}.workerGroupSpecs")):
        if group.get("maxReplicas") != _replicas(group):
            why = "must equal replicas under enableInTreeAutoscaling, or the cluster could outgrow its quota"
            yield Problem(f"{path}.workerGroupSpecs[{index}].maxReplicas", why)


def _cluster_problems(cluster: Json, old: Json | None) -> Problems:
    """What an autoscaler adds to an elastic cluster waits for quota, like any other growth."""
    if not elastic.is_asked_for(cluster) or elastic.why_not(RAY_CLUSTER, cluster):
        yield from growth_problems(cluster, "spec")


def _hindrance(cluster: Json) -> str | None:
    is_remote = find(cluster, "spec.enableInTreeAutoscaling") and find(cluster, "spec.managedBy") == keys.MULTIKUEUE
    return "its autoscaler would edit only the copy on the worker" if is_remote else None


def _resize(copy: Json, cluster: Json, sizes: Mapping[str, int]) -> None:
    originals = {group["groupName"]: group for group in entries(cluster, "spec.workerGroupSpecs")}
    for group in entries(copy, "spec.workerGroupSpecs"):
        replicas = sizes[group["groupName"].lower()] // max(1, find(group, "numOfHosts", 1))
        if replicas == (0 if group.get("suspend") else _replicas(group)):
            continue
        original = originals[group["groupName"]]
        bounds = min(replicas, find(original, "minReplicas", 0)), max(replicas, find(original, "maxReplicas", 0))
        drop(group, "suspend", "scaleStrategy")
        group |= {"replicas": replicas, "minReplicas": bounds[0], "maxReplicas": bounds[1]}
        group |= {field: original[field] for field in ("scaleStrategy", "suspend") if field in original}
        if replicas and group.get("suspend"):
            del group["suspend"]


def _job_problems(job: Json, old: Json | None) -> Problems:
    if find(job, "spec.clusterSelector"):
        yield Problem("spec.clusterSelector", "cannot be set beside rayClusterSpec in a queued job")
    if not find(job, "spec.shutdownAfterJobFinishes"):
        yield Problem("spec.shutdownAfterJobFinishes", "must be true, or the cluster would outlive its quota")
    if find(job, "spec.submissionMode") == "InteractiveMode" and find(job, "spec.managedBy") == keys.MULTIKUEUE:
        yield Problem(
            "spec.submissionMode", "cannot be InteractiveMode, since a later jobId would not reach the worker"
        )
    yield from growth_problems(job, "spec.rayClusterSpec")


def _exemption(job: Json) -> str | None:
    uses_another = find(job, "spec.clusterSelector") and not find(job, "spec.rayClusterSpec")
    return "it runs on an existing RayCluster" if uses_another else None


def localize_groups(copy: Json, path: str) -> None:
    """A worker's queue would read `replicas` without its bounds, and also of a suspended group."""
    for group in entries(copy, f"{path}.workerGroupSpecs"):
        group["replicas"] = 0 if group.get("suspend") else _replicas(group)


def _localize_cluster(copy: Json) -> None:
    """As Kueue adds its gates, it turns missing `rayStartParams` into null, which the API server then refuses."""
    localize_groups(copy, "spec")
    for group in (copy["spec"]["headGroupSpec"], *entries(copy, "spec.workerGroupSpecs")):
        group.setdefault("rayStartParams", {})


def _localize_job(copy: Json) -> None:
    """An operator can be set to delete the job itself, and not only its cluster, when the time to live is over."""
    localize_groups(copy, "spec.rayClusterSpec")
    drop(copy, "spec.deletionStrategy")
    copy["spec"]["ttlSecondsAfterFinished"] = _LONGEST_TTL


def _time_to_live(job: Json) -> object:
    """Only the policy DeleteSelf is about the job. The others are about its cluster."""
    status, strategy = job.get("status") or {}, find(job, "spec.deletionStrategy")
    ending = {"SUCCEEDED": "onSuccess", "FAILED": "onFailure"}.get(str(status.get("jobStatus")))
    if ending and find(strategy, f"{ending}.policy") == "DeleteSelf":
        return find(job, "spec.ttlSecondsAfterFinished", 0)
    rules = (rule for rule in entries(strategy, "deletionRules") if rule.get("policy") == "DeleteSelf")
    due = [find(rule, "condition.ttlSeconds", 0) for rule in rules if _applies(rule, status)]
    return min((seconds for seconds in due if isinstance(seconds, int)), default=None)


def _applies(rule: Json, status: Json) -> bool:
    fields = (field for field in ("jobStatus", "jobDeploymentStatus") if field in status)
    return any(find(rule, f"condition.{field}") == status[field] for field in fields)


def _result(status: Json) -> Result | None:
    if status.get("jobDeploymentStatus") not in ("Complete", "Failed", "ValidationFailed"):
        return None
    return Result(status.get("jobStatus") == "SUCCEEDED", one_line(status.get("message")))


def _ended(result: Result, now: datetime) -> Json:
    deployment, job = ("Complete", "SUCCEEDED") if result.succeeded else ("Failed", "FAILED")
    return {"jobDeploymentStatus": deployment, "jobStatus": job, "message": result.message}


def _job_activity(job: Json) -> Activity:
    is_deployed = find(job, "status.jobDeploymentStatus", "") not in ("", "Suspended")
    return Activity(int(is_deployed), find(job, "status.rayClusterStatus.state") == "ready")


def _cluster_activity(job: Json) -> Activity:
    state = find(job, "status.state")
    return Activity(int(bool(job.get("status")) and state != "suspended"), state == "ready")


def _is_own_service(cluster: Json, kind: str, name: str) -> bool:
    own = (f"{cluster['metadata']['name']}-{ending}" for ending in ("head-svc", "headless"))
    return kind == SERVICES.kind and name in own


RAY_CLUSTER: JobKind = JobKind(
    Resource("ray.io", "v1", "RayCluster", "rayclusters", namespaced=True),
    find_roles=lambda job: cluster_roles(job, job["spec"]),
    activity=_cluster_activity,
    outcomes=by_signals(None, None),
    own_controller=_OPERATOR,
    localize=_localize_cluster,
    problems=_cluster_problems,
    elasticity=Elasticity(_resize, _hindrance),
    provides=_is_own_service,
    cleans_up_with_a_job=True,
)
RAY_JOB = JobKind(
    Resource("ray.io", "v1", "RayJob", "rayjobs", namespaced=True),
    find_roles=_job_roles,
    activity=_job_activity,
    outcomes=copied(_result, _ended),
    own_controller=_OPERATOR,
    localize=_localize_job,
    time_to_live=_time_to_live,
    problems=_job_problems,
    exemption=_exemption,
    deadline="spec.activeDeadlineSeconds",
    live_fields=("spec.activeDeadlineSeconds", "spec.backoffLimit"),
)
