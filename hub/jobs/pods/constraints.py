"""Which nodes a pod accepts, by labels and taints. The same rules choose flavors and find room."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Self

from hub.api.model import Json
from hub.api.selectors import Requirement, Selector, equal_to, selector_of, selects

HOSTNAME = "kubernetes.io/hostname"
NODE_NAME = "metadata.name"
"""The one field that node affinity can match. It is treated as a label of that name."""


@dataclass(frozen=True, slots=True)
class Taint:
    key: str
    value: str
    effect: str


def hard_taints(taints: Iterable[Json] | None) -> tuple[Taint, ...]:
    return tuple(
        Taint(taint["key"], taint.get("value", ""), taint["effect"])
        for taint in taints or ()
        if taint["effect"] != "PreferNoSchedule"
    )


@dataclass(frozen=True, slots=True)
class Toleration:
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""
    seconds: int | None = None

    @classmethod
    def of(cls, toleration: Json) -> Self:
        text = (toleration.get(field) or "" for field in ("key", "operator", "value", "effect"))
        key, operator, value, effect = text
        return cls(key, operator, value, effect, toleration.get("tolerationSeconds"))

    def to_json(self) -> Json:
        text = {"key": self.key, "operator": self.operator, "value": self.value, "effect": self.effect}
        seconds = {} if self.seconds is None else {"tolerationSeconds": self.seconds}
        return {**{field: value for field, value in text.items() if value}, **seconds}

    def tolerates(self, taint: Taint) -> bool:
        return (
            self.key in ("", taint.key)
            and self.effect in ("", taint.effect)
            and (self.operator == "Exists" or self.value == taint.value)
        )


@dataclass(frozen=True, slots=True)
class PodSetInfo:
    """What flavors and admission checks add to a pod set's pods, so that they run on what they were given."""

    node_labels: tuple[tuple[str, str], ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    labels: tuple[tuple[str, str], ...] = ()
    annotations: tuple[tuple[str, str], ...] = ()
    scheduling_gates: tuple[str, ...] = ()
    avoided_hosts: tuple[str, ...] = ()
    """The pods go there only if they fit nowhere else."""

    @classmethod
    def of_runtime_class(cls, manifest: Json) -> Self:
        """What the API server adds to each pod that names it."""
        scheduling = manifest.get("scheduling") or {}
        labels = sorted((scheduling.get("nodeSelector") or {}).items())
        return cls(tuple(labels), tuple(map(Toleration.of, scheduling.get("tolerations") or ())))

    def __add__(self, other: "PodSetInfo") -> "PodSetInfo":
        if other == _NOTHING_ADDED:
            return self
        return PodSetInfo(
            tuple(dict.fromkeys(self.node_labels + other.node_labels)),
            tuple(dict.fromkeys(self.tolerations + other.tolerations)),
            tuple(dict.fromkeys(self.labels + other.labels)),
            tuple(dict.fromkeys(self.annotations + other.annotations)),
            self.scheduling_gates + other.scheduling_gates,
            self.avoided_hosts + other.avoided_hosts,
        )


_NOTHING_ADDED = PodSetInfo()


@dataclass(frozen=True, slots=True)
class Constraints:
    required: Selector = ()
    any_of: tuple[Selector, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    avoided_hosts: tuple[str, ...] = ()
    """It accepts them, but goes there last."""

    @classmethod
    def of(cls, pod_spec: Json) -> Self:
        node_affinity = (pod_spec.get("affinity") or {}).get("nodeAffinity") or {}
        hard = node_affinity.get("requiredDuringSchedulingIgnoredDuringExecution") or {}
        pinned = {NODE_NAME: pod_spec["nodeName"]} if pod_spec.get("nodeName") else {}
        return cls(
            required=equal_to((pod_spec.get("nodeSelector") or {}) | pinned),
            any_of=tuple(
                tuple(map(Requirement.of, (term.get("matchExpressions") or []) + (term.get("matchFields") or [])))
                for term in hard.get("nodeSelectorTerms") or ()
            ),
            tolerations=tuple(map(Toleration.of, pod_spec.get("tolerations") or ())),
        )

    def steered(self, pod_set_info: PodSetInfo) -> "Constraints":
        labels = tuple(Requirement(key, "In", (value,)) for key, value in pod_set_info.node_labels)
        tolerations = self.tolerations + pod_set_info.tolerations
        return Constraints(
            self.required + labels, self.any_of, tolerations, self.avoided_hosts + pod_set_info.avoided_hosts
        )

    def about(self, keys: Collection[str]) -> "Constraints":
        """Only the tests on `keys`: a flavor says nothing of its nodes' other labels."""
        return Constraints(
            tuple(r for r in self.required if r.key in keys),
            tuple(tuple(r for r in term if r.key in keys) for term in self.any_of),
            self.tolerations,
        )

    def accepts(self, labels: Mapping[str, str]) -> bool:
        return selects(self.required, labels) and (
            not self.any_of or any(selects(term, labels) for term in self.any_of)
        )

    def untolerated(self, taints: Iterable[Taint]) -> Taint | None:
        return next((t for t in taints if not any(mine.tolerates(t) for mine in self.tolerations)), None)


def for_devices(requests: tuple[tuple[str, int], ...], tolerations: tuple[Toleration, ...]) -> PodSetInfo:
    """A request for an extended resource tolerates the taint of that name.

    Some clusters add the toleration to pods by themselves. The hub adds it for those that do not.
    """
    names = (name for name, _ in requests if "/" in name and "kubernetes.io/" not in name)
    lacking = (
        name
        for name in names
        if not any(own.operator == "Exists" and own.tolerates(Taint(name, "", "NoSchedule")) for own in tolerations)
    )
    return PodSetInfo(tolerations=tuple(Toleration(name, "Exists", effect="NoSchedule") for name in lacking))


def repels_itself(template: Json) -> bool:
    """Whether required anti-affinity puts its pods on different nodes.

    A test on a label that its controller adds, such as the job's name, is taken to pass.
    """
    labels = (template.get("metadata") or {}).get("labels") or {}
    rules = ((template.get("spec") or {}).get("affinity") or {}).get("podAntiAffinity") or {}
    return any(
        selects(tuple(r for r in selector_of(term["labelSelector"]) if r.key in labels or not _is_generated(r)), labels)
        for term in rules.get("requiredDuringSchedulingIgnoredDuringExecution") or ()
        if term.get("topologyKey") == HOSTNAME and term.get("labelSelector") is not None
    )


def has_host_port(pod_spec: Json) -> bool:
    containers = (*(pod_spec.get("initContainers") or ()), *(pod_spec.get("containers") or ()))
    ports = [port for container in containers for port in container.get("ports") or ()]
    return any(port.get("hostPort") or pod_spec.get("hostNetwork") for port in ports)


def needs_scheduler(pod_spec: Json) -> bool:
    """Whether something that the hub does not count could keep the pod off a node that has room."""
    affinity = pod_spec.get("affinity") or {}
    required = "requiredDuringSchedulingIgnoredDuringExecution"
    spreads = pod_spec.get("topologySpreadConstraints") or ()
    return (
        has_host_port(pod_spec)
        or any((affinity.get(kind) or {}).get(required) for kind in ("podAffinity", "podAntiAffinity"))
        or any(each.get("whenUnsatisfiable") == "DoNotSchedule" for each in spreads)
        or any(volume.get("persistentVolumeClaim") for volume in pod_spec.get("volumes") or ())
        or (pod_spec.get("schedulerName") or "default-scheduler") != "default-scheduler"
    )


def _is_generated(requirement: Requirement) -> bool:
    return requirement.key.endswith(("job-name", "jobset-name", "controller-uid", "ray.io/cluster"))
