"""A small job of each kind that its real controller accepts, and a user's view of it on both clusters."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import pytest

from hub.api import keys, quantity, resources
from hub.api.resources import JOBS, PODS, TRAINING_RUNTIMES, WORKLOADS
from hub.jobs.paths import find
from hub.jobs.pods.requests import pod_requests, rounded
from tests.support.actors.kube import is_true
from tests.support.objects import manifests, samples
from tests.support.objects.samples import GPU, Sample, replicated
from tests.support.waiting import eventually

FOREVER = "sleep 3600"
POOL = {"pool": "training"}


def _pod(command, name="c", gpus=1):
    requests = {"cpu": "250m", "memory": "256Mi"} | ({GPU: gpus} if gpus else {})
    template = manifests.pod_template(command, requests, terminationGracePeriodSeconds=1)
    template["spec"]["containers"][0]["name"] = name
    return template


RUNTIME = {
    "mlPolicy": {"numNodes": 1},
    "template": {"spec": {"replicatedJobs": [replicated("node", _pod("", "node"), step="trainer", backoffLimit=0)]}},
}


def _job_set(command, job_id):
    driver = replicated("driver", _pod(command, gpus=0), backoffLimit=0)
    return {"replicatedJobs": [driver, replicated("workers", _pod(command), 2, backoffLimit=0)]}


def _pytorch_job(command, job_id):
    role = {"restartPolicy": "Never", "template": _pod(command, "pytorch")}
    return {"pytorchReplicaSpecs": {"Master": role | {"replicas": 1}, "Worker": role | {"replicas": 2}}}


def _train_job(command, job_id):
    """Its GPUs come from the runtime."""
    trainer = {"numNodes": 2, "command": ["sh", "-c", command], "resourcesPerNode": {"limits": {"cpu": "500m"}}}
    return {"runtimeRef": {"name": "plain", "kind": TRAINING_RUNTIMES.kind}, "trainer": trainer}


def _ray_job(command, job_id):
    group = {"groupName": "gpu", "replicas": 2, "template": _pod(FOREVER)}
    spare = group | {"groupName": "spare", "suspend": True}
    return {
        "entrypoint": "python train.py",
        "jobId": job_id,
        "shutdownAfterJobFinishes": True,
        "rayClusterSpec": {"headGroupSpec": {"template": _pod(FOREVER, gpus=0)}, "workerGroupSpecs": [group, spare]},
        "submitterPodTemplate": _pod(command, gpus=0),
        "submitterConfig": {"backoffLimit": 0},
    }


@dataclass(frozen=True)
class Kind:
    sample: Sample
    spec: Callable[[str, str], dict]
    pods: int
    success: str
    """The condition, or a RayJob's `jobDeploymentStatus`."""


JOB_SET = Kind(samples.JOB_SET, _job_set, 3, "Completed")
PYTORCH_JOB = Kind(samples.PYTORCH_JOB, _pytorch_job, 3, "Succeeded")
TRAIN_JOB = Kind(samples.TRAIN_JOB, _train_job, 2, "Complete")
RAY_JOB = Kind(samples.RAY_JOB, _ray_job, 4, "Complete")


def of(*kinds):
    return pytest.mark.parametrize("kind", kinds, ids=lambda kind: kind.sample.name)


EVERY = of(JOB_SET, PYTORCH_JOB, TRAIN_JOB, RAY_JOB)


class Run:
    def __init__(self, kind, fleet, team, dashboard, name="train"):
        self.kind, self.name, self.resource = kind, name, kind.sample.resource
        self.manager, self.worker, self._team = fleet.manager, fleet.workers["worker1"], team
        self._dashboard, self._id = dashboard, f"{team.name}-{name}"

    def spec(self, command=FOREVER):
        return self.kind.spec(command, self._id)

    def submit(self, command=FOREVER, queue="queue", on=None, **spec):
        labels = {keys.QUEUE_NAME: queue} if queue else {}
        spec = self.spec(command) | spec
        return self._team.make(self.resource, self.name, on=on, metadata={"labels": labels}, spec=spec)

    def ray_says(self, status):
        self._dashboard.statuses[self._id] = status

    def job(self, on=None):
        return (on or self.manager).get(self.resource, self.name, self._team.name)

    def shows(self, ending, on=None):
        def is_shown():
            job = self.job(on)
            assert is_true(job, ending) or find(job, "status.jobDeploymentStatus") == ending, find(job, "status")
            return True

        eventually(is_shown, 90)

    def log(self, fleet):
        return fleet.run("logs", f"{self.kind.sample.name}/{self.name}", "-n", self._team.name)

    def pods(self, on):
        return on.list(PODS, self._team.name)

    def until_running(self, on):
        """All its pods. The manager has no nodes, so there the test reports them as running."""

        def all_run():
            if on is self.manager:
                self.report("Running", self.pods(on))
            pods = self.pods(on)
            assert [pod["status"]["phase"] for pod in pods] == ["Running"] * self.kind.pods, self._team.row(self.name)
            return pods

        return eventually(all_run, 90)

    def report(self, phase, pods):
        ready = [{"type": "Ready", "status": str(phase == "Running")}]
        for pod in (pod for pod in pods if pod["status"]["phase"] != phase):
            status = {"status": {"phase": phase, "conditions": ready}}
            self.manager.patch(PODS, pod["metadata"]["name"], status, self._team.name, "status")

    def until_ready(self):
        return eventually(lambda: is_true(workload := self._team.workload(self.name), "PodsReady") and workload)

    def set_active(self, active):
        name = self._team.workload(self.name)["metadata"]["name"]
        self.manager.patch(WORKLOADS, name, {"spec": {"active": active}}, self._team.name)

    def parts(self, on):
        """All that a controller may have made for it, and the job itself."""
        made = (PODS, JOBS, resources.SERVICES, JOB_SET.sample.resource, samples.RAY_CLUSTER.resource)
        return {each.kind for each in (*made, self.resource) if on.list(each, self._team.name)}

    def until_collected(self):
        def is_clean():
            assert self.parts(self.worker) == set()
            return True

        eventually(is_clean, 90)


def requested(pods):
    return sum((Counter(dict(rounded(pod_requests(pod["spec"])))) for pod in pods), Counter())


def charged(workload):
    assignments = workload["status"]["admission"]["podSetAssignments"]
    return sum((Counter(quantity.amounts(each.get("resourceUsage", {}))) for each in assignments), Counter())
