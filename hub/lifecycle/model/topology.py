"""The topology domains that a pod set was given, as the record keeps them and as a Workload shows them."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

from hub.api.crds import topology
from hub.api.model import Json
from hub.jobs.pods.constraints import HOSTNAME

Levels = tuple[str, ...]
"""Node labels, from the widest level to the narrowest."""
Domain = tuple[str, ...]
"""The values of a Topology's labels, from the widest level down to the domain's own."""

_MOST_BYTES = 2**23


@dataclass(frozen=True, slots=True)
class TopologyAssignment:
    levels: Levels
    domains: tuple[tuple[Domain, int], ...]
    """Of the narrowest level, each with its number of pods. The pods fill them in the order of their ranks, and
    one that has taken the place of a failed node can occur twice."""

    @property
    def size(self) -> int:
        return sum(count for _, count in self.domains)

    def counts(self) -> Counter[Domain]:
        counts = Counter[Domain]()
        for domain, count in self.domains:
            counts[domain] += count
        return counts

    @classmethod
    def shown_as(cls, assignment: Json | None) -> Self | None:
        is_readable = assignment and topology.expanded_size(assignment) <= _MOST_BYTES
        if not (assignment and is_readable and (listed := topology.as_domains(assignment)) and listed["domains"]):
            return None
        return cls(tuple(listed["levels"]), tuple((tuple(each["values"]), each["count"]) for each in listed["domains"]))

    def to_json(self) -> Json:
        """A host name says it all, so the levels above it are left out."""
        start = -1 if self.levels[-1] == HOSTNAME else 0
        domains = [{"values": domain[start:], "count": count} for domain, count in self.counts().items()]
        return topology.as_slices({"levels": list(self.levels[start:]), "domains": domains})

    def node_selector(self, domain: Domain) -> dict[str, str]:
        labels = dict(zip(self.levels, domain, strict=True))
        return {HOSTNAME: domain[-1]} if self.levels[-1] == HOSTNAME else labels
