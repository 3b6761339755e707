"""One side of the comparison: an API server with Kueue or the hub behind it. Both get the very same requests.

The test is the controller of the Workloads, so an evicted one keeps its quota until `release` clears its admission.
"""

import re
import time
from datetime import datetime
from itertools import count
from typing import NamedTuple

from hub.api import resources
from hub.api.meta import new_object
from hub.api.resources import CLUSTER_QUEUES, COHORTS, LOCAL_QUEUES, WORKLOADS
from tests.differential.worlds import FLAVORS, NAMESPACE, Arrival, PodSet, name_of
from tests.support.actors.kube import condition, is_true, now
from tests.support.objects import manifests
from tests.support.waiting import eventually

_ENDED = "example.com/ended"
_MARKERS = "markers"
_CYCLES = 25
_SECONDS = 180
_RESERVATIONS = """
    SELECT name, state, reserved_at FROM hub.workloads JOIN hub.reservations ON workload_id = workloads.id
    WHERE released_at IS NULL
"""


class Observed(NamedTuple):
    """A Workload that has not finished."""

    uid: str
    assignments: tuple = ()
    """For each pod set, its count and its (resource, flavor) pairs. Empty while it is pending."""
    reserved_at: datetime | None = None
    preempted: str | None = None
    """The reason, while it is evicted and still holds its quota."""
    preemptor: str | None = None
    """Its UID, where the message gives one."""


class Side:
    quiet_seconds = 2.5
    """A second after a change Kueue writes the queue's status, and a second later it retries the inadmissible, with
    nothing to show for it. Quota that was freed in the middle of that would go to whoever happened to be next."""

    def __init__(self, kube):
        self._kube = kube
        self._markers = count()
        self._marker = None
        self._marked_at = 0
        kube.create(resources.NAMESPACES, {"metadata": {"name": NAMESPACE}})
        owner = kube.create(resources.CONFIG_MAPS, {"metadata": {"name": "owner", "namespace": NAMESPACE}})
        self._owner = manifests.controlled_by(owner)

    def set_up(self, worlds):
        groups = [manifests.resource_group({"f": {"cpu": 1}})]
        markers = new_object(CLUSTER_QUEUES, _MARKERS, spec={"namespaceSelector": {}, "resourceGroups": groups})
        queues = [markers, *(queue for world in worlds for queue in world.queues)]
        for flavor in FLAVORS:
            self._kube.create(resources.RESOURCE_FLAVORS, flavor)
        for cohort in (cohort for world in worlds for cohort in world.cohorts):
            self._kube.create(COHORTS, cohort)
        for queue in queues:
            self._kube.create(CLUSTER_QUEUES, queue)
            spec = {"clusterQueue": name_of(queue)}
            self._kube.create(LOCAL_QUEUES, new_object(LOCAL_QUEUES, name_of(queue), NAMESPACE, spec=spec))
        eventually(lambda: all(is_true(queue, "Active") for queue in self._kube.list(LOCAL_QUEUES)), _SECONDS)
        for number in range(_CYCLES):
            self.submit(Arrival(f"too-large-{number}", _MARKERS, 1, (PodSet("main", 1, {"cpu": str(2 + number)}),)))
        self._marker = self._submit_marker()
        self.until_marked()
        self._next_marker = self._submit_marker()

    def submit(self, arrival):
        pod_sets = [
            {"name": each.name, "count": each.count, "template": each.template}
            | ({"minCount": each.min_count} if each.min_count else {})
            for each in arrival.pod_sets
        ]
        spec = {"queueName": arrival.queue, "priority": arrival.priority, "podSets": pod_sets}
        metadata = {"name": arrival.name, "namespace": NAMESPACE, "ownerReferences": [self._owner]}
        self._kube.create(WORKLOADS, {"metadata": metadata, "spec": spec})

    def finish(self, name):
        self._set_conditions(name, {"Finished": ("True", "Succeeded")})
        self._kube.patch(WORKLOADS, name, {"metadata": {"labels": {_ENDED: "true"}}}, NAMESPACE)

    def release(self, name):
        """What a job's controller does once the pods of a preempted job are gone."""
        changes = {
            "QuotaReserved": ("False", "Pending"),
            "Admitted": ("False", "NoReservation"),
            "Requeued": ("True", "Preempted"),
        }
        self._set_conditions(name, changes, admission=None)

    def mark(self):
        """Frees the quota of a queue in which one marker waits behind workloads that can never fit.

        Its admission shows that the scheduler has seen all earlier writes. Kueue has by then also retried the
        inadmissible workloads, which it does a second later, and has run one cycle for each of those ahead.
        """
        ending, self._marker, self._next_marker = self._marker, self._next_marker, self._submit_marker()
        self.finish(ending)

    def until_marked(self):
        eventually(lambda: is_true(self._kube.get(WORKLOADS, self._marker, NAMESPACE), "Admitted"), _SECONDS)

    def observe(self):
        """By world, and then by name."""
        worlds = {}
        for workload in self._kube.list(WORKLOADS, NAMESPACE, labelSelector=f"!{_ENDED}"):
            name = name_of(workload)
            worlds.setdefault(name.partition("-")[0], {})[name] = self._observed(workload)
        return worlds

    def _observed(self, workload):
        uid = workload["metadata"]["uid"]
        if not (admission := workload.get("status", {}).get("admission")):
            return Observed(uid)
        given = admission["podSetAssignments"]
        assignments = tuple((each["count"], tuple(sorted(each["flavors"].items()))) for each in given)
        reserved_at = datetime.fromisoformat(condition(workload, "QuotaReserved")["lastTransitionTime"])
        if not is_true(workload, "Evicted"):
            return Observed(uid, assignments, reserved_at)
        preempted = condition(workload, "Preempted")
        preemptor = re.search(r"\(UID: ([\w-]+)", preempted["message"])
        return Observed(uid, assignments, reserved_at, preempted["reason"], preemptor and preemptor[1])

    def _submit_marker(self):
        """Kueue knows their times to the second, so one from the same second could overtake the one before."""
        eventually(lambda: time.monotonic() > self._marked_at + 1)
        name = f"marker-{next(self._markers)}"
        self.submit(Arrival(name, _MARKERS, 0, (PodSet("main", 1, {"cpu": "1"}),)))
        self._marked_at = time.monotonic()
        return name

    def _set_conditions(self, name, changes, **status):
        def is_written():
            workload = self._kube.get(WORKLOADS, name, NAMESPACE)
            kept = [each for each in workload.get("status", {}).get("conditions", ()) if each["type"] not in changes]
            changed = [
                {"type": type_, "status": value, "reason": reason, "message": "", "lastTransitionTime": now()}
                for type_, (value, reason) in changes.items()
            ]
            return self._kube.patch_if_unchanged(WORKLOADS, workload, status | {"conditions": kept + changed})

        eventually(is_written)


class HubSide(Side):
    """The hub orders victims by the exact times of their reservations, which only its database has."""

    quiet_seconds = 0

    def __init__(self, kube, sql):
        super().__init__(kube)
        self._sql = sql

    def observe(self):
        return eventually(self._observe_as_stored, _SECONDS)

    def _observe_as_stored(self):
        """The Workloads follow the database, so a view counts once both agree on who holds quota and who stops."""
        worlds = super().observe()
        stored = {row["name"]: row for row in self._sql(_RESERVATIONS)}
        for seen in worlds.values():
            for name, workload in seen.items():
                assert bool(workload.assignments) == (name in stored)
                if workload.assignments:
                    assert bool(workload.preempted) == (stored[name]["state"] == "stopping")
                    seen[name] = workload._replace(reserved_at=stored[name]["reserved_at"])
        return worlds
