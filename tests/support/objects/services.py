"""Small Deployments, StatefulSets and LeaderWorkerSets, and a user's view of their Pods."""

import json
from contextlib import suppress
from itertools import accumulate

from hub.api import keys
from hub.api.resources import LEADER_WORKER_SETS, PODS, WORKLOADS
from tests.support.actors.kube import RefusedError, is_true
from tests.support.objects import manifests
from tests.support.waiting import eventually


def template(command="sleep infinity", cpu="1", **spec):
    settings = {"restartPolicy": "Always", "terminationGracePeriodSeconds": 1}
    return manifests.pod_template(command, {"cpu": cpu}, **settings | spec)


class Service:
    """Each replica of a LeaderWorkerSet has a leader of 1 CPU and two workers of 2."""

    def __init__(self, fleet, team, resource, name="web"):
        self.resource, self.name, self._team, self._manager = resource, name, team, fleet.manager
        self._has_a_kubelet = bool(fleet.sandbox.shape.manager_nodes)

    def create(self, replicas, queue="queue", metadata=(), **spec):
        app = {"app": self.name}
        if self.resource is LEADER_WORKER_SETS:
            base = {
                "leaderWorkerTemplate": {"size": 3, "leaderTemplate": template(), "workerTemplate": template(cpu="2")}
            }
        else:
            base = {"selector": {"matchLabels": app}, "template": template()} | spec
            base["template"] = {"metadata": {"labels": app}} | base["template"]
            spec = {}
        metadata = {"labels": {keys.QUEUE_NAME: queue} if queue else {}, **dict(metadata)}
        return self._team.make(self.resource, self.name, metadata=metadata, spec={"replicas": replicas} | base | spec)

    def get(self):
        return self._manager.get(self.resource, self.name, self._team.name)

    def patch(self, changes, subresource=""):
        return self._manager.patch(self.resource, self.name, changes, self._team.name, subresource)

    def scale(self, replicas):
        """As `kubectl scale` does."""
        self.patch({"spec": {"replicas": replicas}}, "scale")

    def roll(self):
        """As `kubectl rollout restart` does."""
        edit = {"metadata": {"annotations": {"release": "2"}}}
        of_a_set = {"leaderWorkerTemplate": {"leaderTemplate": edit, "workerTemplate": edit}}
        self.patch({"spec": of_a_set if self.resource is LEADER_WORKER_SETS else {"template": edit}})

    def pods(self):
        return self._manager.list(PODS, self._team.name)

    def workloads(self):
        return self._manager.list(WORKLOADS, self._team.name)

    def pod_sets(self):
        return [{each["name"]: each["count"] for each in workload["spec"]["podSets"]} for workload in self.workloads()]

    def admitted(self):
        return sum(is_true(workload, "Admitted") for workload in self.workloads())

    def until(self, ready, of=None, release=None):
        """Its ready Pods, once it has that many of so many."""

        def has_them():
            if not self._has_a_kubelet:
                play_the_kubelet(self._manager, self._team.name)
            pods = self.pods()
            found = [pod for pod in pods if is_true(pod, "Ready") and "deletionTimestamp" not in pod["metadata"]]
            waits = [each.get("status", {}).get("conditions") for each in self.workloads()]
            assert (len(found), len(pods)) == (ready, ready if of is None else of), waits
            assert release is None or {pod["metadata"]["annotations"].get("release") for pod in found} == {release}
            return [found]

        return eventually(has_them)[0]

    def until_shown(self, ready):
        eventually(lambda: self.get().get("status", {}).get("readyReplicas", 0) == ready)


def play_the_kubelet(manager, namespace, phase="Running"):
    """The manager has no nodes, so the test reports on each Pod that has no gate left."""
    status = {"phase": phase, "conditions": [{"type": "Ready", "status": str(phase == "Running")}]}
    for pod in manager.list(PODS, namespace):
        is_new = pod["status"]["phase"] == "Pending" and "deletionTimestamp" not in pod["metadata"]
        if is_new and not pod["spec"].get("schedulingGates") and pod["spec"]["schedulerName"] != keys.WORKER_SCHEDULER:
            with suppress(RefusedError):  # It may be gone.
                manager.patch_if_unchanged(PODS, pod, status)


def most_at_once(sandbox, workers, namespace):
    """Of the namespace's pods, by the workers' own records."""
    files = [(sandbox.pod_record(name), sandbox.pod_endings(name)) for name in workers]
    starts, ends = (
        [json.loads(line) for f in side if f.exists() for line in f.read_text().splitlines()]
        for side in zip(*files, strict=True)
    )
    ours = {each["uid"] for each in starts if each["namespace"] == namespace}
    steps = sorted(
        (each["time"], step) for side, step in ((starts, 1), (ends, -1)) for each in side if each["uid"] in ours
    )
    return max(accumulate(step for _, step in steps))
