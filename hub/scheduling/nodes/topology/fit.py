"""Chooses the domains and nodes for pod sets that are placed in a Topology.

It takes the tightest fit at every level, so that large domains stay whole for the jobs that need them.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from hub.jobs.pods.pod_sets import PodSet
from hub.jobs.pods.topology import TopologyRequest
from hub.lifecycle.model.topology import TopologyAssignment
from hub.scheduling.nodes.plans import Placed
from hub.scheduling.nodes.topology.domains import DomainCounts, DomainTree

CountsFor = Callable[[PodSet, Sequence[Placed]], DomainCounts]
"""How many pods of a set each domain can take, beside those that are placed already."""

_MOST_DOMAINS_TRIED = 64


class Tightness(NamedTuple):
    """Lower is better."""

    widening: int = 0
    """By how many levels the pods are further apart than they prefer."""
    slack: int = 0
    """How many more such pods their domain could take."""


SCATTERED = Tightness(widening=100)
"""Outside any Topology."""
_ANYWHERE = TopologyRequest(is_implied=True)


def request_of(pod_set: PodSet) -> TopologyRequest:
    return pod_set.topology or _ANYWHERE


def needed(pod_set: PodSet) -> int:
    """A last slice that is not full needs the room of a full one."""
    slices = request_of(pod_set).slices
    return pod_set.count + -pod_set.count % slices[0].size if slices else pod_set.count


def domains_for(pod_set: PodSet, counts: DomainCounts) -> Iterator[tuple[Tightness, int]]:
    """Those that could hold all of the pods, the best first."""
    request, pods = request_of(pod_set), needed(pod_set)
    wanted = counts.tree.depth_of(request.level)
    for depth in (wanted,) if request.is_required else range(wanted, -1, -1):
        fitting = [(slots, domain) for domain in counts.tree.at_depth[depth] if (slots := counts[domain]) >= pods]
        for slots, domain in sorted(fitting):
            yield Tightness(wanted - depth, slots - pods if depth else 0), domain


def tightest(pod_set: PodSet, counts: DomainCounts) -> Tightness | None:
    return next((tightness for tightness, _ in domains_for(pod_set, counts)), None)


def place(pod_sets: Sequence[PodSet], counts_for: CountsFor) -> list[Placed] | None:
    """`pod_sets` are sorted by the size of their pods. If that order leaves no room for the last, the reverse may."""
    groups: dict[object, list[PodSet]] = {}
    for pod_set in pod_sets:
        groups.setdefault(request_of(pod_set).group or pod_set, []).append(pod_set)
    ordered = sorted(groups.values(), key=lambda group: not request_of(group[0]).is_binding)
    for order in (ordered, ordered[::-1]) if len(ordered) > 1 else (ordered,):
        placed: list[Placed] | None = []
        for group in order:
            placed = None if placed is None else _place_group(group, placed, counts_for)
        if placed is not None:
            return placed
    return None


def _place_group(group: Sequence[PodSet], earlier: list[Placed], counts_for: CountsFor) -> list[Placed] | None:
    """All of its pod sets in one domain, at the level that the strictest of them names."""
    lead = max(group, key=lambda pod_set: (request_of(pod_set).is_required, pod_set.count))
    if any(request_of(pod_set).topology_levels != request_of(lead).topology_levels for pod_set in group):
        return None
    each = [(pod_set, counts_for(pod_set, earlier)) for pod_set in group]
    possible = (
        domain
        for _, domain in domains_for(lead, each[group.index(lead)][1])
        if all(counts[domain] >= needed(pod_set) for pod_set, counts in each)
    )
    for _, domain in zip(range(_MOST_DOMAINS_TRIED), possible, strict=False):
        for order in (each, each[::-1]):
            placed = list(earlier)
            for pod_set, before in order:
                counts = counts_for(pod_set, placed) if len(placed) > len(earlier) else before
                if counts[domain] < needed(pod_set):
                    break
                placed.append(within(domain, pod_set, counts))
            else:
                return placed
    return None


def within(domain: int, pod_set: PodSet, counts: DomainCounts) -> Placed:
    """The domain must have room for all of the pods."""
    request, tree = request_of(pod_set), counts.tree
    shares = [(domain, needed(pod_set))] if request.level else _fullest_first(domain, pod_set, counts)
    nodes, padding, left = [], [], pod_set.count
    for node, places in (entry for share in shares for entry in _down_to_nodes(*share, counts)):
        pods = min(places, left)
        left -= pods
        nodes += [(node, pods)] if pods else []
        padding += [(node, places - pods)] if pods < places else []
    return Placed(pod_set, nodes, _assignment(tree, nodes), padding)


def _fullest_first(domain: int, pod_set: PodSet, counts: DomainCounts) -> list[tuple[int, int]]:
    """Pods that may go anywhere fill the gaps: the nodes with the least room, in the domains with the least."""
    tree, slices, left = counts.tree, request_of(pod_set).slices, needed(pod_set)
    level = tree.at_depth[tree.depth_of(slices[0].level) if slices else -1]
    gaps = [each for each in level if counts[each] and domain in tree.lineages[each]]
    shares = []
    for gap in sorted(gaps, key=lambda each: [counts[above] for above in tree.lineages[each]]):
        if left:
            shares.append((gap, min(left, counts[gap])))
            left -= shares[-1][1]
    return sorted(shares)


def _down_to_nodes(domain: int, pods: int, counts: DomainCounts) -> Iterator[tuple[str, int]]:
    """In as few children as can be: the largest whole, and then the smallest that holds the rest."""
    tree = counts.tree
    if not tree.children[domain]:
        yield tree.paths[domain][-1], pods
        return
    children, shares = sorted(tree.children[domain], key=lambda child: -counts[child]), []
    for index, largest in enumerate(children):
        if counts[largest] >= pods:
            shares.append((min((counts[c], c) for c in children[index:] if counts[c] >= pods)[1], pods))
            break
        shares.append((largest, counts[largest]))
        pods -= counts[largest]
    for share in sorted(shares):
        yield from _down_to_nodes(*share, counts)


def _assignment(tree: DomainTree, nodes: Sequence[tuple[str, int]]) -> TopologyAssignment:
    by_domain: Counter[tuple[str, ...]] = Counter()
    for node, pods in nodes:
        by_domain[tree.paths[tree.leaves[node]][:-1]] += pods
    return TopologyAssignment(tree.levels, tuple(by_domain.items()))
