"""Kubeflow Trainer's TrainJob. Its pods are those of the JobSet that its runtime yields."""

from collections.abc import Hashable, Iterator
from copy import deepcopy
from functools import partial
from typing import Any

from hub.api import keys
from hub.api.model import Json
from hub.api.resources import CLUSTER_TRAINING_RUNTIMES, SERVICES, TRAINING_RUNTIMES, Key, Resource
from hub.jobs import limits
from hub.jobs.kind import Activity, JobKind, MissingRuntimeError, Role, Runtimes
from hub.jobs.kinds.jobset import JOB_SET, makes_service, replicated_activity, replicated_roles
from hub.jobs.paths import descend, find
from hub.jobs.pods.requests import pod_requests, rounded, values
from hub.jobs.signals import Condition, by_signals, entries, total

_STEP = "trainer.kubeflow.org/trainjob-ancestor-step"
_OURS, _KUEUES = f"{keys.HUB}/manager", f"{keys.KUEUE}/manager"
_STEERED = f"{keys.HUB}/steered"
_PATCHED_JOBS = "trainingRuntimeSpec.template.spec.replicatedJobs"
_MERGED_BY = dict.fromkeys(("containers", "initContainers", "env", "volumes", "imagePullSecrets"), "name") | {
    "volumeMounts": "mountPath"
}


def _runtime_of(job: Json) -> tuple[Resource, Key]:
    name = str(find(job, "spec.runtimeRef.name", ""))
    if find(job, "spec.runtimeRef.kind") == TRAINING_RUNTIMES.kind:
        return TRAINING_RUNTIMES, Key(job["metadata"].get("namespace", ""), name)
    return CLUSTER_TRAINING_RUNTIMES, Key("", name)


def _outline(runtime: Json) -> Hashable:
    policy, spec = find(runtime, "spec.mlPolicy"), runtime["spec"]["template"]["spec"]
    roles = tuple((role.name, role.pods, _sizes(role.template["spec"])) for role in replicated_roles(spec))
    policies = (policy is None, find(policy, "mpi") is None, find(policy, "mpi.runLauncherAsNode", False))
    return roles, find(policy, "numNodes", 1), policies


def _sizes(pod: Json) -> Hashable:
    """A job's `resourcesPerNode` is merged into one container's requests and limits, so the sum does not say all."""
    node: Json = next((container for container in pod["containers"] if container.get("name") == "node"), {})
    own = (rounded(values(find(node, f"resources.{block}"))) for block in ("requests", "limits"))
    return rounded(pod_requests(pod)), *own


def _job_set(runtimes: Runtimes, job: Json) -> Json:
    """The spec, without what the operator adds only to connect the pods."""
    resource, key = _runtime_of(job)
    if (runtime := runtimes(resource, key)) is None:
        raise MissingRuntimeError(f"{resource.kind} {key.name} doesn't exist on the manager")
    spec: Json = runtime["spec"]["template"]["spec"]
    patches = [each for patch in entries(job, "spec.runtimePatches") for each in entries(patch, _PATCHED_JOBS)]
    limits.at_most(len(patches), limits.MOST_PARTS, "patches for its runtime's jobs")
    limits.at_most(len(spec["replicatedJobs"]), limits.MOST_PARTS, "jobs in its runtime")
    for replicated in spec["replicatedJobs"]:
        for patch in (patch for patch in patches if patch["name"] == replicated["name"]):
            replicated["template"] = _merged(replicated["template"], deepcopy(patch.get("template") or {}))
        step = find(replicated, "template.metadata.labels", {}).get(_STEP)
        pods = _pods(job, runtime["spec"].get("mlPolicy"), replicated, step)
        replicated["template"]["spec"] |= {"parallelism": pods, "completions": pods}
        replicated |= {"replicas": 1} if step else {}
        shares_the_work = replicated["name"] == "node" and find(runtime, "spec.mlPolicy.mpi.runLauncherAsNode")
        for container in replicated["template"]["spec"]["template"]["spec"]["containers"]:
            if container["name"] == "node" and (step == "trainer" or shares_the_work):
                _as_trainer(container, find(job, "spec.trainer", {}), runs_its_command=step == "trainer")
                if (resources := find(job, "spec.trainer.resourcesPerNode")) and "mlPolicy" in runtime["spec"]:
                    container["resources"] = _merged(container.get("resources"), resources)
            elif container["name"] == step:
                _as_initializer(container, find(job, f"spec.initializer.{step.removesuffix('-initializer')}", {}))
    return spec


def _pods(job: Json, policy: Json | None, replicated: Json, step: str | None) -> int:
    asked: int | None = find(job, "spec.trainer.numNodes")
    mpi = find(policy, "mpi")
    if asked is not None and (replicated["name"] == "node" if mpi is not None else step == "trainer"):
        return max(1, asked - 1) if find(mpi, "runLauncherAsNode") else asked
    by_policy = step == "trainer" and policy is not None
    return int(find(policy, "numNodes", 1) if by_policy else find(replicated, "template.spec.parallelism", 1))


def _as_trainer(container: Json, trainer: Json, *, runs_its_command: bool) -> None:
    container |= {
        field: trainer[field] for field in ("image", "command", "args") if runs_its_command and field in trainer
    }
    _set_variables(container, trainer.get("env") or [])


def _as_initializer(container: Json, settings: Json) -> None:
    source = [{"name": "STORAGE_URI", "value": settings["storageUri"]}] if "storageUri" in settings else []
    _set_variables(container, source + (settings.get("env") or []))
    if secret := settings.get("secretRef"):
        container["envFrom"] = [*(container.get("envFrom") or ()), {"secretRef": secret}]


def _set_variables(container: Json, variables: list[Json]) -> None:
    if variables:
        container["env"] = list({each["name"]: each for each in (*(container.get("env") or ()), *variables)}.values())


def _merged(base: Any, patch: Any, field: str = "") -> Any:
    """A strategic merge, for the few lists that a runtime patch can hold."""
    if isinstance(base, dict) and isinstance(patch, dict):
        return base | {name: _merged(base.get(name), value, name) for name, value in patch.items()}
    if not (base and (key := _MERGED_BY.get(field))):
        return patch
    patches = {entry[key]: entry for entry in patch}
    known = {old[key] for old in base}
    added = [entry for entry in patch if entry[key] not in known]
    return added + [_merged(old, patches.get(old[key], {})) for old in base]


def _roles(runtimes: Runtimes, job: Json) -> Iterator[Role]:
    for role in replicated_roles(_job_set(runtimes, job)):
        find(role.template, "metadata.annotations", {}).pop(_STEERED, None)  # Or it would count as an edit.
        yield role._replace(overlay=partial(_overlay, job, role))


def _overlay(job: Json, role: Role) -> Json:
    template = descend(_patch_for_jobs(job, role.name), "spec.template")
    descend(template, "spec")
    # This is never taken back. Once Trainer has applied a pod template's metadata, the API server reads an empty one
    # as null and refuses it, so that Trainer could neither suspend nor resume its JobSet.
    descend(template, "metadata.annotations")[_STEERED] = "true"
    # A patch's tolerations replace the runtime's.
    if tolerations := role.template["spec"].get("tolerations"):
        template["spec"].setdefault("tolerations", tolerations)
    return template


def _patch_for_job_set(job: Json) -> Json:
    return descend(_entry(job["spec"], "runtimePatches", manager=_OURS), "trainingRuntimeSpec.template")


def _patch_for_jobs(job: Json, name: str) -> Json:
    return descend(_entry(descend(_patch_for_job_set(job), "spec"), "replicatedJobs", name=name), "template")


def _entry(holder: Json, field: str, **identity: str) -> Json:
    listed: list[Json] = holder.setdefault(field, [])
    if (entry := next((each for each in listed if identity.items() <= each.items()), None)) is None:
        listed.append(entry := dict(identity))
    return entry


def _localize(runtimes: Runtimes, copy: Json) -> None:
    """Its JobSet and Jobs get the hub's labels, since they outlast the copy's deletion and must be seen to go."""
    if patches := find(copy, "spec.runtimePatches"):
        # A worker's Kueue adds an entry of its own.
        copy["spec"]["runtimePatches"] = [patch for patch in patches if patch.get("manager") != _KUEUES]
    labels = {key: copy["metadata"]["labels"][key] for key in (keys.ORIGIN, keys.ATTEMPT)}
    names = [replicated["name"] for replicated in _job_set(runtimes, copy)["replicatedJobs"]]
    for patch in (_patch_for_job_set(copy), *(_patch_for_jobs(copy, name) for name in names)):
        descend(patch, "metadata.labels").update(labels)


def _activity(runtimes: Runtimes, job: Json) -> Activity:
    counts = entries(job, "status.jobsStatus")
    try:
        return replicated_activity(_job_set(runtimes, job), counts)
    except MissingRuntimeError:
        ready = bool(counts) and all(total([each], "ready", "succeeded") for each in counts)
        return Activity(total(counts, "active"), ready)


def train_job(runtimes: Runtimes) -> JobKind:
    return JobKind(
        Resource(TRAINING_RUNTIMES.group, "v1alpha1", "TrainJob", "trainjobs", namespaced=True),
        find_roles=partial(_roles, runtimes),
        activity=partial(_activity, runtimes),
        outcomes=by_signals(Condition("Complete"), Condition("Failed")),
        own_controller="trainer.kubeflow.org/trainjob-controller",
        localize=partial(_localize, runtimes),
        remakes_children=True,
        needed_fields=(("spec.runtimePatches", "Trainer v2.2"),),
        provides=lambda job, kind, name: kind == SERVICES.kind and makes_service(_job_set(runtimes, job), kind),
        has_had_pods=lambda status: total(entries(status, "jobsStatus"), "succeeded", "failed") > 0,
        runtimes=(CLUSTER_TRAINING_RUNTIMES, TRAINING_RUNTIMES),
        runtime_of=_runtime_of,
        runtime_outline=_outline,
        rank_label=JOB_SET.rank_label,
    )
