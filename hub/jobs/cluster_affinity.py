"""Which workers a job requires, and which it prefers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from hub.api.extensions import annotations
from hub.api.selectors import Selector, selects


@dataclass(frozen=True, slots=True)
class ClusterAffinity:
    names: tuple[str, ...] = ()
    selector: Selector = ()
    preferred_names: tuple[str, ...] = ()
    preferred_selector: Selector = ()

    @classmethod
    def of(cls, given: Mapping[str, str]) -> Self:
        return cls(
            names=annotations.CLUSTERS.of(given) or (),
            selector=annotations.CLUSTER_SELECTOR.of(given) or (),
            preferred_names=annotations.PREFERRED_CLUSTERS.of(given) or (),
            preferred_selector=annotations.PREFERRED_CLUSTER_SELECTOR.of(given) or (),
        )

    def rejection(self, worker: str, labels: Mapping[str, str]) -> str | None:
        if self.names and worker not in self.names:
            return f"it is not in the job's {annotations.CLUSTERS.key}"
        if self.selector and not selects(self.selector, labels):
            return f"its labels do not match the job's {annotations.CLUSTER_SELECTOR.key}"
        return None

    def preference(self, worker: str, labels: Mapping[str, str]) -> int:
        """Lower is better: the named ones in their order, then those that the selector matches."""
        if worker in self.preferred_names:
            return self.preferred_names.index(worker)
        is_selected = selects(self.preferred_selector, labels)
        return len(self.preferred_names) + (0 if is_selected else 1)
