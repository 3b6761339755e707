"""The queue of a queued worker, as far as a manager can tell: one ClusterQueue, first come, first served.

It starts a job as soon as the Workload that the job names is admitted, and suspends it when that is evicted.
"""

from hub.api import keys, resources
from tests.simulation.infrastructure.api_server import condition, has_ended, is_deleting, key_of, label
from tests.simulation.infrastructure.cluster import cpus_of, result_of


def _cpus(workload):
    return sum(each["count"] * cpus_of(each["template"]["spec"]) for each in workload["spec"]["podSets"])


class WorkerQueue:
    def __init__(self, cluster, cpus, namespaces):
        self._cluster = cluster
        self._api = cluster.api
        self._cpus = cpus
        self.evicted = set()
        """Attempts."""
        flavor = {"name": "default", "resources": [{"name": "cpu", "nominalQuota": str(cpus)}]}
        spec, status = {"resourceGroups": [{"flavors": [flavor]}]}, {"conditions": [cluster.holds("Active")]}
        self._queue = cluster.add(resources.CLUSTER_QUEUES, "all", spec=spec, status=status)
        for namespace in namespaces:
            cluster.add(resources.LOCAL_QUEUES, "queue", namespace, spec={"clusterQueue": "all"})
        self._api.observers.append(self._changed)
        cluster.is_admitted = self._lets_run

    def admitted(self):
        workloads = self._api.objects["workloads"].values()
        return [each for each in workloads if condition(each, "QuotaReserved") and not condition(each, "Finished")]

    def evict(self, workload):
        self.evicted.add(label(workload, keys.ATTEMPT))
        self._add_condition(workload, "Evicted", "Preempted")

    def _changed(self, plural, change):
        if plural in ("workloads", "jobs", "pods"):
            self._cluster.soon(self._reconcile)

    def _reconcile(self):
        for job in list(self._api.objects["jobs"].values()):
            if (name := label(job, keys.PREBUILT_WORKLOAD)) and not is_deleting(job):
                self._follow(job, self._api.get("workloads", (key_of(job)[0], name)))
        self._follow_pods()
        used = sum(map(_cpus, self.admitted()))
        for workload in list(self._api.objects["workloads"].values()):
            if not condition(workload, "QuotaReserved") and used + _cpus(workload) <= self._cpus:
                used += _cpus(workload)
                conditions = [self._cluster.holds("QuotaReserved"), self._cluster.holds("Admitted")]
                status = {"admission": {"clusterQueue": "all"}, "conditions": conditions}
                self._cluster.set_status("workloads", workload, status)
        reserved = [{"name": "default", "resources": [{"name": "cpu", "total": str(used)}]}]
        self._cluster.set_status("clusterqueues", self._queue, {"flavorsReservation": reserved})

    def _follow(self, job, workload):
        if result := result_of(job):
            if workload and not condition(workload, "Finished"):
                self._add_condition(workload, "Finished", "Succeeded" if result == "Complete" else "Failed")
            return
        is_evicted = workload and condition(workload, "Evicted")
        may_run = workload and condition(workload, "Admitted") and not is_evicted
        self._api.patch("jobs", key_of(job), {"spec": {"suspend": not may_run}})
        if is_evicted and condition(workload, "Admitted") and all(map(has_ended, self._cluster.pods_of(job))):
            self._cluster.set_status("workloads", workload, {"admission": None, "conditions": [is_evicted]})

    def _workload_of(self, pod):
        return self._api.get("workloads", (key_of(pod)[0], label(pod, keys.PREBUILT_WORKLOAD)))

    def _lets_run(self, pod):
        """A Job's pods need nothing more."""
        workload = self._workload_of(pod)
        is_admitted = workload and condition(workload, "Admitted") and not condition(workload, "Evicted")
        return is_admitted or label(pod, keys.PREBUILT_WORKLOAD) is None

    def _follow_pods(self):
        """Those of an evicted Workload are deleted."""
        for pod in [pod for pod in self._api.objects["pods"].values() if label(pod, keys.PREBUILT_WORKLOAD)]:
            if (workload := self._workload_of(pod)) and condition(workload, "Evicted") and not has_ended(pod):
                self._api.delete("pods", key_of(pod))
            elif "nodeName" not in pod["spec"]:
                self._cluster.soon(self._cluster.schedule)

    def _add_condition(self, workload, type_, reason):
        conditions = [*workload["status"]["conditions"], self._cluster.holds(type_, reason)]
        self._cluster.set_status("workloads", workload, {"conditions": conditions})
