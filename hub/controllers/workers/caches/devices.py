"""The watches on a worker's DeviceClasses, ResourceSlices and ResourceClaims."""

from collections import Counter
from collections.abc import Callable, Iterable

from cachetools import LRUCache

from hub import clock
from hub.api.resources import DEVICE_CLASSES, RESOURCE_CLAIMS, RESOURCE_SLICES, Key
from hub.jobs.pods.claims import Alternative, ClaimTemplate, DeviceRequest
from hub.kube.client import Cluster
from hub.kube.informer import Informer
from hub.pacing import Pace
from hub.scheduling.nodes.devices import Claim, Device, DeviceClass, DeviceLedger, Slice

_REMEMBERED = 256
_LONGEST_SEARCH_SECONDS = 2


class WorkerDevices:
    def __init__(
        self,
        cluster: Cluster,
        ledger: DeviceLedger,
        on_nodes_changed: Callable[[Iterable[str]], None],
        on_claim_changed: Callable[[Key | None], None],
    ) -> None:
        """`on_claim_changed` hears of the pod that the claim was made for, if any."""
        self._ledger = ledger
        self._on_claim_changed = on_claim_changed
        self._shortfalls = LRUCache[tuple[int, int], str | None](_REMEMBERED)
        self.classes = Informer(
            cluster, DEVICE_CLASSES, DeviceClass.of, lambda old, new: on_nodes_changed(ledger.replace_class(old, new))
        )
        self.slices = Informer(
            cluster, RESOURCE_SLICES, Slice.of, lambda old, new: on_nodes_changed(ledger.replace_slice(old, new))
        )
        self.claims = Informer(cluster, RESOURCE_CLAIMS, Claim.of, self._claim_changed)

    async def shortfall(self, template: ClaimTemplate, *, may_add_nodes: bool) -> str | None:
        """Why no node could serve the template, even with all its devices free."""
        for request in template.requests:
            if request.device_class not in self._ledger.classes:
                return f"DeviceClass {request.device_class} does not exist there"
            if not may_add_nodes and (found := await self._remembered_shortfall(request)):
                return found
        return None

    async def _remembered_shortfall(self, request: DeviceRequest) -> str | None:
        key = (self._ledger.changes, hash(request))  # Not the request itself, which a tenant can make large.
        if key not in self._shortfalls:
            self._shortfalls[key] = await _shortfall(request, self._ledger.of_class(request.device_class))
        return self._shortfalls[key]

    def _claim_changed(self, old: Claim | None, new: Claim | None) -> None:
        if old != new:
            self._ledger.replace_claim(old, new)
            for claim in (old, new):
                if claim and claim.devices:
                    self._on_claim_changed(claim.owner)


async def _shortfall(request: DeviceRequest, devices: list[Device]) -> str | None:
    local, subject = [device for device in devices if device.node], f"DeviceClass {request.device_class}"
    if devices and not local:
        return f"its devices of {subject} belong to no single node, and the hub counts only those that do"
    deadline = clock.monotonic() + _LONGEST_SEARCH_SECONDS
    for alternative in request.alternatives:
        if await _may_fit_a_node(alternative, local, deadline):
            return None
    narrowed = " that pass its selectors" if any(each.selectors for each in request.alternatives) else ""
    return f"for request {request.name}, no node has enough devices of {subject}{narrowed}"


async def _may_fit_a_node(alternative: Alternative, devices: Iterable[Device], deadline: float) -> bool:
    found, pace = Counter[str | None](), Pace()
    for device in devices:
        for selector in alternative.selectors:
            await pace.keep()
            if not device.passes([selector]):
                break
        else:
            found[device.node] += 1
        if found[device.node] >= alternative.devices or clock.monotonic() > deadline:
            return True
    return False
