"""A job of each kind with several roles, what it must be charged, and what its operator would say of it."""

from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

from hub.api import keys
from hub.api.resources import CLUSTER_TRAINING_RUNTIMES, TRAINING_RUNTIMES, Resource
from hub.jobs.paths import find
from tests.support.objects.manifests import pod_template

GPU = "nvidia.com/gpu"
SWEEP_CONFIG = Path(__file__).parents[3] / "examples/job-kinds/config.yaml"
STEP = "trainer.kubeflow.org/trainjob-ancestor-step"


@dataclass(frozen=True)
class Sample:
    resource: Resource
    spec: dict
    pod_sets: dict
    """By name, in order: the count, and the GPUs and millicores of one pod."""
    steered_at: str
    """Where the operator reads the labels and node selector of the last pod set."""
    running: dict
    succeeded: dict | None
    failed: dict | None
    stripped: str | None = None
    control: str = "spec"
    suspend: str = "suspend"

    @property
    def name(self):
        return self.resource.kind.lower()

    def manifest(self, namespace, name=None, queue="queue", **metadata):
        labels = {keys.QUEUE_NAME: queue} if queue else {}
        metadata = {"name": name or self.name, "namespace": namespace, "labels": labels} | metadata
        identity = {"apiVersion": self.resource.api_version, "kind": self.resource.kind}
        return identity | {"metadata": metadata, "spec": deepcopy(self.spec)}

    def is_suspended(self, job):
        return bool(find(job, f"{self.control}.{self.suspend}"))

    def pod_set_info(self, job):
        found = find(job, self.steered_at)
        return found.get("metadata", found).get("labels", {}), found.get("spec", found).get("nodeSelector", {})


def kind(api_version, name):
    return Resource(*api_version.split("/"), name, f"{name.lower()}s", namespaced=True)


def pod(gpus=0, name="c"):
    template = pod_template("sleep infinity", {"cpu": "1"} | ({GPU: gpus} if gpus else {}))
    template["spec"]["containers"][0]["name"] = name
    return template


def says(*types):
    said = {"status": "True", "reason": "Test", "message": "so it is", "lastTransitionTime": "2026-01-01T00:00:00Z"}
    return {"conditions": [{"type": type_, **said} for type_ in types]}


def counts(**ready):
    return [
        {"name": name, "ready": n, "active": n, "succeeded": 0, "failed": 0, "suspended": 0}
        for name, n in ready.items()
    ]


def replicated(name, template, replicas=1, step=None, **job):
    metadata = {"metadata": {"labels": {STEP: step}}} if step else {}
    return {"name": name, "replicas": replicas, "template": metadata | {"spec": {"template": template, **job}}}


def _kubeflow(name, field, roles, version="v1"):
    specs = {role: {"template": pod(gpus)} | ({"replicas": n} if n > 1 else {}) for role, (n, gpus) in roles.items()}
    return Sample(
        kind(f"kubeflow.org/{version}", name),
        {field: specs, "runPolicy": {"ttlSecondsAfterFinished": 3600}},
        {role.lower(): (n, gpus, 1000) for role, (n, gpus) in roles.items()},
        f"spec.{field}.{[*roles][-1]}.template",
        says("Created", "Running") | {"replicaStatuses": {role: {"active": n} for role, (n, _) in roles.items()}},
        says("Created", "Succeeded"),
        says("Created", "Failed"),
        "spec.runPolicy.ttlSecondsAfterFinished",
        "spec.runPolicy",
    )


_GROUP = {"groupName": "Gpu", "replicas": 2, "minReplicas": 2, "maxReplicas": 2, "numOfHosts": 2, "template": pod(1)}
_RAY = {"headGroupSpec": {"template": pod()}, "workerGroupSpecs": [_GROUP]}
_WRAPPED = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "inner"}}

RUNTIME = {
    "mlPolicy": {"numNodes": 1, "torch": {}},
    "template": {
        "spec": {
            "replicatedJobs": [
                replicated("dataset-initializer", pod(name="dataset-initializer"), step="dataset-initializer"),
                replicated("node", pod(name="node"), step="trainer"),
            ]
        }
    },
}
JOB_SET = Sample(
    kind("jobset.x-k8s.io/v1alpha2", "JobSet"),
    {
        "replicatedJobs": [replicated("driver", pod()), replicated("workers", pod(1), 2, parallelism=4, completions=3)],
        "ttlSecondsAfterFinished": 3600,
    },
    {"driver": (1, 0, 1000), "workers": (6, 1, 1000)},
    "spec.replicatedJobs[1].template.spec.template",
    {"replicatedJobsStatus": counts(driver=1, workers=2)},
    says("Completed"),
    says("Failed"),
    "spec.ttlSecondsAfterFinished",
)
PYTORCH_JOB = _kubeflow("PyTorchJob", "pytorchReplicaSpecs", {"Master": (1, 1), "Worker": (3, 2)})
TRAIN_JOB = Sample(
    kind("trainer.kubeflow.org/v1alpha1", "TrainJob"),
    {
        "runtimeRef": {"name": "torch", "kind": "TrainingRuntime"},
        "trainer": {"numNodes": 3, "resourcesPerNode": {"limits": {GPU: 2, "cpu": 2}}},
    },
    {"dataset-initializer": (1, 0, 1000), "node": (3, 2, 2000)},
    "spec.runtimePatches[0].trainingRuntimeSpec.template.spec.replicatedJobs[1].template.spec.template",
    {"jobsStatus": counts(**{"dataset-initializer": 1, "node": 1})},
    says("Complete"),
    says("Failed"),
)
RAY_JOB = Sample(
    kind("ray.io/v1", "RayJob"),
    {
        "rayClusterSpec": _RAY,
        "shutdownAfterJobFinishes": True,
        "deletionStrategy": {"onSuccess": {"policy": "DeleteSelf"}},
        "ttlSecondsAfterFinished": 3600,
    },
    {"head": (1, 0, 1000), "gpu": (4, 1, 1000), "submitter": (1, 0, 500)},
    "spec.submitterPodTemplate",
    {"jobDeploymentStatus": "Running", "jobStatus": "RUNNING", "rayClusterStatus": {"state": "ready"}},
    {"jobDeploymentStatus": "Complete", "jobStatus": "SUCCEEDED"},
    {"jobDeploymentStatus": "Complete", "jobStatus": "STOPPED"},
    "spec.deletionStrategy",
)
RAY_CLUSTER = Sample(
    kind("ray.io/v1", "RayCluster"),
    _RAY | {"enableInTreeAutoscaling": True},
    {"head": (1, 0, 1500), "gpu": (4, 1, 1000)},
    "spec.workerGroupSpecs[0].template",
    {"state": "ready"},
    None,
    None,
)
APP_WRAPPER = Sample(
    kind("workload.codeflare.dev/v1beta2", "AppWrapper"),
    {
        "components": [
            {"template": {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "inner"}}},
            {"template": {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "inner"}} | pod()},
            {"template": _WRAPPED | {"spec": {"parallelism": 2, "template": pod(2)}}},
        ]
    },
    {"appwrapper-0": (1, 0, 1000), "appwrapper-1": (2, 2, 1000)},
    "spec.components[2].podSetInfos[0]",
    {"phase": "Running"} | says("ResourcesDeployed", "PodsReady"),
    {"phase": "Succeeded"},
    {"phase": "Failed"},
)
TF_JOB = _kubeflow("TFJob", "tfReplicaSpecs", {"Chief": (1, 1), "PS": (2, 0), "Worker": (2, 1), "Evaluator": (1, 0)})
XGBOOST_JOB = _kubeflow("XGBoostJob", "xgbReplicaSpecs", {"Master": (1, 0), "Worker": (2, 1)})
JAX_JOB = _kubeflow("JAXJob", "jaxReplicaSpecs", {"Worker": (2, 2)})
MPI_JOB = _kubeflow("MPIJob", "mpiReplicaSpecs", {"Launcher": (1, 0), "Worker": (2, 2)}, "v2beta1")
PADDLE_JOB = _kubeflow("PaddleJob", "paddleReplicaSpecs", {"Master": (1, 0), "Worker": (2, 1)})
KUBEFLOW = (PYTORCH_JOB, TF_JOB, XGBOOST_JOB, PADDLE_JOB, JAX_JOB, MPI_JOB)
BUILT_IN = (JOB_SET, *KUBEFLOW, TRAIN_JOB, RAY_JOB, RAY_CLUSTER, APP_WRAPPER)
SWEEP = Sample(
    kind("tuning.example.com/v1", "Sweep"),
    {
        "driver": pod(),
        "pools": [{"name": "wide", "trials": 3, "podsPerTrial": 2, "template": pod(1)}],
        "deleteAfterSeconds": 3600,
        "deleteWhenIdle": True,
    },
    {"driver": (1, 0, 1000), "wide": (6, 1, 1000)},
    "spec.pools[0].template",
    says("AllRunning"),
    {"phase": "Done"},
    {"phase": "TimedOut"},
    "spec.deleteWhenIdle",
    suspend="paused",
)
RESOURCES = (*(sample.resource for sample in (*BUILT_IN, SWEEP)), TRAINING_RUNTIMES, CLUSTER_TRAINING_RUNTIMES)
