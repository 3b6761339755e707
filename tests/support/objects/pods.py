"""Pods as a worker shows them, and an attempt that they decide on a virtual clock. Times are seconds after NOW."""

from dataclasses import replace
from datetime import timedelta

from hub.api import keys
from hub.config import Config
from hub.jobs.kind import Activity
from hub.lifecycle.model.records import AssignedPodSet, Reservation
from hub.lifecycle.objects.attempt_pods import AttemptPod, PodReport
from hub.lifecycle.transitions.deadlines import wakes_at
from hub.lifecycle.transitions.moves import admit, release
from hub.lifecycle.transitions.observation import Observation, Reachability, Remote, Route
from hub.lifecycle.transitions.state_machine import step
from tests.support.objects import manifests, values
from tests.support.objects.values import NOW


def at(seconds):
    return NOW + timedelta(seconds=seconds)


def stamp(seconds):
    return at(seconds).isoformat()


def pod(name="pod", made=0, node="node1", phase="Running", deleted=None, finalizers=(), **container):
    """`container` is the status of its one container. It has 30 s of grace."""
    metadata = {"name": name, "namespace": "ns", "labels": {keys.ATTEMPT: "a1"}, "finalizers": list(finalizers)}
    if deleted is not None:
        metadata |= {"deletionTimestamp": stamp(deleted + 30), "deletionGracePeriodSeconds": 30}
    status = {"phase": phase, "containerStatuses": [{"name": "c", **container}]}
    if node is None:
        status["conditions"] = [{"type": "PodScheduled", "status": "False", "message": "0/2 nodes are available"}]
    manifest = {"metadata": metadata, **manifests.pod_template(nodeName=node), "status": status}
    return manifests.as_stored(manifest, creationTimestamp=stamp(made))


def ended(code, finished, started=0, reason="Error"):
    times = {"startedAt": stamp(started), "finishedAt": stamp(finished)}
    return {"terminated": {"exitCode": code, "reason": reason, **times}}


class Run:
    """A job of `count` pods that was released at NOW."""

    def __init__(self, count, on_lost="Requeue"):
        reservation = Reservation("r1", "cq", (AssignedPodSet("main", count, ()),), NOW, "check")
        admitted = admit(values.record(), reservation, "w1", "a1")
        self.workload, self.on_lost = release(admitted, admitted.attempt, NOW), on_lost
        self.job_metadata, self.next_wake = {"annotations": {keys.RELEASED: "true"}}, None

    def see(self, seconds, *manifests_of_pods, ready=False, quiet_since=0, refusal=None):
        """The state and reason that it comes to."""
        pods = [AttemptPod.of(each) for each in manifests_of_pods]
        live = tuple(each for each in pods if each.can_run)
        leftovers = tuple(each for each in pods if each.meta.deleting and not each.can_run)
        report = PodReport(at(quiet_since), live, leftovers, len(pods), refusal=refusal)
        remote = Remote(Reachability.CONNECTED, values.job(metadata=self.job_metadata), len(live), pod_report=report)
        seen = Observation(values.job(), None, self.workload.demand, Route("cq"), remote, Activity(ready=ready))
        seen = replace(seen, wait_for_pods_ready=Config().pods_ready_rules, on_lost=self.on_lost)
        while (following := step(self.workload, seen, at(seconds))) != self.workload:
            self.workload = following
        due = wakes_at(self.workload, seen, at(seconds))
        self.next_wake = due and (due - NOW).total_seconds()
        return self.workload.state.value, self.workload.cause.reason
