"""Predicts where a cluster's own scheduler puts pods: it spreads them over the emptiest nodes, and then adds nodes."""

from collections.abc import Callable, Collection, Container, Iterable, Iterator
from dataclasses import dataclass, replace

from hub.api.quantity import Amounts
from hub.jobs.pods.constraints import HOSTNAME
from hub.jobs.pods.pod_sets import PodSet
from hub.scheduling.nodes.inventory import Inventory, Node, ScalableNodes
from hub.scheduling.nodes.plans import Placed, Plan, requests_of

_UNTOUCHED: Amounts = {}


@dataclass(slots=True)
class Spreading:
    inventory: Inventory
    scalable_nodes: ScalableNodes
    pods_on: Callable[[Node, PodSet, Amounts], int]
    """How many more such pods a node has room for, beside those amounts."""
    touched: Container[str] = ()
    """Nodes whose room is not what the inventory says."""
    freed: Collection[str] = ()
    """Those of them that may have more."""

    def predict(self, pod_set: PodSet, plan: Plan, *, scaling: bool) -> tuple[Placed, int]:
        """Beside what `plan` takes. Also gives the number of pods that are left over."""
        nodes: list[tuple[str, int]] = []
        left_over = pod_set.count
        for candidates in self._by_preference(pod_set):
            nodes += self._spread(pod_set, left_over, candidates, plan)
            left_over = pod_set.count - sum(pods for _, pods in nodes)
        added = self.scale(pod_set, plan, left_over) if left_over and scaling else []
        return Placed(pod_set, nodes + added), left_over - sum(pods for _, pods in added)

    def scale(self, pod_set: PodSet, plan: Plan, remaining: int) -> list[tuple[str, int]]:
        nodes = []
        for shape, spare in self.scalable_nodes:
            fits = shape.suits(pod_set.constraints) and self.pods_on(shape, pod_set, _UNTOUCHED)
            for number in range(spare if fits else 0):
                if not remaining:
                    break
                node = replace(shape, name=f"{shape.name}, node {number}")
                if pods := min(remaining, self.pods_on(node, pod_set, plan.get(node.name, _UNTOUCHED))):
                    nodes.append((node.name, pods))
                    remaining -= pods
        return nodes

    def _spread(self, pod_set: PodSet, pods: int, candidates: Iterable[Node], plan: Plan) -> list[tuple[str, int]]:
        """One pod on each node while there are more nodes, and then as many as each takes."""
        found: list[tuple[str, int]] = []
        for node in candidates if pods else ():
            if fitting := self.pods_on(node, pod_set, plan.get(node.name, _UNTOUCHED)):
                found.append((node.name, fitting))
                if len(found) == pods:
                    break
        remaining, nodes = pods - len(found), []
        for name, fitting in found:
            more = min(fitting - 1, remaining)
            nodes.append((name, 1 + more))
            remaining -= more
        return nodes

    def _by_preference(self, pod_set: PodSet) -> list[Iterable[Node]]:
        """The hosts that its pods avoid are used only once the others are full."""
        if not (avoided := set(pod_set.constraints.avoided_hosts)):
            return [self._candidates(pod_set)]
        nodes = list(self._candidates(pod_set))
        return [[node for node in nodes if (node.labels.get(HOSTNAME) in avoided) is last] for last in (False, True)]

    def _candidates(self, pod_set: PodSet) -> Iterator[Node]:
        """Untouched nodes come first, since the inventory's order holds for them."""
        touched, nodes = [], self.inventory.nodes
        for node in self.inventory.likely(requests_of(pod_set), pod_set.constraints):
            if node.name not in self.touched:
                yield node
            elif node.name not in self.freed:
                touched.append(node)
        yield from (
            nodes[name] for name in sorted(self.freed) if name in nodes and nodes[name].suits(pod_set.constraints)
        )
        yield from sorted(touched, key=lambda node: -self.pods_on(node, pod_set, _UNTOUCHED))
