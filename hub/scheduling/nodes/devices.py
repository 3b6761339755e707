"""A worker's devices and the claims that hold them, as resources of its nodes.

A device counts for every mapped DeviceClass that selects it, whichever class it was claimed by. Slices, classes, claims
and pods come from four watches, so the result does not depend on the order in which they arrive.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import orjson

from hub.api.meta import Meta
from hub.api.model import Json
from hub.api.quantity import UNIT, Amounts
from hub.api.resources import Key
from hub.jobs.pods.claims import class_of, expressions_of, resource_of
from hub.scheduling.nodes.device_selectors import passes
from hub.scheduling.nodes.inventory import Inventory

_FOR_EXTENDED_RESOURCES = "resource.kubernetes.io/extended-resource-claim"
_SELECTABLE = ("attributes", "capacity", "allowMultipleAllocations")


def mapped_to(quota_resource: str) -> str:
    """The entry of a node's `allocatable` that has each device once, however many of that mapping's classes select it.

    It is apart from the resource's own entry, since a device plugin's devices are no room for a claim, nor the reverse.
    """
    return f"mapped:{quota_resource}"


class Pool(NamedTuple):
    driver: str
    name: str


DeviceId = tuple[Pool, str]


@dataclass(frozen=True, slots=True)
class Device:
    name: str
    driver: str
    node: str | None
    """None if several nodes can reach it."""
    properties: bytes

    def passes(self, selectors: Iterable[str]) -> bool:
        return passes(selectors, self.driver, orjson.loads(self.properties))


@dataclass(frozen=True, slots=True)
class Slice:
    name: str
    pool: Pool
    generation: int
    devices: tuple[Device, ...]
    """Without those that are tainted."""

    @classmethod
    def of(cls, manifest: Json) -> Self:
        spec = manifest["spec"]
        devices = tuple(
            Device(
                each["name"],
                spec["driver"],
                spec.get("nodeName") or each.get("nodeName"),
                orjson.dumps({field: each[field] for field in _SELECTABLE if field in each}),
            )
            for each in spec.get("devices") or ()
            if not any(taint["effect"] in ("NoSchedule", "NoExecute") for taint in each.get("taints") or ())
        )
        pool = Pool(spec["driver"], spec["pool"]["name"])
        return cls(manifest["metadata"]["name"], pool, int(spec["pool"].get("generation", 0)), devices)


class DeviceClass(NamedTuple):
    name: str
    selectors: tuple[str, ...]

    @classmethod
    def of(cls, manifest: Json) -> Self:
        return cls(manifest["metadata"]["name"], expressions_of(manifest["spec"]))


@dataclass(frozen=True, slots=True)
class Claim:
    key: Key
    devices: tuple[DeviceId, ...] = ()
    """Those that are allocated to it, and so to nobody else."""
    pods: tuple[str, ...] = ()
    """The UIDs of its consumers, if all of them are pods."""
    owner: Key | None = None
    """The pod for which it was made from a template."""
    classes: tuple[str, ...] = ()
    """For each device, the class that it was asked for by."""

    @classmethod
    def of(cls, manifest: Json) -> Self:
        meta, status = Meta.of(manifest), manifest.get("status") or {}
        results = ((status.get("allocation") or {}).get("devices") or {}).get("results") or ()
        results = [result for result in results if not result.get("adminAccess")]
        consumers, classes = status.get("reservedFor") or (), dict(_classes_by_request(manifest["spec"]))
        are_pods = all(each["resource"] == "pods" and not each.get("apiGroup") for each in consumers)
        pods = tuple(each["uid"] for each in consumers if are_pods)
        # What the scheduler claims for a container's extended resource is already among the pod's requests.
        maker = None if _FOR_EXTENDED_RESOURCES in meta.annotations else meta.controller
        return cls(
            meta.key,
            tuple((Pool(result["driver"], result["pool"]), result["device"]) for result in results),
            pods,
            Key(meta.namespace, maker.name) if maker and maker.uid in pods else None,
            tuple(classes[result["request"]] for result in results if result["request"] in classes),
        )


def _classes_by_request(spec: Json) -> Iterator[tuple[str, str]]:
    for request in (spec.get("devices") or {}).get("requests") or ():
        if exactly := request.get("exactly"):
            yield request["name"], exactly["deviceClassName"]
        for option in request.get("firstAvailable") or ():
            yield f"{request['name']}/{option['name']}", option["deviceClassName"]


class _Counted(NamedTuple):
    device: Device
    amounts: tuple[tuple[str, int], ...]
    """One for each class that selects it, and for each of their mappings."""


class DeviceLedger:
    """It keeps the use of devices current in the inventory. A node's `allocatable` is for its caller to replace."""

    def __init__(self, inventory: Inventory, quotas: Mapping[str, str]) -> None:
        """`quotas` has the resource that each DeviceClass is charged as."""
        self.classes: dict[str, DeviceClass] = {}
        self.changes = 0
        """Grows whenever its devices or their classes may have changed."""
        self._inventory = inventory
        self._quotas = quotas
        self._slices: dict[Pool, dict[str, tuple[Slice, list[_Counted]]]] = defaultdict(dict)
        self._pools: dict[Pool, dict[str, _Counted]] = {}
        self._allocatable: dict[str, Counter[str]] = {}
        self._claims: dict[str, dict[Key, Claim]] = defaultdict(dict)
        """By the UID of each pod that they are reserved for."""
        self._on_nodes: set[str] = set()
        self._holders = Counter[DeviceId]()

    def allocatable(self, node: str) -> Amounts:
        return self._allocatable.get(node, {})

    def of_class(self, name: str) -> list[Device]:
        one = (resource_of(name), UNIT)
        return [each.device for pool in self._pools.values() for each in pool.values() if one in each.amounts]

    def claims_of(self, pod_uid: str, pod: Key) -> list[Claim]:
        """The allocated claims that were made for it from templates."""
        return [claim for claim in self._claims.get(pod_uid, {}).values() if claim.owner == pod]

    def claimed_by(self, pod_uid: str, pod: Key) -> tuple[tuple[str, int], ...]:
        """In the terms of a pod set's requests."""
        counts = Counter(name for claim in self.claims_of(pod_uid, pod) for name in claim.classes)
        return tuple((resource_of(name), count * UNIT) for name, count in sorted(counts.items()))

    def freed_with(self, pod_uid: str) -> Counter[str]:
        """What its node would get back."""
        freed = Counter[str]()
        for claim in self._claims.get(pod_uid, {}).values():
            for device in claim.devices if claim.pods == (pod_uid,) else ():
                if (counted := self._counted(device)) and counted.device.node and self._holders[device] == 1:
                    freed.update(dict(counted.amounts))
        return freed

    def replace_class(self, old: DeviceClass | None, new: DeviceClass | None) -> set[str]:
        """Returns the nodes whose devices may have changed."""
        subject = new or old
        if subject is None or subject.name not in self._quotas or old == new:
            return set()
        self.classes.pop(subject.name, None)
        self.classes |= {new.name: new} if new else {}
        for slices in self._slices.values():
            slices.update({name: (each, self._classified(each)) for name, (each, _) in slices.items()})
        return {node for pool in list(self._slices) for node in self._recount(pool)}

    def replace_slice(self, old: Slice | None, new: Slice | None) -> set[str]:
        """Returns the nodes whose devices may have changed."""
        if old:
            del self._slices[old.pool][old.name]
        if new:
            self._slices[new.pool][new.name] = (new, self._classified(new))
        return {node for pool in {each.pool for each in (old, new) if each} for node in self._recount(pool)}

    def replace_claim(self, old: Claim | None, new: Claim | None) -> None:
        if old:
            self._hold([old], -1)
            for uid in set(old.pods):
                del self._claims[uid][old.key]
                if not self._claims[uid]:
                    del self._claims[uid]
        if new:
            self._hold([new], 1)
            for uid in new.pods:
                self._claims[uid][new.key] = new

    def set_on_node(self, pod_uid: str, *, is_on_node: bool) -> None:
        claims = self._claims.get(pod_uid, {}).values()
        self._hold(claims, -1)
        (self._on_nodes.add if is_on_node else self._on_nodes.discard)(pod_uid)
        self._hold(claims, 1)

    def _hold(self, claims: Iterable[Claim], sign: int) -> None:
        """A claim of pods takes room while one of them does, although Kubernetes frees it a moment later.

        Otherwise a victim's quota would be free before its devices, and the preemptor would look for more victims.
        """
        for claim in claims:
            for device in () if claim.pods and self._on_nodes.isdisjoint(claim.pods) else claim.devices:
                was_held = device in self._holders
                self._holders[device] += sign
                if not self._holders[device]:
                    del self._holders[device]
                if was_held != (device in self._holders) and (counted := self._counted(device)):
                    self._use(counted, sign)

    def _use(self, counted: _Counted, sign: int) -> None:
        if node := counted.device.node:
            self._inventory.use(node, counted.amounts, sign)

    def _counted(self, device: DeviceId) -> _Counted | None:
        return self._pools.get(device[0], {}).get(device[1])

    def _classified(self, resource_slice: Slice) -> list[_Counted]:
        found = []
        for device in resource_slice.devices:
            names = [name for name, each in self.classes.items() if device.passes(each.selectors)]
            resources = {*map(resource_of, names), *(mapped_to(self._quotas[name]) for name in names)}
            found += [_Counted(device, tuple((resource, UNIT) for resource in sorted(resources)))] if names else []
        return found

    def _recount(self, pool: Pool) -> set[str]:
        """Slices of an older generation are what the driver has not removed yet."""
        slices = [entry for _, entry in sorted(self._slices[pool].items())]
        newest = max((each.generation for each, _ in slices), default=0)
        old = self._pools.get(pool, {})
        new = {one.device.name: one for each, counted in slices if each.generation == newest for one in counted}
        self._pools[pool] = new
        if not slices:
            del self._slices[pool], self._pools[pool]
        self.changes += 1
        for devices, sign in ((old, -1), (new, 1)):
            for name, counted in devices.items():
                self._supply(counted, sign)
                if (pool, name) in self._holders:
                    self._use(counted, sign)
        return {node for each in (*old.values(), *new.values()) if (node := each.device.node)}

    def _supply(self, counted: _Counted, sign: int) -> None:
        if node := counted.device.node:
            amounts = self._allocatable.pop(node, Counter())
            amounts.update({resource: sign * amount for resource, amount in counted.amounts})
            self._allocatable |= {node: +amounts} if +amounts else {}


def without_devices(requests: Iterable[tuple[str, int]]) -> tuple[tuple[str, int], ...]:
    return tuple((resource, amount) for resource, amount in requests if class_of(resource) is None)
