"""The test as the operator of a kind of job, on the worker that has the job."""

from hub.api.resources import PODS
from tests.support.objects import manifests, samples
from tests.support.waiting import eventually


class Operator:
    def __init__(self, sample, fleet, team, name=None):
        self.sample, self.name = sample, name or sample.name
        self._fleet, self._team = fleet, team
        self.worker = None

    def submit(self, **fields):
        manifest = self.sample.manifest(self._team.name, self.name) | fields
        return self._team.make(self.sample.resource, self.name, metadata=manifest["metadata"], spec=manifest["spec"])

    def job(self, on=None):
        return (on or self._fleet.manager).get(self.sample.resource, self.name, self._team.name)

    def released(self):
        """Waits for the job to be unsuspended on a worker, and returns it."""

        def found():
            self.worker = self._fleet.workers.get(self._team.row(self.name).get("cluster"))
            job = self.worker and self.job(self.worker)
            return job and not self.sample.is_suspended(job) and job

        return eventually(found)

    def run(self):
        """Makes one pod, as the job says."""
        job = self.released()
        labels, selector = self.sample.pod_set_info(job)
        owner = manifests.controlled_by(job) | {"blockOwnerDeletion": True}
        metadata = {"name": self.name, "namespace": self._team.name, "labels": labels, "ownerReferences": [owner]}
        self.worker.create(PODS, {"metadata": metadata, "spec": samples.pod()["spec"] | {"nodeSelector": selector}})
        self.says(self.sample.running)
        return job

    def says(self, status):
        old = dict.fromkeys(self.job(self.worker).get("status", ()))
        self.worker.patch(self.sample.resource, self.name, {"status": old | status}, self._team.name, "status")

    def shows(self, status):
        """On the manager."""

        def is_shown():
            assert self.job().get("status") == status, self._team.row(self.name)
            return True

        eventually(is_shown)

    def is_gone_from_its_worker(self):
        return self.job(self.worker) is None and self.worker.get(PODS, self.name, self._team.name) is None
