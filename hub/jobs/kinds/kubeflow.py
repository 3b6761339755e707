"""The jobs of Kubeflow's training operator and MPI operator."""

from collections.abc import Iterator
from dataclasses import replace

from hub.api.model import Json
from hub.api.resources import Resource
from hub.api.validation.fields import Problem, Problems
from hub.jobs.kind import Activity, JobKind, Role
from hub.jobs.paths import drop, find
from hub.jobs.signals import Condition, by_signals, entries, total

_ORDER = {name: place for place, name in enumerate(("chief", "launcher", "master", "ps", "worker", "evaluator"))}


def _kind(kind: str, replica_specs: str, version: str = "v1") -> JobKind:
    def roles(job: Json) -> Iterator[Role]:
        """Every key counts, since the operator takes `worker` for `Worker`."""
        specs = job["spec"][replica_specs]
        for name in sorted(specs, key=lambda name: (_ORDER.get(name.lower(), len(_ORDER)), name)):
            yield Role(name, find(specs[name], "replicas", 1), specs[name]["template"])

    return JobKind(
        Resource("kubeflow.org", version, kind, f"{kind.lower()}s", namespaced=True),
        find_roles=roles,
        activity=_activity,
        outcomes=by_signals(Condition("Succeeded"), Condition("Failed")),
        own_controller="kubeflow.org/training-operator",
        suspend="spec.runPolicy.suspend",
        managed_by="spec.runPolicy.managedBy",
        localize=lambda copy: drop(copy, "spec.runPolicy.ttlSecondsAfterFinished"),
        has_had_pods=lambda status: total(entries(status, "replicaStatuses"), "succeeded", "failed") > 0,
        priority_class="spec.runPolicy.schedulingPolicy.priorityClass",
        rank_label="training.kubeflow.org/replica-index",
    )


def _activity(job: Json) -> Activity:
    status = job.get("status") or {}
    return Activity(total(entries(status, "replicaStatuses"), "active"), Condition("Running").holds(status))


def _elastic_problems(job: Json, old: Json | None) -> Problems:
    """With `metrics`, the operator lets an autoscaler add workers."""
    workers = sum(role.pods for role in PYTORCH_JOB.roles(job) if role.name == "worker")
    if find(job, "spec.elasticPolicy.metrics") and find(job, "spec.elasticPolicy.maxReplicas", 0) > workers:
        why = "must not exceed the Worker replicas if there are metrics, or the job could outgrow its quota"
        yield Problem("spec.elasticPolicy.maxReplicas", why)


PYTORCH_JOB: JobKind = replace(_kind("PyTorchJob", "pytorchReplicaSpecs"), problems=_elastic_problems)
TF_JOB = _kind("TFJob", "tfReplicaSpecs")
XGBOOST_JOB = _kind("XGBoostJob", "xgbReplicaSpecs")
PADDLE_JOB = _kind("PaddleJob", "paddleReplicaSpecs")
JAX_JOB = _kind("JAXJob", "jaxReplicaSpecs")
MPI_JOB = replace(_kind("MPIJob", "mpiReplicaSpecs", "v2beta1"), own_controller="kubeflow.org/mpi-operator")
