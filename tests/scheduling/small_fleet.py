"""The pure scheduler before a few clusters, whose pods go at once where a test or the hub's plan puts them."""

from collections import Counter, defaultdict
from dataclasses import replace
from datetime import timedelta
from itertools import count

from hub.api import keys
from hub.config import AdmissionFairSharing
from hub.jobs.pods.constraints import HOSTNAME, PodSetInfo
from hub.jobs.pods.topology import Slice, TopologyRequest
from hub.lifecycle.model.causes import QUEUED
from hub.lifecycle.model.records import AssignedPodSet, Charge, Reservation, State, Timing
from hub.lifecycle.offers.worker_limits import WorkerLimits
from hub.lifecycle.transitions import moves
from hub.scheduling.cache.scheduler_cache import SchedulerCache
from hub.scheduling.cache.worker_usage import cluster_of, pods_of, still_to_come, topology_of
from hub.scheduling.config.policy import Check, ClusterQueue, Cohort, Flavor, Group, Policy, PreemptionRules, Quota
from hub.scheduling.decisions import records_after, to_apply
from hub.scheduling.dispatchers import Dispatch
from hub.scheduling.nodes.free_capacity import LINGERING, FreeCapacity, Gating
from hub.scheduling.nodes.inventory import Inventory
from hub.scheduling.nodes.plans import Placed, plan_of
from hub.scheduling.placement.worker_snapshot import CONNECTING, WorkerSnapshot
from hub.scheduling.quota.cohorts import Forest
from hub.scheduling.quota.snapshot import Snapshot
from hub.scheduling.reporting import diagnosis
from hub.scheduling.scheduler import Scheduler
from tests.support.objects.values import GPU, NOW, node, pods, record

LEVELS = ("block", "rack", HOSTNAME)
PLAIN, RACKED = Flavor("plain"), Flavor("racked", levels=LEVELS)


def flavor(name, **labels):
    return Flavor(name, pod_set_info=PodSetInfo(tuple(labels.items())))


def queue(name, gpus, *flavors, within="Never", reclaim="Never", borrow_below=None, **fields):
    flavors = flavors or (PLAIN,)
    return ClusterQueue(
        name,
        cohort="all",
        groups=(Group((GPU,), flavors),),
        quotas={(each.name, GPU): Quota(gpus * 1000) for each in flavors},
        preemption=PreemptionRules(within, reclaim, borrow_below),
        **fields,
    )


def hosts(taints=(), labels=(), **gpus):
    """A node's name gives its block and its rack: a1x is in rack a1 of block a."""
    return [
        node(name, {"block": name[0], "rack": name[:2], HOSTNAME: name} | dict(labels), taints, gpu=amount)
        for name, amount in gpus.items()
    ]


def gang(size, gpus, name="main", *, required=None, preferred=None, group=None, slices=(), **spec):
    request = TopologyRequest(required or preferred, bool(required), group, tuple(Slice(*each) for each in slices))
    return replace(pods(size, name, spec, gpu=gpus), topology=request)


class SmallFleet:
    def __init__(self, queues, workers, *, on_manager=False, fair=False, **check):
        checks = () if on_manager else (Check("check", keys.MULTIKUEUE, True, "", tuple(workers), **check),)
        self.policy = Policy(
            {each.name: replace(each, checks=checks + each.checks) for each in queues},
            {},
            {"all": Cohort()},
            fair_strategies=("LessThanOrEqualToFinalShare", "LessThanInitialShare") if fair else (),
        )
        self.inventories = {name: Inventory(nodes) for name, nodes in workers.items()}
        self.limits = defaultdict(WorkerLimits)
        self.gating = defaultdict(lambda: Gating.ALWAYS if on_manager else Gating.WHERE_POSSIBLE)
        self.cache = SchedulerCache(AdmissionFairSharing())
        self.records, self.bound, self._numbers = {}, {}, count()
        self.now, self.connecting = NOW, set()
        self.scheduler = Scheduler(self.policy, self.cache)

    def restart(self, *edited_queues):
        queues = self.policy.cluster_queues | {each.name: each for each in edited_queues}
        self.policy = replace(self.policy, cluster_queues=queues)
        self.scheduler = Scheduler(self.policy, self.cache)

    def stage(self, name, workload):
        self.cache.replace(self.records.pop(name, None), workload)
        self.records |= {name: workload} if workload else {}

    def submit(self, name, *pod_sets, queue="cq", priority=0, **demand):
        workload = record(name, *pod_sets, priority=priority, arrival=next(self._numbers), cluster_queue=queue)
        self.stage(name, replace(workload, demand=replace(workload.demand, **demand)))

    def start(self, name, gpus, worker, *nodes, queue="cq", priority=0, flavor=None, **demand):
        """A job that already runs, with one pod on each of `nodes`."""
        pod_set, rules = pods(len(nodes), gpu=gpus), self.policy.cluster_queues[queue]
        self.submit(name, pod_set, queue=queue, priority=priority, **demand)
        charge = Charge(flavor or rules.groups[0].flavors[0].name, GPU, len(nodes) * gpus * 1000)
        since = NOW - timedelta(hours=1) + timedelta(seconds=next(self._numbers))
        reservation = Reservation(name, queue, (AssignedPodSet("main", len(nodes), (charge,)),), since, "check")
        self.stage(name, moves.admit(self.records[name], reservation, worker, name))
        self._bind(name, [Placed(pod_set, list(Counter(nodes).items()))])

    def bind(self, name):
        """To its assigned hosts."""
        workload = self.records[name]
        self._bind(name, [Placed(each, list(self.hosts_of(name, each.name).items())) for each in pods_of(workload)])

    def _bind(self, name, placed):
        workload = self.records[name]
        self.bound[workload.key] = plan_of(placed)
        for host, amounts in self.bound[workload.key].items():
            self.inventories[cluster_of(workload)].use(host, amounts.items(), 1)
        self.stage(name, replace(workload, timing=Timing(pods_ready=True)))

    def stop(self, *names):
        """Their pods go, and they queue again."""
        for name in names:
            workload = self._unbind(name)
            stopped = moves.free_quota(workload, workload.eviction, NOW)
            self.stage(name, moves.wait(stopped, State.PENDING, QUEUED, timing=Timing()))

    def finish(self, name, *, pods_linger=False):
        if pods_linger:
            self.bound[LINGERING] = self.bound.pop(self.records[name].key)
        else:
            self._unbind(name)
        self.stage(name, None)

    def _unbind(self, name):
        workload = self.records[name]
        for host, amounts in self.bound.pop(workload.key, {}).items():
            self.inventories[cluster_of(workload)].use(host, amounts.items(), -1)
        return workload

    def fleet(self):
        usage, snapshots = self.cache.worker_usage, {}
        for name, inventory in self.inventories.items():
            scalable = inventory.scalable_nodes(self.limits[name].shapes)
            room = FreeCapacity(inventory, scalable, lambda key: self.bound.get(key, {}), self.gating[name])
            if self.policy.books_nodes:
                for workload in usage.starting[name].values():
                    room.hold(still_to_come([(workload, ())]), workload.key)
            else:
                room.hold(still_to_come((workload, ()) for workload in usage.starting[name].values()))
            for workload in usage.starting[name].values():
                for pod_set in pods_of(workload):
                    if assigned := topology_of(workload).get(pod_set.name):
                        room.hold_assigned(workload.key, pod_set, assigned, ())
            snapshots[name] = WorkerSnapshot(room, self.limits[name], Counter(usage.usage[name]), usage.requests[name])
        return (snapshots | dict.fromkeys(self.connecting, CONNECTING)).__getitem__

    def cycle(self):
        """Returns the names of those that it has admitted, and of those that it has evicted."""
        self.cache.changes.room = True
        before = {name: workload.state for name, workload in self.records.items()}
        for decision in to_apply(self.scheduler.cycle(self.fleet(), self.now)):
            for workload in records_after(decision, lambda key: self.records[key.name], self._new_id, self.now):
                self.stage(workload.key.name, workload)
        changed = {name: each.state for name, each in self.records.items() if each.state is not before[name]}
        evicted = sorted(name for name, state in changed.items() if state is State.STOPPING)
        return sorted(changed.keys() - evicted), evicted

    def pass_checks(self, name):
        """It looks for a worker, as the cycle has it do before it runs the scheduler."""
        fleet, workload = self.fleet(), self.records[name]
        self.scheduler.keep_room_for_preemptors(fleet)
        self.scheduler.claims.release(workload.key, fleet)
        searching = moves.begin_search(workload, workload.reservation, NOW)
        dispatch = Dispatch(self.policy, fleet, {}, self._new_id, NOW, self.scheduler.calendar(fleet, NOW))
        self.stage(name, dispatch.advance(searching, ()))
        return self.records[name]

    def place(self, *pod_sets, **options):
        """Submits one job, and returns its name once it is admitted."""
        name = f"job{next(self._numbers)}"
        self.submit(name, *pod_sets, **options)
        assert self.cycle() == ([name], []), self.why(name)
        return name

    def assignment(self, name, pod_set="main"):
        return next(each for each in self.records[name].reservation.assignments if each.pod_set == pod_set)

    def hosts_of(self, name, pod_set="main"):
        return {domain[-1]: pods for domain, pods in self.assignment(name, pod_set).topology.domains}

    def worker_of(self, name):
        return cluster_of(self.records[name])

    def why(self, name):
        cause = self.scheduler.reason_for(self.records[name].key)
        return cause and cause.message

    def explain(self, name):
        workload, forest = self.records[name], Forest(self.policy)
        snapshot = Snapshot(self.policy, forest, self.cache, [forest.queues[workload.cluster_queue].root], NOW)
        return diagnosis.rejections(
            snapshot, self.fleet(), self.policy.cluster_queues[workload.cluster_queue], workload
        )

    def _new_id(self):
        return f"id{next(self._numbers)}"
