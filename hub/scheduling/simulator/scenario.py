"""From manifests and described workers to the policy and the fleet of one simulation."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from hub.api import keys, resources
from hub.api.declared import Declared
from hub.api.extensions.reservations import ReservationSpec
from hub.api.v1beta2.checks import AdmissionCheckSpec, CheckParameters
from hub.api.v1beta2.flavors import ResourceFlavorSpec, TopologySpec
from hub.api.v1beta2.multikueue import MultiKueueConfigSpec
from hub.api.v1beta2.queues import AdmissionChecksStrategy, CheckRule, ClusterQueueSpec, CohortSpec, LocalQueueSpec
from hub.config import Config
from hub.jobs.pods.constraints import HOSTNAME
from hub.scheduling.config.policy import ClusterQueue, Policy, Slot
from hub.scheduling.config.resolution import Declarations, check_rules, levels_of, resolve
from hub.scheduling.placement import fleet_quota
from hub.scheduling.reservations import within_quota
from hub.scheduling.simulator.fleet import SimulatedWorker
from hub.scheduling.simulator.load import DescribedWorker
from hub.scheduling.simulator.manifests import Manifests
from hub.scheduling.simulator.workers import workers_of

_ALL_WORKERS = "(all workers)"
_ACTIVE = {"conditions": [{"type": "Active", "status": "True"}]}


@dataclass(frozen=True)
class Scenario:
    policy: Policy
    workers: Mapping[str, SimulatedWorker]
    warnings: Sequence[str]
    """What the manifests ask for, and the simulation cannot do."""


def policy_of(documents: Iterable[Any], config: Config) -> Policy:
    """For workers that always have room."""
    return scenario_of(documents, config).policy


def scenario_of(documents: Iterable[Any], config: Config, described: Sequence[DescribedWorker] = ()) -> Scenario:
    """Admission checks are left out, as if each passed at once. Only MultiKueue's stays, if there are workers."""
    manifests = Manifests(documents)
    clusters = manifests.metas(resources.MULTIKUEUE_CLUSTERS)
    workers = workers_of(described, clusters)
    queues = manifests.declared(resources.CLUSTER_QUEUES, ClusterQueueSpec)
    flavors = manifests.declared(resources.RESOURCE_FLAVORS, ResourceFlavorSpec)
    topologies = manifests.declared(resources.TOPOLOGIES, TopologySpec) if workers else []
    groups = _worker_groups(manifests, queues, list(workers)) if workers else {}
    configs = {group.meta.name: group for group in groups.values()}
    declarations = Declarations(
        [_with_check(queue, groups.get(queue.meta.name)) for queue in queues],
        manifests.declared(resources.LOCAL_QUEUES, LocalQueueSpec),
        flavors,
        manifests.declared(resources.COHORTS, CohortSpec),
        [_check_for(group) for group in configs.values()],
        configs.values(),
        {flavor.spec.topology_name: (HOSTNAME,) for flavor in flavors if flavor.spec and flavor.spec.topology_name}
        | {each.meta.name: levels_of(each.spec) for each in topologies if each.spec},
        reservations=manifests.declared(resources.RESERVATIONS, ReservationSpec),
        workers=clusters.values(),
    )
    policy = resolve(declarations, config)
    if following := [queue for queue in policy.cluster_queues.values() if queue.fleet_share]:
        quotas = {queue.name: _fleet_quota(queue, workers) for queue in following}
        policy = resolve(replace(declarations, fleet_quotas=quotas), config)
    policy = within_quota(policy)
    unused = manifests.metas(resources.MULTIKUEUE_CONFIGS).keys() - configs.keys() if workers else set()
    return Scenario(policy, workers, list(_warnings(policy, workers, unused)))


def _worker_groups(
    manifests: Manifests, queues: Sequence[Declared[ClusterQueueSpec]], workers: list[str]
) -> dict[str, Declared[MultiKueueConfigSpec]]:
    """By ClusterQueue: the MultiKueueConfig of its check. With no checks to say, a single one is for all queues."""
    configs = {each.meta.name: each for each in manifests.declared(resources.MULTIKUEUE_CONFIGS, MultiKueueConfigSpec)}
    by_check = {
        check.meta.name: configs[name]
        for check in manifests.declared(resources.ADMISSION_CHECKS, AdmissionCheckSpec)
        if check.spec and (name := check.spec.parameters_of(resources.MULTIKUEUE_CONFIGS) or "") in configs
    }
    groups = {}
    for queue in queues:
        named = [by_check[rule.name] for rule in check_rules(queue.spec) if rule.name in by_check] if queue.spec else []
        if named or (len(configs) == 1 and not by_check):
            groups[queue.meta.name] = (named or list(configs.values()))[0]
        else:
            meta = replace(queue.meta, key=resources.Key("", _ALL_WORKERS), annotations={})
            groups[queue.meta.name] = Declared(meta, MultiKueueConfigSpec.model_validate({"clusters": workers}), {})
    return groups


def _check_for(group: Declared[MultiKueueConfigSpec]) -> Declared[AdmissionCheckSpec]:
    """It has the name of its MultiKueueConfig, which need not be valid for a check."""
    kind = resources.MULTIKUEUE_CONFIGS
    parameters = CheckParameters.model_construct(api_group=kind.group, kind=kind.kind, name=group.meta.name)
    spec = AdmissionCheckSpec.model_construct(controller_name=keys.MULTIKUEUE, parameters=parameters)
    return Declared(group.meta, spec, _ACTIVE)


def _with_check(
    queue: Declared[ClusterQueueSpec], group: Declared[MultiKueueConfigSpec] | None
) -> Declared[ClusterQueueSpec]:
    assert queue.spec
    rules = [CheckRule.model_construct(name=group.meta.name)] if group else []
    strategy = AdmissionChecksStrategy.model_construct(admission_checks=rules)
    return replace(queue, spec=queue.spec.model_copy(update={"admission_checks_strategy": strategy}))


def _fleet_quota(queue: ClusterQueue, workers: Mapping[str, SimulatedWorker]) -> dict[Slot, int]:
    assert queue.multikueue
    assert queue.fleet_share
    total = Counter[Slot]()
    for name in queue.multikueue.workers:
        if (worker := workers.get(name)) and worker.inventory:
            nodes = [(node, 1) for node in worker.inventory.nodes.values()]
            total += fleet_quota.on_nodes(queue, [*nodes, *worker.inventory.scalable_nodes(worker.limits.shapes)])
    return fleet_quota.share_of(queue, total, queue.fleet_share)


def _warnings(policy: Policy, workers: Mapping[str, SimulatedWorker], unused_configs: Iterable[str]) -> Iterator[str]:
    for name, fault in policy.reservation_faults.items():
        yield f"Reservation {name} is refused: {fault.message}"
    for queue in sorted(policy.budgets):
        subject = f"LocalQueue {queue.namespace}/{queue.name}" if queue.namespace else f"ClusterQueue {queue.name}"
        yield f"the budget of {subject} has no effect: the simulation runs as if no budget were ever spent"
    for name in sorted(unused_configs):
        yield f"MultiKueueConfig {name} has no effect: no AdmissionCheck among the manifests ties a queue to it"
    named = {name for queue in policy.cluster_queues.values() if queue.multikueue for name in queue.multikueue.workers}
    for name in sorted({*named, *policy.maintenance} - workers.keys()):
        yield f"worker {name} is left out, since the load does not describe its nodes"
    for name, worker in workers.items():
        if worker.limits.closed:
            yield f"worker {name} takes no jobs, since {worker.limits.closed}"
