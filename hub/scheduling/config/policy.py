"""The admins' queues, flavors and checks, as one immutable value to decide against."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from fractions import Fraction
from functools import cached_property

from hub.api import keys, quantity
from hub.api.conditions import Verdict
from hub.api.extensions.annotations import Strategy
from hub.api.extensions.budgets import Budget, BudgetAction
from hub.api.resources import Key
from hub.api.selectors import Selector
from hub.api.v1beta2.queues import LocalQueueSpec, StopPolicy
from hub.jobs.pods.constraints import PodSetInfo, Taint
from hub.lifecycle.model.records import MANAGER, AssignedPodSet
from hub.lifecycle.model.topology import Levels

Slot = tuple[str, str]
"""A flavor and a resource: the unit in which quota is given."""

READY = Verdict(True, "Ready", "Can admit new workloads")
TERMINATING = Verdict(False, "Terminating", "Can't admit new workloads; clusterQueue is terminating")


@dataclass(frozen=True, slots=True)
class Flavor:
    name: str
    taints: tuple[Taint, ...] = ()
    pod_set_info: PodSetInfo = PodSetInfo()
    missing_topology: str | None = None
    levels: Levels = ()
    """Those of its Topology."""


@dataclass(frozen=True, slots=True)
class Quota:
    nominal: int
    borrowing_limit: int | None = None
    lending_limit: int | None = None

    @classmethod
    def of(cls, resource: str, nominal: str | int, *limits: str | int | None) -> "Quota":
        amounts = (None if limit is None else quantity.amount(resource, limit) for limit in limits)
        return cls(quantity.amount(resource, nominal), *amounts)


@dataclass(frozen=True, slots=True)
class Group:
    resources: tuple[str, ...]
    flavors: tuple[Flavor, ...]

    @property
    def has_topology(self) -> bool:
        return any(flavor.levels for flavor in self.flavors)


@dataclass(frozen=True, slots=True)
class Check:
    name: str
    controller: str
    active: bool
    message: str
    workers: tuple[str, ...]
    flavors: frozenset[str] = frozenset()
    """If any, it applies only to workloads that are given one of these."""
    strategy: Strategy | None = None
    """Without one, jobs are spread over the workers of the first flavor that has room."""
    sets_quota: bool = False
    packs_nodes: bool = False


@dataclass(frozen=True, slots=True)
class PreemptionRules:
    within_queue: str = "Never"
    reclaim: str = "Never"
    borrow_below: float | None = None
    """The highest priority that a workload which will borrow may preempt in other queues. None forbids it."""

    @property
    def enabled(self) -> bool:
        return self.within_queue != "Never" or self.reclaim != "Never"

    def lets_borrower_take(self, own_priority: int, victim_priority: int) -> bool:
        return self.borrow_below is not None and own_priority > victim_priority <= self.borrow_below


@dataclass(frozen=True, slots=True)
class Fungibility:
    stop_to_borrow: bool = True
    stop_to_preempt: bool = False
    prefer_preemption: bool = False


@dataclass(frozen=True, slots=True)
class Cohort:
    parent: str | None = None
    quotas: Mapping[Slot, Quota] = field(default_factory=dict)
    weight: Fraction = Fraction(1)


@dataclass(frozen=True)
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
    preemption: PreemptionRules = PreemptionRules()
    fungibility: Fungibility = Fungibility()
    weight: Fraction = Fraction(1)
    by_recent_use: bool = False
    min_run_time: timedelta = timedelta()
    on_worker_lost: str | None = None
    fleet_share: Fraction | None = None
    """Its nominal quotas are this part of its workers' capacity."""
    backfills: bool = False
    default_time_limit: int | None = None
    max_time_limit: int | None = None
    """Both in seconds."""
    priority_classes: frozenset[str] | None = None
    """The only ones that its jobs may name, if it has such a limit."""

    @cached_property
    def covered(self) -> frozenset[str]:
        return frozenset(resource for group in self.groups for resource in group.resources)

    @cached_property
    def flavor_names(self) -> frozenset[str]:
        return frozenset(flavor.name for group in self.groups for flavor in group.flavors)

    def other_checks(self, assignments: Iterable[AssignedPodSet]) -> tuple[str, ...]:
        """The checks, apart from MultiKueue's, that apply to a workload with these assignments."""
        others = [check for check in self.checks if check is not self.multikueue]
        given = {charge.flavor for a in assignments for charge in a.charges} if others else set()
        return tuple(check.name for check in others if not check.flavors or check.flavors & given)

    @cached_property
    def places_on_manager(self) -> bool:
        return not self.multikueue and any(group.has_topology for group in self.groups)

    @cached_property
    def workers(self) -> tuple[str, ...]:
        """The clusters on whose room its workloads depend."""
        return self.multikueue.workers if self.multikueue else (MANAGER,) if self.places_on_manager else ()

    def provisions(self, assignments: Iterable[AssignedPodSet]) -> bool:
        """Whether an autoscaler is asked for the nodes, so that there need be none yet."""
        applying = self.other_checks(assignments)
        return any(check.controller == keys.PROVISIONING and check.name in applying for check in self.checks)

    @cached_property
    def multikueue(self) -> Check | None:
        return next((check for check in self.checks if check.controller == keys.MULTIKUEUE), None)


@dataclass(frozen=True, slots=True)
class Window:
    start: datetime
    end: datetime
    """The first moment that is outside it."""

    def overlaps(self, other: "Window") -> bool:
        return self.start < other.end and other.start < self.end


@dataclass(frozen=True, slots=True)
class AdvanceReservation:
    """What a Reservation object keeps for a ClusterQueue."""

    name: str
    cluster_queue: str
    flavor: str
    amounts: Mapping[str, int]
    """By resource."""
    window: Window
    was_granted: bool = field(default=False, compare=False)
    """Its status says so."""

    @property
    def charges(self) -> dict[Slot, int]:
        return {(self.flavor, resource): amount for resource, amount in self.amounts.items()}


@dataclass(frozen=True, slots=True)
class QueueBudgets:
    budgets: tuple[Budget, ...] = ()
    action: BudgetAction = BudgetAction.HOLD
    fault: str | None = None
    """Why they cannot be read. The queue then admits nothing."""


@dataclass(frozen=True, slots=True)
class Policy:
    cluster_queues: Mapping[str, ClusterQueue]
    local_queues: Mapping[Key, LocalQueueSpec]
    cohorts: Mapping[str, Cohort] = field(default_factory=dict)
    """All that are named anywhere, except those under a cycle or an invalid cohort."""
    shared_by_use: Mapping[Key, Fraction] = field(default_factory=dict)
    """The weights of the LocalQueues that take turns by their recent usage."""
    fair_strategies: tuple[str, ...] = ()
    """Empty without fair sharing."""
    one_at_a_time: bool = False
    """Nothing is admitted while an admitted workload's pods are not ready."""
    dispatcher: str = keys.BY_FREE_QUOTA
    step_size: int = 3
    most_failures: int = 10
    ignores_undeclared: bool = False
    """A resource that a ClusterQueue does not cover is not charged there, instead of keeping the workload out."""
    reservations: tuple[AdvanceReservation, ...] = ()
    """Those that were not refused, the oldest first."""
    maintenance: Mapping[str, tuple[Window, ...]] = field(default_factory=dict)
    """By worker, for those that have any."""
    reservation_faults: Mapping[str, Verdict] = field(default_factory=dict, compare=False)
    """Why each of the others was refused. One that is in `reservations` as well is short of quota for now."""
    priority_classes: Mapping[Key, frozenset[str]] = field(default_factory=dict)
    """By LocalQueue, for those that limit which ones their jobs may name."""
    budgets: Mapping[Key, QueueBudgets] = field(default_factory=dict)
    """By ClusterQueue or LocalQueue, for those that have any."""

    @property
    def nominates(self) -> bool:
        """False if that is left to an outside controller."""
        return self.dispatcher in (keys.BY_FREE_QUOTA, keys.ALL_AT_ONCE, keys.INCREMENTAL)

    @property
    def books_nodes(self) -> bool:
        """Whether it matters when each workload will leave its nodes."""
        return bool(self.reservations) or any(queue.backfills for queue in self.cluster_queues.values())

    def behind(self, local_queue: Key) -> ClusterQueue | None:
        entrance = self.local_queues.get(local_queue)
        return self.cluster_queues.get(entrance.cluster_queue or "") if entrance else None
