"""A cluster's nodes as a tree of topology domains, and how many pods of one shape each domain can take.

The root is the whole cluster. Below it come the Topology's levels, and below those the nodes. Domains are
numbered, so that the counts are one list, which is cheap to copy.
"""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from typing import Protocol, Self

from hub.jobs.pods.constraints import HOSTNAME
from hub.jobs.pods.topology import Slice
from hub.lifecycle.model.topology import Domain, Levels

ROOT = 0


class _Node(Protocol):
    @property
    def labels(self) -> Mapping[str, str]: ...


class DomainTree:
    """For as long as the nodes stay as they are. A node that lacks one of the labels is not in it."""

    def __init__(self, levels: Levels, nodes: Mapping[str, _Node]) -> None:
        self.levels = levels
        self.paths: list[Domain] = [()]
        """By number. That of a node ends with its name."""
        self.lineages: list[tuple[int, ...]] = [(ROOT,)]
        """From a domain up to the root."""
        self.children: list[list[int]] = [[]]
        self.at_depth: list[list[int]] = [[ROOT], *([] for _ in range(len(levels) + 1))]
        self.leaves: dict[str, int] = {}
        self._numbers: dict[Domain, int] = {(): ROOT}
        self._hosts: dict[str, int] = {}
        labelled = ((name, node.labels) for name, node in nodes.items() if all(map(node.labels.__contains__, levels)))
        for path in sorted((*map(labels.__getitem__, levels), name) for name, labels in labelled):
            self.leaves[path[-1]] = self._add(path)

    def _add(self, path: Domain) -> int:
        if (number := self._numbers.get(path)) is None:
            parent = self._add(path[:-1])
            number = self._numbers[path] = len(self.paths)
            self.paths.append(path)
            self.lineages.append((number, *self.lineages[parent]))
            self.children.append([])
            self.children[parent].append(number)
            self.at_depth[len(path)].append(number)
            if len(path) <= len(self.levels) and self.levels[len(path) - 1] == HOSTNAME:
                self._hosts[path[-1]] = number
        return number

    def depth_of(self, level: str | None) -> int:
        return self.levels.index(level) + 1 if level else 0

    def find(self, domain: Domain) -> int | None:
        """A host is found by its name alone, which is all that a Workload shows of it."""
        is_host = len(domain) == len(self.levels) and self.levels[-1:] == (HOSTNAME,)
        return self._hosts.get(domain[-1]) if is_host else self._numbers.get(domain)

    def domain_of(self, node: str) -> int | None:
        """Of the narrowest level."""
        return self.lineages[self.leaves[node]][1] if node in self.leaves else None

    def nodes_in(self, domain: int) -> Iterator[str]:
        if len(self.paths[domain]) > len(self.levels):
            yield self.paths[domain][-1]
        for child in self.children[domain]:
            yield from self.nodes_in(child)


class DomainCounts:
    """A domain of a slice's level counts only whole slices."""

    def __init__(self, tree: DomainTree, slices: Sequence[Slice]) -> None:
        self.tree = tree
        self._sums = [0] * len(tree.paths)
        self._units = [1] * len(tree.paths)
        for each in reversed(slices):
            for domain in tree.at_depth[tree.depth_of(each.level)]:
                self._units[domain] = each.size

    def __getitem__(self, domain: int) -> int:
        return self._sums[domain] - self._sums[domain] % self._units[domain]

    def on_node(self, node: str) -> int:
        return self._sums[self.tree.leaves[node]]

    def set_node(self, node: str, pods: int) -> None:
        lineage, sums, units = self.tree.lineages[self.tree.leaves[node]], self._sums, self._units
        change = pods - sums[lineage[0]]
        for domain in lineage:
            if not change:
                return
            before = sums[domain]
            sums[domain] = after = before + change
            change += before % units[domain] - after % units[domain]

    def copy(self) -> Self:
        other = copy(self)
        other._sums = self._sums.copy()
        return other
