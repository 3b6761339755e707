"""The entries of a load, from whichever source, and the streams that they become under one policy."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import timedelta

from hub.api.model import Json
from hub.api.resources import Key
from hub.config import Config
from hub.errors import ConfigError, InvalidObjectError
from hub.jobs.cluster_affinity import ClusterAffinity
from hub.jobs.pods import topology
from hub.jobs.pods.pod_sets import PodSet, PodSetSpec, measure
from hub.jobs.pods.request_rules import RequestRules
from hub.lifecycle.model.records import Demand
from hub.scheduling.config.policy import ClusterQueue, Policy
from hub.scheduling.simulator.load import Described
from hub.scheduling.simulator.replay import Stream


@dataclass(frozen=True, slots=True)
class Entry:
    queue: str
    """A LocalQueue, as NAME or NAMESPACE/NAME; else a ClusterQueue."""
    pod_sets: tuple[PodSetSpec | PodSet, ...]
    """Those of the fleet's history are measured already."""
    runtime: timedelta
    start: timedelta
    name: str = ""
    priority: int = 0
    deadline_seconds: int | None = None
    max_seconds: int | None = None
    affinity: ClusterAffinity = ClusterAffinity()
    count: int = 1
    every: timedelta = timedelta()


def whole_seconds(limit: timedelta | None) -> int | None:
    return None if limit is None else math.ceil(limit.total_seconds())


def described(workloads: Iterable[Described]) -> Iterator[Entry]:
    for index, each in enumerate(workloads):
        try:
            affinity = ClusterAffinity.of(each.annotations)
        except InvalidObjectError as error:
            raise ConfigError(f"workloads.{index}.annotations: {error}") from None
        yield Entry(
            each.queue,
            (PodSetSpec.of("main", each.pods, _template(each), each.min_pods),),
            each.runtime,
            each.start,
            each.name,
            each.priority,
            whole_seconds(each.max_runtime),
            affinity=affinity,
            count=each.count,
            every=each.every,
        )


def _template(workload: Described) -> Json:
    levels = {"required": workload.required_topology, "preferred": workload.preferred_topology}
    annotations = {f"{topology.PREFIX}{mode}-topology": level for mode, level in levels.items() if level}
    spec = {
        "containers": [{"resources": {"requests": workload.requests}}],
        "nodeSelector": workload.node_selector,
        "tolerations": [each.model_dump(exclude_none=True) for each in workload.tolerations],
    }
    return {"metadata": {"annotations": annotations}, "spec": spec}


def queue_named(policy: Policy, name: str) -> ClusterQueue | None:
    return policy.behind(_entrance(name)) or policy.cluster_queues.get(name)


def streams_of(entries: Iterable[Entry], policy: Policy, config: Config) -> list[Stream]:
    """One for each entry. Where a queue has no workers, there are no nodes, and so no topology to ask for."""
    rules, streams = RequestRules(charging=config.resources), []
    for entry in entries:
        if (queue := queue_named(policy, entry.queue)) is None:
            raise ConfigError(f"the manifests have no queue {entry.queue}, or not the ClusterQueue behind it")
        if not queue.active.holds:
            details = [check.message for check in queue.checks if check.message]
            raise ConfigError(" ".join([f"ClusterQueue {queue.name} is inactive.", queue.active.message, *details]))
        try:
            pod_sets = [each if isinstance(each, PodSet) else measure(each, rules) for each in entry.pod_sets]
        except InvalidObjectError as error:
            raise ConfigError(f"a workload for queue {entry.queue}: {error}") from None
        namespace, local_queue = _entrance(entry.queue)
        demand = Demand(
            local_queue,
            tuple(
                replace(each, topology=None) if each.topology and not queue.multikueue else each for each in pod_sets
            ),
            entry.priority,
            max_seconds=entry.max_seconds,
            affinity=entry.affinity,
            deadline_seconds=entry.deadline_seconds,
        )
        timing = (entry.runtime, entry.start, entry.every)
        streams.append(Stream(queue.name, namespace, demand, entry.count, *timing, entry.name))
    return streams


def _entrance(queue: str) -> Key:
    namespace, _, name = queue.rpartition("/")
    return Key(namespace or "default", name)
