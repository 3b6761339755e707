"""A namespace on every cluster with a queue of its own, so that tests share a sandbox but no state."""

import json
import uuid

from hub.api import keys, resources
from hub.api.resources import JOBS, PODS, WORKLOADS
from hub.jobs.registry import POD_PARENTS
from tests.support.actors.kube import RefusedError, check_of, condition, is_true, now
from tests.support.objects import manifests
from tests.support.waiting import eventually


class Team:
    def __init__(self, sandbox, manager, workers, sql):
        self.name = f"team-{uuid.uuid4().hex[:8]}"
        self._sandbox = sandbox
        self._manager = manager
        self._workers = workers
        self.workers = list(workers.values())
        self.sql = sql
        self._made = []
        for cluster in (manager, *workers.values()):
            cluster.create(resources.NAMESPACES, {"metadata": {"name": self.name}})
        for cluster in (manager, *workers.values()):
            eventually(lambda cluster=cluster: cluster.get(resources.SERVICE_ACCOUNTS, "default", self.name))

    def make(self, resource, name=None, *, on=None, namespace=None, metadata=(), **fields):
        """An object that is deleted after the test."""
        cluster, name = on or self._manager, name or self.name
        namespace = namespace or (self.name if resource.namespaced else "")
        self._made.append((cluster, resource, name, namespace))
        manifest = {"metadata": {"name": name, "namespace": namespace, **dict(metadata)}, **fields}
        return cluster.create(resource, manifest)

    def queue(self, quota=None, *, name="queue", workers=None, check="sandbox", checks=(), on=None, **spec):
        """A LocalQueue, and a ClusterQueue whose name is returned."""
        cluster_queue = self.name if name == "queue" else f"{self.name}-{name}"
        if workers:
            check = cluster_queue
            parameters = {"apiGroup": keys.KUEUE, "kind": "MultiKueueConfig", "name": check}
            self.make(resources.MULTIKUEUE_CONFIGS, check, spec={"clusters": workers})
            controller = {"controllerName": keys.MULTIKUEUE, "parameters": parameters}
            self.make(resources.ADMISSION_CHECKS, check, spec=controller)
        group = manifests.resource_group({"sandbox": quota or {"cpu": 1000, "nvidia.com/gpu": 1000}})
        defaults = {"namespaceSelector": {}, "resourceGroups": [group]}
        if names := [*([check] if check and not on else []), *checks]:
            defaults["admissionChecksStrategy"] = {"admissionChecks": [{"name": each} for each in names]}
        self.make(resources.CLUSTER_QUEUES, cluster_queue, on=on, spec=defaults | spec)
        self.make(resources.LOCAL_QUEUES, name, on=on, spec={"clusterQueue": cluster_queue})
        if on:
            eventually(lambda: is_true(on.get(resources.CLUSTER_QUEUES, cluster_queue), "Active"))
        return cluster_queue

    def register(self, kubeconfig, name=None):
        """Another MultiKueueCluster, whose name is returned."""
        name = name or self.name
        self.make(resources.SECRETS, name, namespace="kueue-system", stringData={"kubeconfig": kubeconfig})
        self.make(resources.MULTIKUEUE_CLUSTERS, name, spec={"clusterSource": {"kubeConfig": {"location": name}}})
        return name

    def check(self, name, *, on=None):
        """An active AdmissionCheck whose controller is the test."""
        cluster, name = on or self._manager, f"{self.name}-{name}"
        self.make(resources.ADMISSION_CHECKS, name, on=on, spec={"controllerName": "example.com/test"})
        active = {"type": "Active", "status": "True", "reason": "Test", "message": "", "lastTransitionTime": now()}
        cluster.patch(resources.ADMISSION_CHECKS, name, {"status": {"conditions": [active]}}, subresource="status")
        return name

    def decide(self, job_name, check, state, *, on=None, **fields):
        """As that check's controller, once the Workload has quota."""

        def write():
            workload = self.workload(job_name, on)
            assert is_true(workload, "QuotaReserved") and check_of(workload, check)
            decided = {"state": state, "lastTransitionTime": now(), **fields}
            listed = [c | decided if c["name"] == check else c for c in workload["status"]["admissionChecks"]]
            return (on or self._manager).patch_if_unchanged(WORKLOADS, workload, {"admissionChecks": listed})

        eventually(write)

    def submit(self, name, command="exit 0", annotations=(), **options):
        manifest = manifests.job(name, self.name, command, **options)
        manifest["metadata"]["annotations"] = dict(annotations)
        return self._manager.create(JOBS, manifest)

    def is_refused(self, name, **options):
        try:
            self._manager.create(JOBS, manifests.job(name, self.name, **options), dryRun="All")
        except RefusedError:
            return True
        return False

    def run(self, name, command="sleep infinity", **options):
        """Submits a job and returns its worker once the manager shows an active pod."""
        self.submit(name, command, **options)
        eventually(lambda: self.job(name)["status"].get("ready"))
        return self._workers.get(self.row(name)["cluster"])

    def job(self, name):
        return self._manager.get(JOBS, name, self.name)

    def workload(self, job_name, on=None):
        listed = (on or self._manager).list(WORKLOADS, self.name)
        return next((w for w in listed if w["metadata"]["name"][:-6].partition("-")[2] == job_name), None)

    def waiting_message(self, job_name):
        reserved = condition(self.workload(job_name), "QuotaReserved")
        return reserved["message"] if reserved.get("status") == "False" else ""

    def completes(self, *names):
        for name in names:
            eventually(lambda name=name: is_true(self.job(name), "Complete"))

    def rows(self, view, job_name, order):
        query = f"SELECT * FROM report.{view} WHERE namespace = %s AND job_name = %s ORDER BY {order}"
        return self.sql(query, self.name, job_name)

    def row(self, job_name):
        return (self.rows("workloads", job_name, "submitted_at DESC, ended_at DESC") or [{}])[0]

    def reaches(self, job_name, state):
        return eventually(lambda: (row := self.row(job_name)).get("state") == state and row)

    def attempts(self, job_name):
        return [(row["cluster"], row["outcome"]) for row in self.rows("attempts", job_name, "assigned_at")]

    def started_pods(self):
        """The job of each pod that a node has started, by the workers' own record."""
        files = (self._sandbox.pod_record(worker) for worker in self._workers)
        entries = [json.loads(line) for file in files if file.exists() for line in file.read_text().splitlines()]
        return sorted(e["labels"].get("job-name", e["pod"]) for e in entries if e["namespace"] == self.name)

    def remote(self, resource):
        return [item for worker in self._workers.values() for item in worker.list(resource, self.name)]

    def clean_up(self):
        for cluster, resource, *where in self._made:
            if resource in POD_PARENTS:  # First, or they would replace their Pods.
                cluster.delete(resource, *where)
        for cluster in (self._manager, *self._workers.values()):
            cluster.request("DELETE", JOBS.path(self.name), {"propagationPolicy": "Background"})
            cluster.request("DELETE", PODS.path(self.name))
        self._manager.request("DELETE", WORKLOADS.path(self.name))
        for cluster, *where in reversed(self._made):
            cluster.delete(*where)
        eventually(lambda: not self.remote(PODS) and not self._manager.list(WORKLOADS, self.name))
