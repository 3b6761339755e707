"""What admins have declared on the manager. Every replica keeps it, since the webhooks read it too."""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Protocol, Self, TypeVar

from hub.api import resources
from hub.api.declared import declared
from hub.api.meta import Meta
from hub.api.model import Json
from hub.api.resources import Resource
from hub.api.v1beta2.checks import AdmissionCheckSpec
from hub.api.v1beta2.flavors import ResourceFlavorSpec
from hub.api.v1beta2.multikueue import MultiKueueClusterSpec, MultiKueueConfigSpec
from hub.api.v1beta2.queues import ClusterQueueSpec, LocalQueueSpec
from hub.kube.client import Cluster
from hub.kube.informer import Informer
from hub.lifecycle.records import PriorityClass
from hub.scheduling.demand import Priorities
from hub.scheduling.policy import Policy, resolve


class _Object(Protocol):
    @property
    def meta(self) -> Meta: ...


T = TypeVar("T", bound=_Object)
Listener = Callable[[Resource, Meta], None]


@dataclass(frozen=True, slots=True)
class _Namespace:
    meta: Meta


@dataclass(frozen=True, slots=True)
class _Class:
    meta: Meta
    value: int
    is_default: bool

    @classmethod
    def of(cls, manifest: Json) -> Self:
        return cls(Meta.of(manifest), manifest.get("value", 0), manifest.get("globalDefault", False))


class Catalog:
    def __init__(self, manager: Cluster) -> None:
        self._manager = manager
        self._informers: list[Informer[Any]] = []
        self._listeners: list[Listener] = []
        self.cluster_queues = self._watch(resources.CLUSTER_QUEUES, partial(declared, ClusterQueueSpec))
        self.local_queues = self._watch(resources.LOCAL_QUEUES, partial(declared, LocalQueueSpec))
        self.flavors = self._watch(resources.RESOURCE_FLAVORS, partial(declared, ResourceFlavorSpec))
        self.checks = self._watch(resources.ADMISSION_CHECKS, partial(declared, AdmissionCheckSpec))
        self.configs = self._watch(resources.MULTIKUEUE_CONFIGS, partial(declared, MultiKueueConfigSpec))
        self.workers = self._watch(resources.MULTIKUEUE_CLUSTERS, partial(declared, MultiKueueClusterSpec))
        self._namespaces = self._watch(resources.NAMESPACES, lambda manifest: _Namespace(Meta.of(manifest)))
        self._workload_classes = self._watch(resources.WORKLOAD_PRIORITY_CLASSES, _Class.of)
        self._pod_classes = self._watch(resources.PRIORITY_CLASSES, _Class.of)

    async def open(self) -> None:
        for informer in self._informers:
            await informer.open()

    async def follow(self) -> None:
        async with asyncio.TaskGroup() as tasks:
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
        return resolve(self.cluster_queues, self.local_queues, self.flavors, self.checks, self.configs)

    @cached_property
    def priorities(self) -> Priorities:
        values = {
            PriorityClass(informer.resource.kind, entry.meta.name): entry.value
            for informer in (self._workload_classes, self._pod_classes)
            for entry in informer
        }
        defaults = [PriorityClass("PriorityClass", c.meta.name) for c in self._pod_classes if c.is_default]
        return Priorities(values, min(defaults, key=values.__getitem__, default=None))

    def namespace_labels(self, name: str) -> Mapping[str, str]:
        namespace = self._namespaces.named(name)
        return namespace.meta.labels if namespace else {}

    def _watch(self, resource: Resource, parse: Callable[[Json], T]) -> Informer[T]:
        def changed(old: T | None, new: T | None) -> None:
            for derived in ("policy", "priorities"):
                vars(self).pop(derived, None)
            subject = new or old
            assert subject
            for listener in self._listeners:
                listener(resource, subject.meta)

        informer = Informer(self._manager, resource, parse, changed)
        self._informers.append(informer)
        return informer
