"""A pod whose pod set has a topology assignment. It is made with a scheduling gate, which the hub removes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

from hub.api.meta import Meta
from hub.api.model import Json
from hub.api.resources import Key
from hub.jobs.pods.constraints import Toleration
from hub.jobs.pods.gates import gates_without
from hub.jobs.pods.topology import GATE, POD_SET_LABEL, WORKLOAD_ANNOTATION

_JOB_SET_INDEX, _JOB_SET_REPLICAS = "jobset.sigs.k8s.io/job-index", "jobset.sigs.k8s.io/replicatedjob-replicas"


class RankLabels(NamedTuple):
    """Where a pod set's pods say which of them they are."""

    pod_index: str | None = None
    subgroup: str | None = None
    subgroups: int | None = None

    @classmethod
    def of(cls, request: Json) -> Self:
        return cls(request.get("podIndexLabel"), request.get("subGroupIndexLabel"), request.get("subGroupCount"))


@dataclass(frozen=True, slots=True)
class TopologyPod:
    meta: Meta
    workload: Key
    pod_set: str
    gates: tuple[str, ...]
    node_selector: Mapping[str, str]
    node: str | None
    tolerations: tuple[Toleration, ...] = ()
    """Kept only until it has a node."""

    @classmethod
    def of(cls, manifest: Json) -> Self | None:
        metadata, spec = manifest["metadata"], manifest["spec"]
        pod_set = (metadata.get("labels") or {}).get(POD_SET_LABEL)
        if not (workload := pod_set and (metadata.get("annotations") or {}).get(WORKLOAD_ANNOTATION)):
            return None
        return cls(
            Meta.of(manifest | {"metadata": metadata | {"annotations": {}}}),
            Key(metadata["namespace"], workload),
            str(pod_set),
            tuple(gate["name"] for gate in spec.get("schedulingGates") or ()),
            spec.get("nodeSelector") or {},
            spec.get("nodeName"),
            () if spec.get("nodeName") else tuple(map(Toleration.of, spec.get("tolerations") or ())),
        )

    @property
    def is_gated(self) -> bool:
        return GATE in self.gates and not self.meta.deleting

    def ranks(self, labels: RankLabels, pods: int) -> range:
        """The places among the `pods` of its set that it could have. All of them, if its labels do not tell."""
        subgroup = self._number(labels.subgroup or _JOB_SET_INDEX)
        subgroups = labels.subgroups or self._number(_JOB_SET_REPLICAS)
        ranks = range(pods)
        if subgroup is not None and subgroups and (size := pods // subgroups):
            ranks = ranks[subgroup * size : (subgroup + 1) * size] or ranks
        index = self._number(labels.pod_index)
        return ranks if index is None else ranks[index : index + 1] or ranks

    def ungating(self, node_selector: Mapping[str, str]) -> Json:
        """A merge patch."""
        others = gates_without(self.gates, GATE)
        return {"spec": {"schedulingGates": others, "nodeSelector": {**node_selector, **self.node_selector}}}

    def _number(self, label: str | None) -> int | None:
        text = self.meta.labels.get(label or "", "")
        return int(text) if text.isdecimal() else None
