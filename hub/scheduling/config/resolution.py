"""Resolves what admins have declared into a policy, with the reasons why a ClusterQueue cannot be used."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from fractions import Fraction

from hub.api import conditions, keys
from hub.api.conditions import Verdict
from hub.api.declared import Declared
from hub.api.extensions import annotations
from hub.api.extensions.reservations import ReservationSpec
from hub.api.meta import Meta
from hub.api.resources import MULTIKUEUE_CONFIGS
from hub.api.selectors import selector_of
from hub.api.v1beta2.checks import AdmissionCheckSpec
from hub.api.v1beta2.flavors import ResourceFlavorSpec, TopologySpec
from hub.api.v1beta2.multikueue import MultiKueueConfigSpec
from hub.api.v1beta2.queues import CheckRule, ClusterQueueSpec, CohortSpec, LocalQueueSpec
from hub.api.v1beta2.quota import FairSharing, ResourceGroup
from hub.api.validation import quota as validation
from hub.api.validation.fields import value_of
from hub.config import Config, duration
from hub.errors import InvalidObjectError
from hub.jobs.pods.constraints import PodSetInfo, Toleration, hard_taints
from hub.lifecycle.model.topology import Levels
from hub.scheduling.config.budgets import budgets_of
from hub.scheduling.config.policy import (
    READY,
    TERMINATING,
    Check,
    ClusterQueue,
    Cohort,
    Flavor,
    Fungibility,
    Group,
    Policy,
    PreemptionRules,
    Quota,
    Slot,
)
from hub.scheduling.config.reservations import maintenance_of, reservations_of


def check_rules(spec: ClusterQueueSpec) -> list[CheckRule]:
    return spec.admission_checks_strategy.admission_checks if spec.admission_checks_strategy else []


def flavor_names(spec: ClusterQueueSpec) -> set[str]:
    return {flavor.name for group in spec.resource_groups or () for flavor in group.flavors}


@dataclass(frozen=True)
class Declarations:
    cluster_queues: Iterable[Declared[ClusterQueueSpec]] = ()
    local_queues: Iterable[Declared[LocalQueueSpec]] = ()
    flavors: Iterable[Declared[ResourceFlavorSpec]] = ()
    cohorts: Iterable[Declared[CohortSpec]] = ()
    checks: Iterable[Declared[AdmissionCheckSpec]] = ()
    configs: Iterable[Declared[MultiKueueConfigSpec]] = ()
    topologies: Mapping[str, Levels] = field(default_factory=dict)
    fleet_quotas: Mapping[str, Mapping[Slot, int]] = field(default_factory=dict)
    reservations: Iterable[Declared[ReservationSpec]] = ()
    workers: Iterable[Meta] = ()
    """The MultiKueueClusters."""
    now: datetime | None = None
    """Reservations and maintenance windows that have ended by then are left out."""


def resolve(declared: Declarations, config: Config) -> Policy:
    """Pass the result through `hub.scheduling.reservations.within_quota`, if it may have Reservations."""
    workers = {group.meta.name: group for group in declared.configs}
    flavors = {f.meta.name: _flavor(f.meta.name, f.spec, declared.topologies) for f in declared.flavors if f.spec}
    checks = {check.meta.name: _check(check, check.spec, workers) for check in declared.checks if check.spec}
    cluster_queues = list(declared.cluster_queues)
    queues = {queue.meta.name: _cluster_queue(queue, flavors, checks) for queue in cluster_queues}
    cohorts, faults = _cohorts(declared.cohorts, {queue.cohort for queue in queues.values() if queue.cohort})
    for name, queue in queues.items():
        if queue.fleet_share:
            nominal = declared.fleet_quotas.get(name, {})
            quotas = {slot: _following(quota, nominal.get(slot, 0)) for slot, quota in queue.quotas.items()}
            queue = queues[name] = replace(queue, quotas=quotas)
        if queue.cohort in faults and queue.active.holds:
            queues[name] = replace(queue, active=_inactive([("Misconfigured", faults[queue.cohort])]))
    local_queues = list(declared.local_queues)
    entrances = {queue.meta.key: queue.spec for queue in local_queues if queue.spec}
    limits = {queue.meta.key: _priority_classes(queue.meta) for queue in local_queues}
    by_use = {name for name, queue in queues.items() if queue.by_recent_use}
    sharing = config.fair_sharing
    reservations, refusals = reservations_of(declared.reservations, queues, declared.now)
    return Policy(
        queues,
        entrances,
        cohorts,
        {key: _weight(spec.fair_sharing) for key, spec in entrances.items() if spec.cluster_queue in by_use},
        sharing.preemption_strategies if sharing and sharing.enable else (),
        bool(config.pods_ready_rules and config.pods_ready_rules.block_admission),
        config.multi_kueue.dispatcher_name or keys.BY_FREE_QUOTA,
        config.multi_kueue.incremental_dispatcher_config.step_size,
        config.multi_kueue.max_failed_placements,
        config.resources.quota_check_strategy == "IgnoreUndeclared",
        reservations=reservations,
        maintenance=maintenance_of(declared.workers, declared.now),
        reservation_faults=refusals,
        priority_classes={key: names for key, names in limits.items() if names is not None},
        budgets=budgets_of([*(queue.meta for queue in cluster_queues), *(queue.meta for queue in local_queues)]),
    )


def _priority_classes(queue: Meta) -> frozenset[str] | None:
    """A list that slipped past the webhook and cannot be read allows none."""
    try:
        return annotations.PRIORITY_CLASSES.of(queue.annotations)
    except InvalidObjectError:
        return frozenset()


def _following(quota: Quota, nominal: int) -> Quota:
    return Quota(nominal, quota.borrowing_limit, quota.lending_limit and min(quota.lending_limit, nominal))


def _cohorts(objects: Iterable[Declared[CohortSpec]], named: set[str]) -> tuple[dict[str, Cohort], dict[str, str]]:
    """The usable cohorts, and what is wrong with each of the others. A cohort needs no object."""
    cohorts, invalid = dict.fromkeys(named, Cohort()), {}
    for cohort in objects:
        name, spec = cohort.meta.name, cohort.spec
        if spec is None or (problem := next(validation.quotas(spec.to_json()), None)):
            cohorts[name], invalid[name] = Cohort(), f"cohort {name} is invalid: {problem if spec else cohort.problem}"
            continue
        cohorts[name] = Cohort(spec.parent_name, _quotas(spec.resource_groups or []), _weight(spec.fair_sharing))
        if spec.parent_name:
            cohorts.setdefault(spec.parent_name, Cohort())
    faults = {}
    for name in cohorts:
        lineage = [name]
        while (parent := cohorts[lineage[-1]].parent) and parent not in lineage:
            lineage.append(parent)
        if fault := f"the parents of cohort {name} form a cycle" if parent else invalid.get(lineage[-1]):
            faults[name] = fault
    return {name: cohort for name, cohort in cohorts.items() if name not in faults}, faults


def _weight(sharing: FairSharing | None) -> Fraction:
    weight = value_of(sharing.weight) if sharing else None
    return Fraction(1) if weight is None else max(weight, Fraction())


def _quotas(groups: list[ResourceGroup]) -> dict[Slot, Quota]:
    return {
        (flavor.name, quota.name): Quota.of(quota.name, quota.nominal_quota, quota.borrowing_limit, quota.lending_limit)
        for group in groups
        for flavor in group.flavors
        for quota in flavor.resources
    }


def pod_set_info_of(spec: ResourceFlavorSpec) -> PodSetInfo:
    return PodSetInfo(
        tuple(sorted((spec.node_labels or {}).items())),
        tuple(Toleration.of(toleration.to_json()) for toleration in spec.tolerations or ()),
    )


def levels_of(spec: TopologySpec) -> Levels:
    return tuple(level.node_label for level in spec.levels)


def _flavor(name: str, spec: ResourceFlavorSpec, topologies: Mapping[str, Levels]) -> Flavor:
    taints = hard_taints(taint.to_json() for taint in spec.node_taints or ())
    levels = topologies.get(spec.topology_name or "", ())
    return Flavor(name, taints, pod_set_info_of(spec), None if levels else spec.topology_name, levels)


def _check(
    check: Declared[AdmissionCheckSpec], spec: AdmissionCheckSpec, workers: Mapping[str, Declared[MultiKueueConfigSpec]]
) -> Check:
    condition = conditions.find(check.status.get("conditions", ()), "Active") or {}
    active = condition.get("status") == "True"
    message = "" if active else condition.get("message", "")
    resolved = Check(check.meta.name, spec.controller_name, active, message, ())
    group = workers.get(spec.parameters_of(MULTIKUEUE_CONFIGS) or "")
    if group is None or group.spec is None:
        return resolved
    resolved = replace(
        resolved, workers=tuple(group.spec.clusters), sets_quota=group.spec.quota_management == "Automated"
    )
    try:
        strategy, packs = (
            annotations.STRATEGY.of(group.meta.annotations),
            annotations.PACK_NODES.of(group.meta.annotations),
        )
        return replace(resolved, strategy=strategy, packs_nodes=bool(packs))
    except InvalidObjectError as error:
        return replace(resolved, active=False, message=f"MultiKueueConfig {group.meta.name} is invalid: {error}")


def _cluster_queue(
    queue: Declared[ClusterQueueSpec], flavors: Mapping[str, Flavor], checks: Mapping[str, Check]
) -> ClusterQueue:
    try:
        if queue.spec is None:
            raise InvalidObjectError(queue.problem)
        if problem := next(validation.quotas(queue.spec.to_json()), None):
            raise InvalidObjectError(str(problem))
        resolved = _valid_cluster_queue(queue.meta.name, queue.spec, flavors, checks)
        resolved = replace(resolved, min_run_time=duration(queue.meta.annotations.get(keys.MIN_RUN_TIME, 0)))
        resolved = _with_time_settings(resolved, queue.meta.annotations)
        if check := resolved.multikueue:
            share = annotations.FLEET_SHARE.of(queue.meta.annotations) or (Fraction(1) if check.sets_quota else None)
            resolved = replace(resolved, fleet_share=share)
    except (InvalidObjectError, ValueError) as error:
        resolved = ClusterQueue(queue.meta.name, _inactive([("Misconfigured", f"is invalid: {error}")]))
    resolved = replace(resolved, on_worker_lost=queue.meta.annotations.get(keys.ON_WORKER_LOST))
    resolved = replace(resolved, priority_classes=_priority_classes(queue.meta))
    return replace(resolved, active=TERMINATING) if queue.meta.deleting else resolved


def _with_time_settings(queue: ClusterQueue, given: Mapping[str, str]) -> ClusterQueue:
    backfills, most = bool(annotations.QUEUEING.of(given)), annotations.MAX_TIME_LIMIT.of(given)
    if backfills and queue.preemption.within_queue == "LowerOrNewerEqualPriority":
        # Or an older workload would evict those that have rightly passed it, and take others' reserved starts.
        queue = replace(queue, preemption=replace(queue.preemption, within_queue="LowerPriority"))
    return replace(
        queue,
        backfills=backfills,
        strict=queue.strict and not backfills,
        default_time_limit=min(filter(None, (annotations.DEFAULT_TIME_LIMIT.of(given), most)), default=None),
        max_time_limit=most,
    )


def _valid_cluster_queue(
    name: str, spec: ClusterQueueSpec, flavors: Mapping[str, Flavor], checks: Mapping[str, Check]
) -> ClusterQueue:
    groups = spec.resource_groups or []
    rules, borrowing = check_rules(spec), spec.preemption.borrow_within_cohort
    threshold = borrowing.max_priority_threshold
    faults = [(reason, part) for reason, part in _faults(spec, rules, flavors, checks) if part]
    return ClusterQueue(
        name=name,
        active=_inactive(faults) if faults else READY,
        strict=spec.queueing_strategy == "StrictFIFO",
        namespaces=None if spec.namespace_selector is None else selector_of(spec.namespace_selector.to_json()),
        stop_policy=spec.stop_policy,
        cohort=spec.cohort_name,
        groups=tuple(
            Group(
                tuple(group.covered_resources),
                tuple(flavors.get(f.name, Flavor(f.name)) for f in group.flavors),
            )
            for group in groups
        ),
        quotas=_quotas(groups),
        preemption=PreemptionRules(
            spec.preemption.within_cluster_queue,
            spec.preemption.reclaim_within_cohort,
            None if borrowing.policy == "Never" else math.inf if threshold is None else threshold,
        ),
        fungibility=Fungibility(
            spec.flavor_fungibility.when_can_borrow == "MayStopSearch",
            spec.flavor_fungibility.when_can_preempt == "MayStopSearch",
            spec.flavor_fungibility.preference == "PreemptionOverBorrowing",
        ),
        weight=_weight(spec.fair_sharing),
        by_recent_use=bool(spec.admission_scope and spec.admission_scope.admission_mode != "NoAdmissionFairSharing"),
        checks=tuple(replace(checks[r.name], flavors=_limited_to(r, spec)) for r in rules if r.name in checks),
    )


def _limited_to(rule: CheckRule, spec: ClusterQueueSpec) -> frozenset[str]:
    named = frozenset(rule.on_flavors or ())
    return frozenset() if named >= flavor_names(spec) else named


def _faults(
    spec: ClusterQueueSpec, rules: list[CheckRule], flavors: Mapping[str, Flavor], checks: Mapping[str, Check]
) -> list[tuple[str, str]]:
    """Each possible reason with its part of the message, which is empty if it does not apply."""

    def listing(text: str, names: Iterable[str], at_least: int = 1) -> str:
        listed = sorted(names)
        return text + ",".join(listed) if len(listed) >= at_least else ""

    used = flavor_names(spec)
    found = [checks[rule.name] for rule in rules if rule.name in checks]
    multikueue = [check.name for check in found if check.controller == keys.MULTIKUEUE]
    provisioning = [check.name for check in found if check.controller == keys.PROVISIONING]
    per_flavor = [r.name for r in rules if r.name in multikueue and _limited_to(r, spec)]
    both = "Cannot use both MultiKueue and ProvisioningRequest AdmissionChecks together, found: "
    return [
        ("Stopped", "" if spec.stop_policy == "None" else "is stopped"),
        ("FlavorNotFound", listing("references missing ResourceFlavor(s): ", used - flavors.keys())),
        (
            "AdmissionCheckNotFound",
            listing("references missing AdmissionCheck(s): ", {rule.name for rule in rules} - checks.keys()),
        ),
        (
            "AdmissionCheckInactive",
            listing("references inactive AdmissionCheck(s): ", (c.name for c in found if not c.active)),
        ),
        (
            "MultipleMultiKueueAdmissionChecks",
            listing(
                "Cannot use multiple MultiKueue AdmissionChecks on the same ClusterQueue, found: ",
                multikueue,
                2,
            ),
        ),
        (
            "MultiKueueAdmissionCheckAppliedPerFlavor",
            listing("Cannot specify MultiKueue AdmissionCheck per flavor, found: ", per_flavor),
        ),
        (
            "MultiKueueWithProvisioningRequest",
            f"{both}{','.join(multikueue)}, {','.join(provisioning)}" if multikueue and provisioning else "",
        ),
        *(
            ("TopologyNotFound", f'there is no Topology "{flavors[name].missing_topology}" for TAS flavor "{name}"')
            for name in sorted(used & flavors.keys())
            if flavors[name].missing_topology and not multikueue
        ),
    ]


def _inactive(faults: list[tuple[str, str]]) -> Verdict:
    return Verdict(False, faults[0][0], f"Can't admit new workloads: {', '.join(part for _, part in faults)}.")
