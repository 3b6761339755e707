"""Which nodes suit a pod.

The simple way is to try every term of its affinity on every node. Here each term is worked out once, with sets,
so that a job with hundreds of terms does not hold up a fleet of thousands of nodes.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Protocol

from hub.api.selectors import Requirement, Selector
from hub.jobs.pods.constraints import Constraints, Taint


class _Node(Protocol):
    @property
    def labels(self) -> Mapping[str, str]: ...

    @property
    def taints(self) -> tuple[Taint, ...]: ...


class _Label:
    """The nodes that have one label."""

    def __init__(self, values: Iterable[tuple[str, str]]) -> None:
        self.by_value: dict[str, set[str]] = defaultdict(set)
        for name, value in values:
            self.by_value[value].add(name)
        self.all = set[str]().union(*self.by_value.values())
        self.numbers = []
        for value in self.by_value:
            with suppress(ValueError):
                int(value)
                self.numbers.append(value)

    def having(self, values: Iterable[str]) -> set[str]:
        return set[str]().union(*(self.by_value.get(value, ()) for value in values))


_NOWHERE = _Label(())


class LabelIndex:
    """For as long as the nodes stay as they are."""

    def __init__(self, nodes: Mapping[str, _Node]) -> None:
        self._nodes = nodes
        self._keys = set[str]().union(*(node.labels for node in nodes.values()))
        self._labels: dict[str, _Label] = {}
        self._by_taints: dict[tuple[Taint, ...], set[str]] = defaultdict(set)
        for name, node in nodes.items():
            self._by_taints[node.taints].add(name)

    def suiting(self, constraints: Constraints) -> set[str]:
        tolerated = (names for taints, names in self._by_taints.items() if not constraints.untolerated(taints))
        names = self._selected(set[str]().union(*tolerated), constraints.required)
        if not constraints.any_of:
            return names
        return set[str]().union(*(self._selected(names, term) for term in constraints.any_of))

    def _selected(self, names: set[str], selector: Selector) -> set[str]:
        for requirement in selector:
            names = self._meeting(names, requirement)
        return names

    def _meeting(self, names: set[str], requirement: Requirement) -> set[str]:
        key, label = requirement.key, self._label(requirement.key)
        match requirement.operator:
            case "In":
                return names & label.having(requirement.values)
            case "NotIn":
                return names - label.having(requirement.values)
            case "Exists":
                return names & label.all
            case "DoesNotExist":
                return names - label.all
        return names & label.having(value for value in label.numbers if requirement.matches({key: value}))

    def _label(self, key: str) -> _Label:
        if key in self._keys and key not in self._labels:
            self._labels[key] = _Label((name, n.labels[key]) for name, n in self._nodes.items() if key in n.labels)
        return self._labels.get(key, _NOWHERE)
