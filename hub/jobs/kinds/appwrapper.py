"""CodeFlare's AppWrapper. What it wraps cannot be edited, so its pods are steered through `podSetInfos`."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from copy import deepcopy
from datetime import datetime
from functools import partial

from hub.api.model import Json
from hub.api.resources import SERVICES, Resource
from hub.api.validation.fields import Problem, Problems
from hub.errors import InvalidObjectError
from hub.jobs import limits
from hub.jobs.kind import Activity, JobKind, Result, Role
from hub.jobs.kinds import ray
from hub.jobs.kinds.batch import BATCH_JOB
from hub.jobs.kinds.jobset import JOB_SET
from hub.jobs.kinds.kubeflow import MPI_JOB, PYTORCH_JOB
from hub.jobs.paths import descend, find
from hub.jobs.signals import Condition, copied

_DEPLOYED, _UNHEALTHY = Condition("ResourcesDeployed"), Condition("Unhealthy")
_JOB_GROUPS = ("kubeflow.org/", "trainer.kubeflow.org/", "ray.io/", "leaderworkerset.x-k8s.io/")
_PROVIDERS = (JOB_SET, PYTORCH_JOB, MPI_JOB, ray.RAY_CLUSTER)
_KEPT_OF_A_CONTAINER = ("name", "image", "command", "args", "resources", "securityContext")


def _replicated(wrapped: Json) -> list[Role]:
    return [Role("", find(wrapped, "spec.replicas", 1), wrapped["spec"]["template"])]


_INFERRED: dict[tuple[str, str], Callable[[Json], Iterable[Role]]] = {
    **{(k.resource.api_version, k.resource.kind): k.find_roles for k in (BATCH_JOB, JOB_SET, PYTORCH_JOB)},
    ("v1", "Pod"): lambda pod: [Role("", 1, {"metadata": find(pod, "metadata", {}), "spec": pod["spec"]})],
    ("apps/v1", "Deployment"): _replicated,
    ("apps/v1", "StatefulSet"): _replicated,
    ("ray.io/v1", "RayCluster"): lambda cluster: ray.groups(cluster["spec"]),
    ("ray.io/v1", "RayJob"): lambda job: ray.groups(job["spec"]["rayClusterSpec"]),
}
"""The kinds whose pod sets the operator finds by itself, in the same order."""


def _pod_sets(component: Json) -> list[Role]:
    wrapped = {"metadata": {}} | component["template"]
    if declared := component.get("podSets"):
        return [Role("", find(each, "replicas", 1), find(component, each["path"])) for each in declared]
    if infer := _INFERRED.get((wrapped["apiVersion"], wrapped["kind"])):
        return list(infer(wrapped))
    if wrapped["apiVersion"].startswith(_JOB_GROUPS):
        raise InvalidObjectError(f"the component that wraps a {wrapped['kind'][:63]} must declare its podSets")
    return []


def _roles(job: Json) -> Iterator[Role]:
    limits.at_most(len(job["spec"]["components"]), limits.MOST_PARTS, "components")
    found = [(each, i, role) for each in job["spec"]["components"] for i, role in enumerate(_pod_sets(each))]
    for number, (component, index, role) in enumerate(found):
        template = _with_info(role.template, find(component, f"podSetInfos[{index}]", {}))
        yield Role(
            f"{job['metadata']['name']}-{number}", role.pods, template, None, partial(_overlay, component, index)
        )


def _with_info(wrapped: Json, info: Json) -> Json:
    metadata = {
        field: entries for field in ("labels", "annotations") if (entries := find(wrapped, f"metadata.{field}"))
    }
    template = deepcopy({"metadata": metadata, "spec": wrapped["spec"]})
    for holder, field in (("metadata", "labels"), ("metadata", "annotations"), ("spec", "nodeSelector")):
        if info.get(field):
            descend(template, f"{holder}.{field}").update(info[field])
    for field in ("tolerations", "schedulingGates"):
        if info.get(field):
            template["spec"][field] = [*(template["spec"].get(field) or ()), *info[field]]
    return template


def _overlay(component: Json, index: int) -> Json:
    infos = component.setdefault("podSetInfos", [])
    infos += [{} for _ in range(len(infos), len(_pod_sets(component)))]
    return {"metadata": infos[index], "spec": infos[index]}


def _problems(job: Json, old: Json | None) -> Problems:
    """What it wraps must not be able to outgrow its quota either."""
    for index, component in enumerate(job["spec"]["components"]):
        wrapped = component["template"]
        found = [*ray.growth_problems(wrapped, "spec"), *ray.growth_problems(wrapped, "spec.rayClusterSpec")]
        found += PYTORCH_JOB.problems(wrapped, None) if wrapped.get("kind") == PYTORCH_JOB.resource.kind else ()
        yield from (Problem(f"spec.components[{index}].template.{path}", why) for path, why in found)


def _provides(job: Json, kind: str, name: str) -> bool:
    """What it wraps, and what the operator of a wrapped job makes."""
    for component in job["spec"]["components"]:
        wrapped = component["template"]
        if (wrapped.get("kind"), find(wrapped, "metadata.name")) == (kind, name):
            return True
        providers = _PROVIDERS if kind == SERVICES.kind else ()
        inner = next((each for each in providers if each.resource.kind == wrapped.get("kind")), None)
        if inner and inner.provides and _names_as_subdomain(component, name):
            with suppress(LookupError):
                if inner.provides(wrapped, kind, name):
                    return True
    return False


def _names_as_subdomain(component: Json, name: str) -> bool:
    return any(find(role.template, "spec.subdomain") == name for role in _pod_sets(component))


def _in_a_workload(template: Json) -> Json:
    """Kueue keeps few fields of a wrapped container, and fills in the API server's defaults."""
    spec = dict(template["spec"])
    for group in ("initContainers", "containers"):
        spec |= {group: list(map(_reduced, spec[group]))} if spec.get(group) else {}
    return template | {"spec": spec}


def _reduced(container: Json) -> Json:
    name, _, digest = str(container.get("image", "")).partition("@")
    tag = name.rpartition("/")[2].partition(":")[2] or ("" if digest else "latest")
    defaults = {
        "imagePullPolicy": "Always" if tag == "latest" else "IfNotPresent",
        "terminationMessagePath": "/dev/termination-log",
        "terminationMessagePolicy": "File",
    }
    return defaults | {field: container[field] for field in (*_KEPT_OF_A_CONTAINER, *defaults) if container.get(field)}


def _result(status: Json) -> Result | None:
    """A failed one keeps its pods for a while, so that people can look at them."""
    if status.get("phase") == "Failed" and not _DEPLOYED.holds(status):
        return Result(False, _UNHEALTHY.message(status))
    return Result(True, "") if status.get("phase") == "Succeeded" else None


def _ended(result: Result, now: datetime) -> Json:
    return {"phase": "Succeeded" if result.succeeded else "Failed"}


def _activity(job: Json) -> Activity:
    status = job.get("status") or {}
    return Activity(int(_DEPLOYED.holds(status)), Condition("PodsReady").holds(status))


APP_WRAPPER = JobKind(
    Resource("workload.codeflare.dev", "v1beta2", "AppWrapper", "appwrappers", namespaced=True),
    find_roles=_roles,
    activity=_activity,
    outcomes=copied(_result, _ended),
    own_controller="workload.codeflare.dev/appwrapper-controller",
    problems=_problems,
    provides=_provides,
    takes_affinity=False,
    in_a_workload=_in_a_workload,
)
