"""The admins' queues, flavors and checks, resolved into one immutable value to decide against."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

from hub.api import conditions, keys, quantity
from hub.api.conditions import Verdict
from hub.api.declared import Declared
from hub.api.resources import MULTIKUEUE_CONFIGS, Key
from hub.api.selectors import Selector, selector_of
from hub.api.v1beta2.checks import AdmissionCheckSpec
from hub.api.v1beta2.flavors import ResourceFlavorSpec
from hub.api.v1beta2.multikueue import MultiKueueConfigSpec
from hub.api.v1beta2.queues import CheckRule, ClusterQueueSpec, LocalQueueSpec, StopPolicy
from hub.api.validation import quota as validation
from hub.errors import InvalidObjectError
from hub.jobs.constraints import Steering, Taint, Toleration, hard_taints

Slot = tuple[str, str]
"""A flavor and a resource: the unit in which quota is given."""

READY = Verdict(True, "Ready", "Can admit new workloads")
TERMINATING = Verdict(False, "Terminating", "Can't admit new workloads; clusterQueue is terminating")
_PROVISIONING = f"{keys.KUEUE}/provisioning-request"


@dataclass(frozen=True, slots=True)
class Flavor:
    name: str
    taints: tuple[Taint, ...] = ()
    steering: Steering = Steering()
    missing_topology: str | None = None


@dataclass(frozen=True, slots=True)
class Quota:
    nominal: int
    borrowing_limit: int | None = None
    lending_limit: int | None = None


@dataclass(frozen=True, slots=True)
class Group:
    resources: tuple[str, ...]
    flavors: tuple[Flavor, ...]


@dataclass(frozen=True, slots=True)
class Check:
    name: str
    controller: str
    active: bool
    message: str
    workers: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class ClusterQueue:
    name: str
    active: Verdict = READY
    strict: bool = False
    namespaces: Selector | None = ()
    """None selects no namespace."""
    stop_policy: StopPolicy = "None"
    cohort: str | None = None
    groups: tuple[Group, ...] = ()
    quotas: Mapping[Slot, Quota] = field(default_factory=dict)
    checks: tuple[Check, ...] = ()

    @property
    def multikueue(self) -> Check | None:
        return next((check for check in self.checks if check.controller == keys.MULTIKUEUE), None)


@dataclass(frozen=True, slots=True)
class Policy:
    cluster_queues: Mapping[str, ClusterQueue]
    local_queues: Mapping[Key, LocalQueueSpec]

    def behind(self, local_queue: Key) -> ClusterQueue | None:
        entrance = self.local_queues.get(local_queue)
        return self.cluster_queues.get(entrance.cluster_queue or "") if entrance else None


def check_rules(spec: ClusterQueueSpec) -> list[CheckRule]:
    return spec.admission_checks_strategy.admission_checks if spec.admission_checks_strategy else []


def flavor_names(spec: ClusterQueueSpec) -> set[str]:
    return {flavor.name for group in spec.resource_groups or () for flavor in group.flavors}


def config_name(check: AdmissionCheckSpec) -> str | None:
    parameters = check.parameters
    expected = (MULTIKUEUE_CONFIGS.group, MULTIKUEUE_CONFIGS.kind)
    return parameters.name if parameters and (parameters.api_group, parameters.kind) == expected else None


def resolve(
    cluster_queues: Iterable[Declared[ClusterQueueSpec]],
    local_queues: Iterable[Declared[LocalQueueSpec]],
    flavors: Iterable[Declared[ResourceFlavorSpec]],
    checks: Iterable[Declared[AdmissionCheckSpec]],
    configs: Iterable[Declared[MultiKueueConfigSpec]],
    topologies: Collection[str],
) -> Policy:
    workers = {config.meta.name: tuple(config.spec.clusters) for config in configs if config.spec}
    known_flavors = {
        flavor.meta.name: _flavor(flavor.meta.name, flavor.spec, topologies) for flavor in flavors if flavor.spec
    }
    known_checks = {check.meta.name: _check(check, check.spec, workers) for check in checks if check.spec}
    return Policy(
        {queue.meta.name: _cluster_queue(queue, known_flavors, known_checks) for queue in cluster_queues},
        {queue.meta.key: queue.spec for queue in local_queues if queue.spec},
    )


def _flavor(name: str, spec: ResourceFlavorSpec, topologies: Collection[str]) -> Flavor:
    steering = Steering(
        tuple(sorted((spec.node_labels or {}).items())),
        tuple(Toleration.of(toleration.to_json()) for toleration in spec.tolerations or ()),
    )
    taints = hard_taints(taint.to_json() for taint in spec.node_taints or ())
    return Flavor(name, taints, steering, None if spec.topology_name in topologies else spec.topology_name)


def _check(
    check: Declared[AdmissionCheckSpec], spec: AdmissionCheckSpec, workers: Mapping[str, tuple[str, ...]]
) -> Check:
    condition = conditions.find(check.status.get("conditions", ()), "Active") or {}
    active = condition.get("status") == "True"
    message = "" if active else condition.get("message", "")
    return Check(check.meta.name, spec.controller_name, active, message, workers.get(config_name(spec) or "", ()))


def _cluster_queue(
    queue: Declared[ClusterQueueSpec], flavors: Mapping[str, Flavor], checks: Mapping[str, Check]
) -> ClusterQueue:
    try:
        if queue.spec is None:
            raise InvalidObjectError(queue.problem)
        if problem := next(validation.quotas(queue.spec.to_json()), None):
            raise InvalidObjectError(str(problem))
        resolved = _valid_cluster_queue(queue.meta.name, queue.spec, flavors, checks)
    except InvalidObjectError as error:
        resolved = ClusterQueue(queue.meta.name, _inactive([("Misconfigured", f"is invalid: {error}")]))
    return replace(resolved, active=TERMINATING) if queue.meta.deleting else resolved


def _valid_cluster_queue(
    name: str, spec: ClusterQueueSpec, flavors: Mapping[str, Flavor], checks: Mapping[str, Check]
) -> ClusterQueue:
    def limit(resource: str, value: str | int | None) -> int | None:
        return None if value is None else quantity.amount(resource, value)

    groups = spec.resource_groups or []
    rules = check_rules(spec)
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
        quotas={
            (flavor.name, quota.name): Quota(
                quantity.amount(quota.name, quota.nominal_quota),
                limit(quota.name, quota.borrowing_limit),
                limit(quota.name, quota.lending_limit),
            )
            for group in groups
            for flavor in group.flavors
            for quota in flavor.resources
        },
        checks=tuple(checks[rule.name] for rule in rules if rule.name in checks),
    )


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
    provisioning = [check.name for check in found if check.controller == _PROVISIONING]
    per_flavor = [r.name for r in rules if r.name in multikueue and r.on_flavors and used - set(r.on_flavors)]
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
