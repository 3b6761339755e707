"""A record and its Workload object, moved on in turn as the cycle and the writer do."""

from dataclasses import replace
from datetime import timedelta

from hub.api import conditions
from hub.api.conditions import Verdict
from hub.lifecycle.model.records import AssignedPodSet, Charge, Reservation
from hub.lifecycle.status.projection import Circumstances, workload_status
from hub.lifecycle.transitions import moves
from hub.lifecycle.transitions.observation import Observation, Reachability, Remote, Route
from hub.lifecycle.transitions.state_machine import step
from tests.support.objects import values

ASSIGNMENTS = (AssignedPodSet("main", 1, (Charge("f", "cpu", 1000),)),)


class ShownWorkload:
    def __init__(self, job=None, checks=(), multikueue=None, **metadata):
        self.job, self.metadata, self.spec, self.status, self.now = job, metadata, {}, {}, values.NOW
        self.record = values.record(job_kind=job and job.kind.name)
        self.route, self.multikueue = Route("cq", checks=checks), multikueue
        self.remote = Remote(Reachability.CONNECTED)

    @property
    def object(self):
        return values.workload_object(self.status, self.metadata, **self.spec)

    @property
    def seen(self):
        return Observation(self.job, self.object, self.record.demand, self.route, self.remote)

    def _reservation(self):
        return Reservation(f"r-{self.now}", "cq", ASSIGNMENTS, self.now, self.multikueue)

    def reserve(self):
        self.record = moves.reserve(self.record, self._reservation(), self.route.checks)
        return self

    def admit(self, worker=None):
        self.record = moves.admit(self.record, self._reservation(), worker, f"a-{self.now}")
        return self

    def decide(self):
        while (following := step(self.record, self.seen, self.now)) != self.record:
            self.record = following
        return self

    def write(self):
        checks = (*filter(None, [self.multikueue]), *self.route.checks)
        self.status = workload_status(self.record, self.object, Circumstances(checks, False, True), self.now)
        return self

    def settle(self, after_seconds=0, **route):
        """The writer goes first, as it can when another controller has just written."""
        self.now, self.route = self.now + timedelta(seconds=after_seconds), replace(self.route, **route)
        for _ in range(4):
            self.write().decide()
        return self

    def set_condition(self, type_, reason, holds=True):
        verdict = Verdict(holds, reason, "said by another")
        self.status["conditions"] = conditions.with_condition(self.status["conditions"], type_, verdict, self.now)
        return self

    def set_check(self, name, state, **fields):
        self.check(name).update(state=state, **fields)
        return self

    def check(self, name):
        return next(check for check in self.status["admissionChecks"] if check["name"] == name)

    def condition(self, type_):
        found = conditions.find(self.status["conditions"], type_)
        return found and (found["status"], found["reason"])
