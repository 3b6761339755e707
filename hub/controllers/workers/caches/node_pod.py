"""Anyone's unfinished pod, as far as it bears on a node's room."""

from dataclasses import dataclass
from typing import NamedTuple, Self

from hub.api import keys
from hub.api.meta import key_of
from hub.api.model import Json
from hub.api.quantity import UNIT
from hub.api.resources import Key
from hub.jobs.pods.claims import templates_named_in
from hub.jobs.pods.requests import rounded, taken_on_node
from hub.lifecycle.objects.topology_pod import TopologyPod
from hub.scheduling.nodes.devices import without_devices


class Claimant(NamedTuple):
    """A pod that has ResourceClaims."""

    uid: str
    key: Key
    templates: int

    @classmethod
    def of(cls, manifest: Json) -> Self | None:
        spec, status = manifest["spec"], manifest.get("status") or {}
        if not (spec.get("resourceClaims") or status.get("extendedResourceClaimStatus")):
            return None
        return cls(manifest["metadata"]["uid"], key_of(manifest), len(list(templates_named_in(spec))))


@dataclass(frozen=True, slots=True)
class Pod:
    node: str | None
    requests: tuple[tuple[str, int], ...]
    """Without its devices, which its claims hold."""
    attempt: str | None
    namespace: str = ""
    """Kept only for the pods of an attempt."""
    priority: int = 0
    """Below 0 only for a placeholder: someone else's pod that gives way to the hub's."""
    claimant: Claimant | None = None
    in_topology: TopologyPod | None = None
    controller_uid: str | None = None
    """Kept only on the manager, where a job that is not placed in a topology puts no mark on its pods."""

    @property
    def owners(self) -> list[str | Key]:
        """On a worker a pod is known by its attempt, and on the manager by the Workload that it names or its job."""
        workload = self.in_topology.workload if self.in_topology else None
        return [owner for owner in (self.attempt, workload, self.controller_uid) if owner]

    @classmethod
    def of(cls, manifest: Json) -> Self:
        attempt, node = manifest["metadata"].get("labels", {}).get(keys.ATTEMPT), manifest["spec"].get("nodeName")
        requests = (*without_devices(rounded(taken_on_node(manifest))), ("pods", UNIT))
        claimant, in_topology = Claimant.of(manifest), TopologyPod.of(manifest)
        if not attempt:
            # The scheduler keeps room for a pod on the node where it has preempted others for it.
            node = node or (manifest.get("status") or {}).get("nominatedNodeName")
            priority = 0 if in_topology else min(0, manifest["spec"].get("priority") or 0)
            return cls(node, requests, None, "", priority, claimant, in_topology)
        return cls(node, requests, attempt, manifest["metadata"]["namespace"], 0, claimant, in_topology)
