"""Those who submit Pods, groups of Pods and elastic Jobs, and go on looking after them."""

from hub.api import keys
from hub.jobs.pod_groups.member import role_hash
from tests.simulation.infrastructure.api_server import has_ended, is_deleting, key_of, label
from tests.simulation.infrastructure.cluster import result_of

TOKEN = "simulation/job"
"""A label on a job and its pods. A job that is deleted and made again has the same name and another token."""


def members_of(api, job):
    return [pod for pod in api.objects["pods"].values() if label(pod, TOKEN) == job.token]


def result_shown(job, members):
    """For a Pod or a group, in the words for a Job."""
    phases = [pod["status"]["phase"] for pod in members if not is_deleting(pod)]
    if phases.count("Succeeded") >= job.size:
        return "Complete"
    return "Failed" if "Failed" in phases and all(map(has_ended, members)) else None


class PodOwners:
    def __init__(self, world):
        self._world = world
        self._random = world.random
        self._manager = world.manager.api
        self._made = 0

    def submit(self, job, manifest):
        """In place of that Job."""
        if job.kind == "Pod":
            self._create(job, manifest, job.name)
        else:
            job.size = self._random.randint(1, 3)
            self._look_after(job, manifest, reuses_names=self._random.random() < 0.5)

    def delete(self, job):
        for pod in members_of(self._manager, job):
            self._manager.delete("pods", key_of(pod))

    def _look_after(self, job, manifest, *, reuses_names):
        """Replaces the Pods that the hub has deleted. It goes on, since a restore can bring any of them back."""
        members = members_of(self._manager, job)
        staying = [pod for pod in members if not is_deleting(pod)]
        if job.is_withdrawn:
            self.delete(job)
        elif len(staying) < job.size and not any(pod["status"]["phase"] == "Failed" for pod in staying):
            self._made += 1
            names = (f"{job.name}-{number}" for number in (range(job.size) if reuses_names else [f"n{self._made}"]))
            if name := next((each for each in names if not self._manager.get("pods", (job.namespace, each))), None):
                self._create(job, manifest, name)
        pause = self._random.uniform(0.1, 1) * (1 if len(staying) < job.size and not job.is_withdrawn else 4)
        self._world.later(pause, lambda: self._look_after(job, manifest, reuses_names=reuses_names))

    def _create(self, job, manifest, name):
        """As the webhook leaves it."""
        spec = manifest["spec"]["template"]["spec"]
        labels, annotations = manifest["metadata"]["labels"] | {keys.MANAGED: "true"}, {keys.ROLE_HASH: role_hash(spec)}
        if job.kind == "Group":
            labels[keys.POD_GROUP_NAME] = job.name
            annotations |= {keys.POD_GROUP_COUNT: str(job.size), keys.RETRIABLE_IN_GROUP: "false"}
        metadata = {"name": name, "namespace": job.namespace, "labels": labels, "annotations": annotations}
        held = {"schedulerName": keys.WORKER_SCHEDULER, "schedulingGates": [{"name": keys.ADMISSION_GATE}]}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata | {"finalizers": [keys.MANAGED]}}
        self._manager.create("pods", pod | {"spec": spec | held})
        self._world.tell("user", f"creates Pod {name} of {job}")

    # Elastic Jobs

    def make_elastic(self, job, manifest):
        manifest["metadata"]["annotations"] = {keys.ELASTIC_JOB: "true"}
        manifest["spec"]["completions"] = self._random.randint(4, 8)
        for _ in range(self._random.randint(1, 6)):
            self._world.later(self._random.uniform(0, 15), self._resize, job)

    def _resize(self, job):
        found = self._manager.get("jobs", (job.namespace, job.name))
        if found is None or label(found, TOKEN) != job.token or result_of(found):
            return
        shown = found["metadata"]["annotations"].get(keys.ATTEMPT)
        running = [attempt for attempt in job.attempts if attempt.id == shown and attempt.running]
        job.resized_before_its_start |= not running
        self._manager.patch("jobs", key_of(found), {"spec": {"parallelism": (pods := self._random.randint(1, 3))}})
        self._world.tell("user", f"resizes {job} to {pods}")
