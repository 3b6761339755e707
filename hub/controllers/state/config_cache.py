"""What admins have declared on the manager. Every replica keeps it, since the webhooks read it too."""

import asyncio
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, partial
from typing import Any, Protocol, Self, TypeVar

from hub import clock
from hub.api import keys, resources
from hub.api.crds.kinds import OFFER_KINDS
from hub.api.declared import declared
from hub.api.extensions.annotations import MAINTENANCE
from hub.api.extensions.reservations import ReservationSpec
from hub.api.meta import Meta
from hub.api.model import Json
from hub.api.resources import Key, Resource
from hub.api.selectors import Requirement, Selector, selector_of, selects
from hub.api.v1beta2.checks import AdmissionCheckSpec, ProvisioningRequestConfigSpec
from hub.api.v1beta2.flavors import ResourceFlavorSpec, TopologySpec
from hub.api.v1beta2.multikueue import MultiKueueClusterSpec, MultiKueueConfigSpec
from hub.api.v1beta2.queues import ClusterQueueSpec, CohortSpec, LocalQueueSpec
from hub.config import Config
from hub.errors import InvalidObjectError
from hub.jobs.job import Job
from hub.jobs.paths import descend, find
from hub.jobs.pods.claims import ClaimTemplate, ClaimTemplates
from hub.jobs.pods.constraints import PodSetInfo
from hub.jobs.pods.pod_security import Standard
from hub.jobs.pods.request_rules import RequestRules
from hub.jobs.registry import JobKinds
from hub.kube.client import Cluster
from hub.kube.informer import Informer
from hub.kube.optional import OptionalInformers
from hub.lifecycle.model.records import PriorityClass
from hub.lifecycle.offers.offers import ForeignCluster, Offer, VirtualNode
from hub.lifecycle.provisioning.lookups import by_config
from hub.scheduling.config.demand import Priorities, as_priority
from hub.scheduling.config.policy import Policy, Slot
from hub.scheduling.config.resolution import Declarations, levels_of, resolve
from hub.scheduling.quota.cohorts import Forest
from hub.scheduling.reservations import within_quota


class _Object(Protocol):
    @property
    def meta(self) -> Meta: ...


T = TypeVar("T", bound=_Object)
Listener = Callable[[Resource, Meta], None]

SHAPING_REQUESTS = (resources.NAMESPACES, resources.LIMIT_RANGES, resources.RUNTIME_CLASSES, resources.CLAIM_TEMPLATES)
_ONLY_SPEC_COUNTS = (resources.CLUSTER_QUEUES, resources.LOCAL_QUEUES, resources.COHORTS, resources.RESERVATIONS)
_NO_PART_OF_POLICY = (resources.FOREIGN_CLUSTERS, resources.RESOURCE_OFFERS, resources.VIRTUAL_NODES)
_NAME_LABEL = "kubernetes.io/metadata.name"


@dataclass(frozen=True, slots=True)
class _Plain:
    """An object of which at most one field matters."""

    meta: Meta
    value: Any

    @classmethod
    def reading(cls, path: str = "") -> Callable[[Json], Self]:
        return lambda manifest: cls(Meta.of(manifest), descend(manifest, path) if path else None)


@dataclass(frozen=True, slots=True)
class _Class:
    meta: Meta
    value: int
    is_default: bool
    preempts: bool

    @classmethod
    def of(cls, manifest: Json) -> Self:
        value, preempts = as_priority(manifest.get("value", 0)), manifest.get("preemptionPolicy") != "Never"
        return cls(Meta.of(manifest), value, manifest.get("globalDefault", False), preempts)


@dataclass(frozen=True, slots=True)
class _RuntimeClass:
    meta: Meta
    overhead: Json
    scheduling: PodSetInfo

    @classmethod
    def of(cls, manifest: Json) -> Self:
        return cls(Meta.of(manifest), find(manifest, "overhead.podFixed", {}), PodSetInfo.of_runtime_class(manifest))


@dataclass(frozen=True, slots=True)
class _ClaimTemplate:
    meta: Meta
    template: ClaimTemplate

    @classmethod
    def of(cls, manifest: Json) -> Self:
        return cls(Meta.of(manifest), ClaimTemplate.of(manifest))


class ConfigCache:
    def __init__(self, manager: Cluster, config: Config) -> None:
        self.opened = asyncio.Event()
        self._manager = manager
        self.config = config
        self._managed = _managed_namespaces(config)
        self._request_rules: dict[str, RequestRules] = {}
        self._fleet_quotas: Mapping[str, Mapping[Slot, int]] = {}
        self._first_end: datetime | None = None
        self._informers: list[Informer[Any]] = []
        self._listeners: list[Listener] = []
        self.cluster_queues = self._watch(resources.CLUSTER_QUEUES, partial(declared, ClusterQueueSpec))
        self.local_queues = self._watch(resources.LOCAL_QUEUES, partial(declared, LocalQueueSpec))
        self.flavors = self._watch(resources.RESOURCE_FLAVORS, partial(declared, ResourceFlavorSpec))
        self.checks = self._watch(resources.ADMISSION_CHECKS, partial(declared, AdmissionCheckSpec), by_config)
        self.provisioning_configs = self._watch(
            resources.PROVISIONING_REQUEST_CONFIGS, partial(declared, ProvisioningRequestConfigSpec)
        )
        self.configs = self._watch(resources.MULTIKUEUE_CONFIGS, partial(declared, MultiKueueConfigSpec))
        self.workers = self._watch(resources.MULTIKUEUE_CLUSTERS, partial(declared, MultiKueueClusterSpec))
        self.cohorts = self._watch(resources.COHORTS, partial(declared, CohortSpec))
        self.topologies = self._watch(resources.TOPOLOGIES, partial(declared, TopologySpec))
        self.reservations = self._watch(resources.RESERVATIONS, partial(declared, ReservationSpec))
        self.foreign_clusters = self._watch(resources.FOREIGN_CLUSTERS, ForeignCluster.of, lambda cluster: [cluster.id])
        self.offers = self._watch(resources.RESOURCE_OFFERS, Offer.of, lambda offer: [offer.cluster_id])
        self.virtual_nodes = self._watch(resources.VIRTUAL_NODES, VirtualNode.of, lambda n: [n.cluster_id, n.offer])
        self._namespaces = self._watch(resources.NAMESPACES, _Plain.reading())
        self._limit_ranges = self._watch(resources.LIMIT_RANGES, _Plain.reading("spec"))
        self._runtime_classes = self._watch(resources.RUNTIME_CLASSES, _RuntimeClass.of)
        self._workload_classes = self._watch(resources.WORKLOAD_PRIORITY_CLASSES, _Class.of)
        self._pod_classes = self._watch(resources.PRIORITY_CLASSES, _Class.of)
        self.kinds = JobKinds(config, self.runtime)
        self._runtimes = {resource: self._watch(resource, _Plain.reading("spec")) for resource in self.kinds.runtimes}
        self._claim_templates = self._watch(resources.CLAIM_TEMPLATES, _ClaimTemplate.of, lambda t: [t.meta.namespace])
        offer_kinds = () if config.offers.enable else (kind.resource for kind in OFFER_KINDS)
        unwatched = (*self._runtimes, resources.CLAIM_TEMPLATES, resources.RESERVATIONS, *offer_kinds)
        self._informers = [informer for informer in self._informers if informer.resource not in unwatched]
        # After an upgrade, the CRD of Reservations and the right to read them may come later than the program.
        optional: list[Informer[Any]] = [*self._runtimes.values(), self.reservations]
        optional += [self._claim_templates] if config.resources.device_class_mappings else []
        self._optional = OptionalInformers(manager, optional, self._readability_changed)

    async def open(self) -> None:
        for informer in self._informers:
            await informer.open()
        await self._optional.open()
        self.opened.set()

    async def follow(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._optional.follow())
            for informer in self._informers:
                tasks.create_task(informer.follow_forever())

    @contextmanager
    def listening(self, listener: Listener) -> Iterator[None]:
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)

    @cached_property
    def policy(self) -> Policy:
        topologies = {each.meta.name: levels_of(each.spec) for each in self.topologies if each.spec}
        queues = (self.cluster_queues, self.local_queues, self.flavors, self.cohorts)
        declarations = Declarations(
            *queues,
            self.checks,
            self.configs,
            topologies,
            self._fleet_quotas,
            reservations=self.reservations,
            workers=[worker.meta for worker in self.workers],
            now=clock.now(),
        )
        policy = within_quota(resolve(declarations, self.config))
        windows = [*(each.window for each in policy.reservations), *(each[0] for each in policy.maintenance.values())]
        self._first_end = min((window.end for window in windows), default=None)
        return policy

    @cached_property
    def forest(self) -> Forest:
        return Forest(self.policy)

    @cached_property
    def priorities(self) -> Priorities:
        values = {
            PriorityClass(informer.resource.kind, entry.meta.name): entry.value
            for informer in (self._workload_classes, self._pod_classes)
            for entry in informer
        }
        defaults = [PriorityClass("PriorityClass", c.meta.name) for c in self._pod_classes if c.is_default]
        return Priorities(values, min(defaults, key=values.__getitem__, default=None))

    def follow_fleet(self, quotas: Mapping[str, Mapping[Slot, int]]) -> bool:
        """Sets the nominal quotas of the ClusterQueues that follow the fleet, and says whether that is news."""
        is_news, self._fleet_quotas = quotas != self._fleet_quotas, quotas
        if is_news:
            self._outdate()
        return is_news

    def drop_ended(self, now: datetime) -> bool:
        """Takes Reservations and maintenance windows that are over out of the policy, and says whether any was."""
        if self._first_end is None or now < self._first_end:
            return False
        self._first_end = None
        self._outdate()
        return True

    def namespace_labels(self, name: str) -> Mapping[str, str]:
        namespace = self._namespaces.named(name)
        return namespace.meta.labels if namespace else {_NAME_LABEL: name}

    async def fetch_namespace(self, name: str) -> None:
        """For a namespace that must exist, although the watch may not have reported it yet."""
        if not self._namespaces.named(name) and (found := await self._manager.get(resources.NAMESPACES, Key("", name))):
            self._namespaces.wrote(found)

    def manages(self, namespace: str) -> bool:
        return selects(self._managed, self.namespace_labels(namespace))

    def pod_security(self, namespace: str) -> Standard:
        return Standard.of(self.namespace_labels(namespace), self.config.pod_security.default_level)

    def pod_security_violation(self, job: Job) -> str | None:
        """The manager itself sees to the pods that run on it, and has seen to any Pod that it has stored."""
        standard = self.pod_security(job.meta.namespace)
        if job.managed_by != keys.MULTIKUEUE or not standard.strictness or job.kind.resource is resources.PODS:
            return None
        try:
            return standard.rejection(job.kind.roles(job.as_submitted()))
        except InvalidObjectError as error:
            return str(error)

    def request_rules(self, namespace: str) -> RequestRules:
        if namespace not in self._request_rules:
            ranges = sorted((r for r in self._limit_ranges if r.meta.namespace == namespace), key=lambda r: r.meta.name)
            limits = [item for limit_range in ranges for item in limit_range.value.get("limits") or ()]
            self._request_rules[namespace] = RequestRules(
                limits,
                {each.meta.name: each.overhead for each in self._runtime_classes},
                self.config.resources,
                {each.meta.name: each.scheduling for each in self._runtime_classes},
                {each.meta.name: each.value for each in self._pod_classes if each.preempts},
                ClaimTemplates(
                    {each.meta.name: each.template for each in self._claim_templates.lookup(namespace)},
                    self._optional.unknown.get(resources.CLAIM_TEMPLATES),
                ),
            )
        return self._request_rules[namespace]

    def runtime(self, resource: Resource, key: Key) -> Json | None:
        found = self._runtimes[resource].get(key)
        return {"spec": deepcopy(found.value)} if found else None

    def _readability_changed(self, resource: Resource) -> None:
        """Jobs that wait for a template have another reason now."""
        if resource is resources.CLAIM_TEMPLATES:
            self._request_rules.clear()
            for namespace in self._namespaces:
                self._announce(resource, namespace.meta)

    def _announce(self, resource: Resource, subject: Meta) -> None:
        for listener in self._listeners:
            listener(resource, subject)

    def _outdate(self) -> None:
        for derived in ("policy", "forest", "priorities"):
            vars(self).pop(derived, None)

    def _watch(
        self,
        resource: Resource,
        parse: Callable[[Json], T],
        index: Callable[[T], Iterable[Hashable]] = lambda value: (),
    ) -> Informer[T]:
        def changed(old: T | None, new: T | None) -> None:
            subject = new or old
            assert subject
            if resource is resources.CLAIM_TEMPLATES:
                self._request_rules.pop(subject.meta.namespace, None)
            elif resource in (*SHAPING_REQUESTS, resources.PRIORITY_CLASSES):
                self._request_rules.clear()
            if not (
                resource in (*SHAPING_REQUESTS, *_NO_PART_OF_POLICY)
                or (resource in _ONLY_SPEC_COUNTS and old and new and _same_spec(old.meta, new.meta))
                or (resource is resources.MULTIKUEUE_CLUSTERS and _maintenance(old) == _maintenance(new))
            ):
                self._outdate()
            self._announce(resource, subject.meta)

        informer = Informer(self._manager, resource, parse, changed, index=index)
        self._informers.append(informer)
        return informer


def _same_spec(old: Meta, new: Meta) -> bool:
    """The hub writes a busy queue's status every second, which is no reason to resolve all queues again."""
    before, after = (
        (m.uid, m.generation, m.deleting, *map(m.annotations.get, keys.QUEUE_SETTINGS)) for m in (old, new)
    )
    return before == after


def _maintenance(worker: _Object | None) -> str | None:
    return worker.meta.annotations.get(MAINTENANCE.key) if worker else None


def _managed_namespaces(config: Config) -> Selector:
    if chosen := config.managed_jobs_namespace_selector:
        return selector_of(chosen.model_dump(by_alias=True))
    return (Requirement(_NAME_LABEL, "NotIn", ("kube-system", config.namespace)),)
