"""What the hub would like to do on a worker, what it may do there, and what each refusal costs."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from hub.api.resources import (
    CLAIM_TEMPLATES,
    CLUSTER_QUEUES,
    DEVICE_CLASSES,
    EVENTS,
    KUBE_SYSTEM,
    LOCAL_QUEUES,
    NAMESPACES,
    NODES,
    OWN_ACCESS_REVIEWS,
    POD_LOGS,
    PODS,
    RESOURCE_CLAIMS,
    RESOURCE_SLICES,
    RUNTIME_CLASSES,
    SECRETS,
    WORKLOADS,
    Resource,
)
from hub.errors import ClusterError
from hub.jobs.kind import JobKind
from hub.jobs.pods import references
from hub.jobs.registry import JobKinds
from hub.kube.client import Cluster
from hub.kube.discovery import Presence, api_groups, confirmed_presences, presences_in, served
from hub.kube.reviews import own_rules
from hub.lifecycle.workers.connection import WorkerKind


class Right(NamedTuple):
    verb: str
    resource: Resource
    on_plain: str | None
    """What it costs to lack it on a plain worker, or None if it is of no use there."""
    on_queued: str | None
    name: str = ""


def _rights(verbs: str, resource: Resource, on_plain: str | None, on_queued: str | None) -> list[Right]:
    return [Right(verb, resource, on_plain, on_queued) for verb in verbs.split()]


def _always(verbs: str, resource: Resource, cost: str) -> list[Right]:
    return _rights(verbs, resource, cost, cost)


# Each takes a connection of its own, and so a handshake. That is worth it only while somebody waits.
_REVIEWS_AT_ONCE = 4
_WORKLOAD_STATUS = replace(WORKLOADS, plural="workloads/status")
_BLIND = "jobs are sent without a check for room"
_NO_PODS = (
    "what the worker adds to pods is not charged, and pods that are refused, cannot start or outlive their job "
    "go unnoticed"
)
_NO_GUESS = "the worker is nominated without regard to its free quota, and is taken to preempt"
_NO_IDENTITY = "a second name for the cluster, or credentials that lead to another, may go unnoticed"
_NO_CHECK = "a job that names one which is missing is sent there all the same"
_NO_CLASS = f"{_NO_CHECK}, and room is judged by the manager's RuntimeClass of that name"
_PODS_STAY = "pods that outlive their job keep its quota, and a pod that is given up on a dead node stays there"
_NO_EVENTS = "`hub explain` shows no Events, and pods that the worker refuses are noticed only at the time limit"
_NO_TOPOLOGY = "no job that requires a topology is sent there, and no pods are placed in one or packed"
_NO_DEVICES = "no job that claims devices is sent there"
_NO_CLAIMS = "devices that pods get beyond what their template asked for are not charged"
_ONE_STEP = (
    "a job starts as it is created, so a create that arrives late could run it a second time, "
    "and edits do not reach it while it runs"
)


def _costs_only_the_check(resource: Resource) -> bool:
    return resource not in (SECRETS, RUNTIME_CLASSES, CLAIM_TEMPLATES) and not resource.is_custom


_BESIDE_JOBS = [
    *_rights("list watch", NODES, _BLIND, f"nothing while it has its own queue, but without one {_BLIND}"),
    *_rights("list watch", PODS, _BLIND, None),
    *_always("list watch", PODS, _NO_PODS),
    *_always("delete", PODS, _PODS_STAY),
    *_rights("patch", PODS, _NO_TOPOLOGY, None),
    *_always("get", POD_LOGS, "`hub logs` shows nothing, and no log is kept"),
    *_always("list", EVENTS, _NO_EVENTS),
    Right("get", NAMESPACES, _NO_IDENTITY, _NO_IDENTITY, KUBE_SYSTEM.name),
    *(
        Right("get", resource, _NO_CHECK, _NO_CHECK)
        for resource in references.KINDS.values()
        if _costs_only_the_check(resource)
    ),
    Right("get", RUNTIME_CLASSES, _NO_CLASS, _NO_CHECK),
    *_rights("list watch get create delete", WORKLOADS, None, "no job can be offered to its queue"),
    *_rights("patch", WORKLOADS, None, "a new priority does not reach its queue"),
    *_rights("patch", _WORKLOAD_STATUS, None, "a Workload that Kueue evicts before its job is sent starts afresh"),
    *_rights("list watch", CLUSTER_QUEUES, None, _NO_GUESS),
    *_rights("list watch", LOCAL_QUEUES, None, _NO_GUESS),
]


_FOR_DEVICES = [
    *_always("get", CLAIM_TEMPLATES, _NO_DEVICES),
    *_rights("list watch", DEVICE_CLASSES, _NO_DEVICES, None),
    *_rights("list watch", RESOURCE_SLICES, _NO_DEVICES, None),
    *_rights("list watch", RESOURCE_CLAIMS, _NO_DEVICES, _NO_CLAIMS),
]


def _for_kind(kind: JobKind) -> list[Right]:
    return [
        *_always("list watch get create", kind.resource, "no such job can run there"),
        *_always("patch", kind.resource, _ONE_STEP),
        *_always("delete", kind.resource, "such a job cannot be stopped or cleaned up"),
        *(Right("get", runtime, _NO_CHECK, _NO_CHECK) for runtime in kind.runtimes),
    ]


def rights_for(kinds: Iterable[JobKind], *, devices: bool = True) -> list[Right]:
    return [*(right for kind in kinds for right in _for_kind(kind)), *_BESIDE_JOBS, *(_FOR_DEVICES if devices else ())]


@dataclass(frozen=True)
class Access:
    kind: WorkerKind
    workloads: Resource | None
    """In the newest version that the worker serves."""
    job_kinds: Mapping[Resource, Presence]
    """Those that take a CRD."""
    missing: tuple[Right, ...]
    has_devices: bool = False
    """The hub maps DeviceClasses to quota, and the worker serves them."""

    @classmethod
    async def of(
        cls,
        cluster: Cluster,
        forced_kind: WorkerKind | None,
        kinds: JobKinds,
        earlier: "Access | None" = None,
        *,
        maps_devices: bool,
    ) -> Self:
        """Takes every right that was held `earlier` to be held still."""
        custom = [each.resource for each in kinds if each.resource.is_custom]
        if earlier:
            groups = await api_groups(cluster)
            may_queue = bool(earlier.workloads) or any(group["name"] == WORKLOADS.group for group in groups)
            found = await presences_in(groups, cluster, custom)
        else:
            may_queue, found = True, await confirmed_presences(cluster, custom)
        workloads = await served(cluster, WORKLOADS, "v1beta1") if may_queue else None
        kind = forced_kind or (WorkerKind.QUEUED if workloads else WorkerKind.PLAIN)
        present = (each for each in kinds if found.get(each.resource, Presence.SERVED) is Presence.SERVED)
        has_devices = maps_devices and await cluster.serves(RESOURCE_CLAIMS)
        doubted = earlier.missing if earlier else rights_for(present, devices=has_devices)
        asked = [right for right in doubted if workloads or right.on_plain]
        if not earlier:
            rules = await own_rules(cluster)
            asked = [
                right for right in asked if not any(r.allows(right.verb, right.resource, right.name) for r in rules)
            ]
        missing = await _refused(cluster, asked, 1 if earlier else _REVIEWS_AT_ONCE)
        return cls(kind, workloads, found, missing, has_devices)

    def lacks(self, job_kind: Resource) -> str | None:
        """Why the hub cannot follow such jobs there."""
        match self.job_kinds.get(job_kind):
            case Presence.ABSENT:
                return f"it has no CRD {job_kind.plural}.{job_kind.group}"
            case Presence.OTHER_VERSIONS:
                return f"it does not serve {job_kind.kind} as {job_kind.api_version}"
            case Presence.SERVED if not self.sees(job_kind):
                return f"the hub may not list and watch {job_kind.plural} there"
        return None

    def may(self, verb: str, resource: Resource, name: str = "") -> bool:
        return not any((right.verb, right.resource, right.name) == (verb, resource, name) for right in self.missing)

    def sees(self, *resources: Resource) -> bool:
        return all(self.may(verb, resource) for resource in resources for verb in ("list", "watch"))

    def costs(self) -> str:
        """Empty if nothing is missing."""
        grouped: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for right in self.missing:
            if cost := right.on_queued if self.kind is WorkerKind.QUEUED else right.on_plain:
                grouped[cost][f"{right.resource.plural} {right.name}".strip()].append(right.verb)
        return " ".join(f"Without {_listing(lacks)}: {cost}." for cost, lacks in grouped.items())


def _listing(verbs_by_resource: dict[str, list[str]]) -> str:
    return " and ".join(f"{', '.join(verbs)} on {plural}" for plural, verbs in verbs_by_resource.items())


async def _refused(cluster: Cluster, rights: Sequence[Right], at_once: int) -> tuple[Right, ...]:
    answers: list[bool] = []
    for start in range(0, len(rights), at_once):
        batch = rights[start : start + at_once]
        answers += await asyncio.gather(*(_is_allowed(cluster, right) for right in batch))
    return tuple(right for right, allowed in zip(rights, answers, strict=True) if not allowed)


async def may_create(cluster: Cluster, resource: Resource, namespace: str) -> bool:
    """A worker may grant it in some namespaces only."""
    return await _is_allowed(cluster, Right("create", resource, None, None), namespace)


async def _is_allowed(cluster: Cluster, right: Right, namespace: str = "") -> bool:
    """By default in every namespace. A worker that will not say is taken at its best."""
    plural, _, subresource = right.resource.plural.partition("/")
    subject = {"group": right.resource.group, "resource": plural, "subresource": subresource, "name": right.name}
    attributes = {"verb": right.verb, "namespace": namespace} | subject
    try:
        review = await cluster.call("POST", OWN_ACCESS_REVIEWS.path(), {"spec": {"resourceAttributes": attributes}})
    except ClusterError as error:
        if not error.refused:
            raise
        return True
    return bool(review["status"]["allowed"])
