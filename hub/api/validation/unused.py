"""Fields that the hub accepts but does not act on. Each one that is set earns a warning."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from hub.api import keys
from hub.api.extensions.annotations import QUEUEING
from hub.api.model import Json


class Unused(NamedTuple):
    path: str
    why: str
    harmless: tuple[object, ...] = ()


_ONLY_COPIED = "it is copied to the VirtualNode, and placement does not look at it"
_NO_PEERING = "the hub reaches a worker through its MultiKueueCluster"

_UNUSED = {
    "Workload": (Unused("spec.preemptionGates", "the hub preempts whether or not a gate is open"),),
    "ClusterQueue": (
        Unused("spec.concurrentAdmissionPolicy", "the hub admits a workload on one set of flavors at a time"),
    ),
    "AdmissionCheck": (Unused("spec.retryDelayMinutes", "it is not stored", (15,)),),
    "ResourceOffer": (
        *(
            Unused(f"spec.{field}", _ONLY_COPIED)
            for field in ("images", "storageClasses", "ingressClasses", "loadBalancerClasses")
        ),
        *(Unused(f"spec.resourceQuota.{field}", _ONLY_COPIED) for field in ("scopes", "scopeSelector")),
    ),
    "VirtualNode": (Unused("spec", "the hub makes VirtualNodes from offers, and undoes changes to them"),),
    "ForeignCluster": (
        *(Unused(f"spec.{field}", _NO_PEERING) for field in ("foreignAuthUrl", "foreignProxyUrl", "ttl")),
        *(Unused(f"spec.{way}PeeringEnabled", _NO_PEERING, ("Auto",)) for way in ("outgoing", "incoming")),
        Unused("spec.peeringType", _NO_PEERING, ("OutOfBand",)),
    ),
}
_UNDER_BACKFILL = (
    ("spec.queueingStrategy", "StrictFIFO", f"the annotation {QUEUEING.key} replaces it"),
    (
        "spec.preemption.withinClusterQueue",
        "LowerOrNewerEqualPriority",
        "under Backfill newer workloads may pass older ones, so only lower priorities are preempted",
    ),
)


def warning(path: str, why: str) -> str:
    return f"{path} is accepted but has no effect: {why}"


def events_without_a_receiver(manifest: Json) -> Iterator[str]:
    given = manifest["metadata"].get("annotations") or {}
    if keys.NOTIFY_ON in given and keys.NOTIFY not in given:
        yield warning(keys.NOTIFY_ON, f"it needs {keys.NOTIFY} beside it, which names the receivers")


def warnings(manifest: Json) -> Iterator[str]:
    if manifest["kind"] in ("ClusterQueue", "LocalQueue"):
        yield from events_without_a_receiver(manifest)
    for unused in _UNUSED.get(manifest["kind"], ()):
        if any(value not in (None, [], {}, *unused.harmless) for value in _at(manifest, unused.path.split("."))):
            yield warning(unused.path, unused.why)
    if manifest["kind"] == "ClusterQueue" and QUEUEING.key in (manifest["metadata"].get("annotations") or {}):
        for path, value, why in _UNDER_BACKFILL:
            if value in _at(manifest, path.split(".")):
                yield warning(f"{path}: {value}", why)


def _at(value: Any, path: Sequence[str]) -> Iterator[object]:
    if not path:
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _at(item, path)
    elif isinstance(value, dict):
        yield from _at(value.get(path[0]), path[1:])
