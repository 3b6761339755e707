"""Someone who queues Pods or elastic jobs, and the place where they run."""

from hub.api import keys
from hub.api.resources import CLUSTER_QUEUES, JOBS, PODS, WORKLOADS
from tests.support.actors.kube import condition
from tests.support.fleets import queued_pods
from tests.support.objects import manifests
from tests.support.waiting import eventually

FOREVER = "sleep infinity"


class PodUser:
    def __init__(self, team, manager, worker, *, has_queue=False):
        """`worker` is None for Pods that run on the manager."""
        self.manager, self.team, self._has_queue = manager, team, has_queue
        self.worker, self.cluster = worker, worker or manager

    def queue(self, cpu=100, **spec):
        if self._has_queue:
            self.team.queue(on=self.worker)
        place = {"workers": [self.worker.name]} if self.worker else {"check": None}
        self.team.queue({"cpu": cpu}, **place, **spec)

        # Where a Pod or a job runs is settled as it is created.
        def is_known():
            made = self.manager.create(JOBS, manifests.job("probe", self.team.name), dryRun="All")
            return (made["spec"].get("managedBy") == keys.MULTIKUEUE) == bool(self.worker)

        eventually(is_known)

    def create(self, name, command=FOREVER, finalizers=(), **options):
        pod = queued_pods.pod(name, self.team.name, command, **options)
        pod["metadata"]["finalizers"] = list(finalizers)
        return self.manager.create(PODS, pod)

    def release(self, name):
        self.manager.patch(PODS, name, {"metadata": {"finalizers": None}}, self.team.name)

    def join(self, name, size, command=FOREVER, *, group="group", annotations=(), labels=(), **options):
        annotations = {keys.POD_GROUP_COUNT: str(size), **dict(annotations)}
        labels = {keys.POD_GROUP_NAME: group, **dict(labels)}
        return self.create(name, command, labels=labels, annotations=annotations, **options)

    def get(self, name):
        return self.manager.get(PODS, name, self.team.name)

    def delete(self, *names):
        for name in names:
            self.manager.delete(PODS, name, self.team.name)

    def reach(self, phase, *names):
        def have_reached():
            pods = [self.get(name) for name in names]
            assert [pod and pod["status"]["phase"] for pod in pods] == [phase] * len(names), self._rows()
            return pods

        return eventually(have_reached)

    def are_gone(self, *names):
        """From the manager, and from where they ran."""

        def gone():
            left = [(c.name, n) for c in (self.manager, self.cluster) for n in names if c.get(PODS, n, self.team.name)]
            assert not left, self._rows()
            return True

        eventually(gone)

    def end(self, name, phase):
        self.cluster.patch(PODS, name, {"status": {"phase": phase}}, self.team.name, "status")

    def on_nodes(self):
        pods = self.cluster.list(PODS, self.team.name)
        running = (
            pod for pod in pods if pod["spec"].get("nodeName") and pod["status"]["phase"] in ("Pending", "Running")
        )
        return sorted(pod["metadata"]["name"] for pod in running)

    def terminating(self):
        pods = self.cluster.list(PODS, self.team.name)
        return [pod["metadata"]["name"] for pod in pods if "deletionTimestamp" in pod["metadata"]]

    def workload(self, job_name):
        return self.manager.get(WORKLOADS, job_name, self.team.name) or self.team.workload(job_name)

    def waits(self, job_name, why):
        def says_so():
            assert why in self.team.row(job_name).get("message", ""), self._rows()
            return True

        eventually(says_so)

    def uses(self, cpu):
        def is_charged():
            status = self.manager.get(CLUSTER_QUEUES, self.team.name)["status"]
            assert status["flavorsReservation"][0]["resources"][0]["total"] == str(cpu), self._rows()
            return True

        eventually(is_charged)

    def finished(self, job_name):
        return eventually(lambda: condition(self.workload(job_name), "Finished"))

    def _rows(self):
        return self.team.sql(
            "SELECT job_name, state, message FROM report.workloads WHERE namespace = %s", self.team.name
        )
