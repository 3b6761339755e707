"""What the promises mean for queued Pods, beyond what `checker` holds of every job."""

from hub.api import keys
from tests.simulation.actors.pod_owners import members_of, result_shown
from tests.simulation.infrastructure.api_server import has_ended, is_deleting, key_of


def note_on(pod, key):
    return pod["metadata"].get("annotations", {}).get(key)


def copies_on(worker):
    return [pod for pod in worker.api.objects["pods"].values() if note_on(pod, keys.MANAGER_UID)]


class PodChecker:
    def __init__(self, world, tenants, attempts, fail):
        self._world = world
        self._manager = world.manager.api
        self._tenants = tenants
        self._attempts = attempts
        self._fail = fail
        self._shown_to_run = set()
        """UIDs of the manager's Pods."""
        self._unwanted = set()
        """UIDs of those whose copy someone else has deleted."""
        self.was_restored = False

    def manager_restored(self):
        self.was_restored = True
        self._shown_to_run.clear()

    def changed_on_manager(self, change, call):
        pod = change.new or change.old
        job, uid = self._tenants.job_of(pod), pod["metadata"]["uid"]
        job.has_been_on_manager = True
        if pod["status"]["phase"] != "Pending":
            self._shown_to_run.add(uid)
        if (
            change.new
            and not is_deleting(pod)
            and pod["status"]["phase"] == ("Succeeded" if job.exit_code else "Failed")
        ):
            self._fail("P3", f"a Pod of {job} is shown as {pod['status']['phase']}, which it never was", job)
        job.shown_result = result_shown(job, members_of(self._manager, job)) or job.shown_result
        if call and call.request.method == "DELETE" and not is_deleting(change.old):
            self._deleted_by_the_hub(job, pod)

    def _deleted_by_the_hub(self, job, pod):
        attempt = self._attempts.get(note_on(pod, keys.ATTEMPT))
        has_cause = (attempt and attempt.may_be_deleted) or pod["metadata"]["uid"] in self._unwanted
        if not (has_cause or self.was_restored):
            self._fail("P3", f"Pod {key_of(pod)[1]} of {job} is deleted, for which nothing gave cause", job)
        job.has_lost_a_pod = True
        job.is_withdrawn |= job.kind == "Pod"

    def changed_on_worker(self, change, call, attempt):
        copy = change.old or change.new
        job, uid = self._tenants.job_of(copy), note_on(copy, keys.MANAGER_UID)
        is_deleted = change.old and not is_deleting(change.old) and (change.new is None or is_deleting(change.new))
        if is_deleted and call is None:
            self._unwanted.add(uid)
        original = self._manager.get("pods", key_of(copy))
        if not (is_deleted and call and attempt and original and original["metadata"]["uid"] == uid):
            return
        is_its_copy = note_on(original, keys.REMOTE_UID) == copy["metadata"]["uid"]
        if not is_its_copy or is_deleting(original) or has_ended(original) or self.was_restored:
            return
        if not attempt.may_be_deleted:
            self._fail("P1" if has_ended(copy) else "P3", f"a copy in {attempt} is deleted while it is wanted", job)

    def copy_started(self, attempt, copy):
        if note_on(copy, keys.MANAGER_UID) in self._shown_to_run:
            self._fail("P2", f"Pod {key_of(copy)[1]} of {attempt} runs a second time", attempt.job)

    def unfinished(self, job):
        members = members_of(self._manager, job)
        if (members and not result_shown(job, members)) or not (job.shown_result or job.is_withdrawn):
            yield "P1", f"{job} has not ended"
        if any(pod["metadata"].get("finalizers") for pod in members):
            yield "P6", f"a Pod of {job} is kept by the hub's finalizer"
