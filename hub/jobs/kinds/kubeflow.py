"""The jobs of Kubeflow's training operator and MPI operator."""

from collections.abc import Iterator
from dataclasses import replace

from hub.api.model import Json
from hub.api.resources import SERVICES, Resource
from hub.api.validation.fields import Problem, Problems
from hub.jobs.kind import Activity, JobKind, Role
from hub.jobs.paths import drop, find, put
from hub.jobs.signals import Condition, by_signals, entries, total

_ORDER = {name: place for place, name in enumerate(("chief", "launcher", "master", "ps", "worker", "evaluator"))}
_TTL = "spec.runPolicy.ttlSecondsAfterFinished"
_CLEANING = "spec.runPolicy.cleanPodPolicy"


def _kind(kind: str, replica_specs: str, version: str = "v1", default_workers: int = 1) -> JobKind:
    def roles(job: Json) -> Iterator[Role]:
        """Every key counts, since the operator takes `worker` for `Worker`."""
        specs = job["spec"][replica_specs]
        for name in sorted(specs, key=lambda name: (_ORDER.get(name.lower(), len(_ORDER)), name)):
            replicas = find(specs[name], "replicas", default_workers if name == "Worker" else 1)
            yield Role(name, replicas, specs[name]["template"])

    def provides(job: Json, kind: str, name: str) -> bool:
        """The operator makes a Service for each replica."""
        prefixes = (f"{job['metadata']['name']}-{role.name.lower()}" for role in roles(job))
        return kind == SERVICES.kind and name.rpartition("-")[0] in prefixes

    return JobKind(
        Resource("kubeflow.org", version, kind, f"{kind.lower()}s", namespaced=True),
        find_roles=roles,
        activity=lambda job: _activity(job.get("status") or {}, roles(job)),
        outcomes=by_signals(Condition("Succeeded"), Condition("Failed")),
        own_controller="kubeflow.org/training-operator",
        suspend="spec.runPolicy.suspend",
        managed_by="spec.runPolicy.managedBy",
        localize=_localize,
        time_to_live=lambda job: find(job, _TTL),
        provides=provides,
        has_had_pods=lambda status: total(entries(status, "replicaStatuses"), "succeeded", "failed") > 0,
        deadline="spec.runPolicy.activeDeadlineSeconds",
        live_fields=("spec.runPolicy.activeDeadlineSeconds", "spec.runPolicy.backoffLimit"),
        priority_class="spec.runPolicy.schedulingPolicy.priorityClass",
        rank_label="training.kubeflow.org/replica-index",
    )


def _activity(status: Json, roles: Iterator[Role]) -> Activity:
    """The condition Running comes with the master's pod, or with the first worker's."""
    counts = {name.lower(): each for name, each in find(status, "replicaStatuses", {}).items()}
    ready = Condition("Running").holds(status) and all(
        total([counts.get(role.name.lower()) or {}], "active", "succeeded") >= role.pods for role in roles
    )
    return Activity(total(entries(status, "replicaStatuses"), "active"), ready)


def _localize(copy: Json) -> None:
    """Pods that have ended must stay until the hub has their logs. It then deletes them with the job."""
    drop(copy, _TTL)
    if find(copy, _CLEANING) == "All":
        put(copy, _CLEANING, "Running")


def _localize_mpi(copy: Json) -> None:
    """A worker's Kueue would take a missing number of workers for 1."""
    _localize(copy)
    if workers := find(copy, "spec.mpiReplicaSpecs.Worker"):
        workers["replicas"] = find(workers, "replicas", 0)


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
MPI_JOB = replace(
    _kind("MPIJob", "mpiReplicaSpecs", "v2beta1", default_workers=0),
    own_controller="kubeflow.org/mpi-operator",
    localize=_localize_mpi,
    provides=lambda job, kind, name: kind == SERVICES.kind,  # Its operator overwrites every pod's subdomain.
    time_to_live=lambda job: None,  # Its operator applies it to the launcher's Job, and keeps the MPIJob.
)
