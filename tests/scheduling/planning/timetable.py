"""The real scheduler over time, before a few workers. Times are hours from NOW."""

from collections import defaultdict
from dataclasses import replace
from datetime import timedelta
from itertools import count

from hub.api import keys
from hub.config import AdmissionFairSharing
from hub.lifecycle.model.records import State
from hub.lifecycle.offers.worker_limits import WorkerLimits
from hub.scheduling.cache.scheduler_cache import SchedulerCache
from hub.scheduling.config.policy import AdvanceReservation, Check, Cohort, Policy, Window
from hub.scheduling.nodes.inventory import Inventory
from hub.scheduling.simulator.fleet import SimulatedFleet, SimulatedWorker
from hub.scheduling.simulator.simulation import Simulation
from tests.support.objects.values import GPU, NOW, pods, record

AS_RUNTIME = object()


def at(hours):
    return NOW + timedelta(hours=hours)


def hours_of(moment):
    return round((moment - NOW) / timedelta(hours=1), 6)


def window(start, end):
    return Window(at(start), at(end))


def reservation(queue, gpus, start, end, name="demo", flavor="plain"):
    return AdvanceReservation(name, queue, flavor, {GPU: gpus * 1000}, window(start, end))


class Timetable:
    def __init__(self, queues, workers=None, *, offers=(), time_to_stop=0, fair=False, cohort=None, **policy):
        """Without `workers`, only quota counts."""
        checks = (Check("check", keys.MULTIKUEUE, True, "", tuple(workers)),) if workers else ()
        self.policy = Policy(
            {each.name: replace(each, checks=checks + each.checks) for each in queues},
            {},
            {"all": cohort or Cohort()},
            fair_strategies=("LessThanOrEqualToFinalShare", "LessThanInitialShare") if fair else (),
            **policy,
        )
        limits = defaultdict(
            WorkerLimits, {name: WorkerLimits(offered={GPU: n * 1000}) for name, n in dict(offers).items()}
        )
        self.fleet = SimulatedFleet(
            {name: SimulatedWorker(Inventory(nodes), limits[name]) for name, nodes in (workers or {}).items()}
        )
        cache = SchedulerCache(AdmissionFairSharing())
        self.simulation = Simulation(self.policy, cache, self.fleet, NOW, timedelta(hours=time_to_stop))
        self.starts, self.nodes, self.workers, self.evicted = {}, {}, {}, []
        """Of each job's first admission."""
        self.reserved = defaultdict(list)
        """By job: each reserved start that it had before that admission, and None where it lost one."""
        self.changes, self._numbers = [], count()

    def submit(self, name, gpus, runs, *, arrives=0, limit=AS_RUNTIME, size=1, queue="cq", priority=0, pod_sets=()):
        """`size` pods of so many `gpus` each."""
        limit = runs if limit is AS_RUNTIME else limit
        times = {"submitted_at": at(arrives), "queued_at": at(arrives), "arrival": next(self._numbers)}
        workload = record(name, *(pod_sets or [pods(size, gpu=gpus)]), priority=priority, cluster_queue=queue, **times)
        demand = replace(workload.demand, deadline_seconds=limit and round(limit * 3600))
        self.simulation.add(replace(workload, demand=demand), timedelta(hours=runs))

    def stream(self, prefix, gpus, runs, *, every, until, start=0, **options):
        for number in range(round((until - start) / every)):
            self.submit(f"{prefix}{number}", gpus, runs, arrives=start + number * every, **options)

    def run(self):
        for change in self.simulation.run():
            self._note(change)
        return self

    def _note(self, change):
        old, new, moment = change
        name = new.key.name
        self.changes.append(change)
        if new.state is State.STOPPING and old.state is not State.STOPPING:
            self.evicted.append(name)
        if name in self.starts:
            return
        if new.admitted_at:
            self.starts[name], self.workers[name] = hours_of(moment), new.attempt.worker
            self.nodes[name] = set(self.fleet.plan_of(new.key))
        elif new.state is State.PENDING and new.reserved_start != (old and old.reserved_start):
            self.reserved[name].append(new.reserved_start)

    def reserved_hours(self, name):
        return [start and hours_of(start.at) for start in self.reserved[name]]
