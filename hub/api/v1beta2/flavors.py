"""ResourceFlavor and Topology: the kinds of node that quota is given in."""

from typing import Annotated

from pydantic import Field

from hub.api.core import Taint, Tolerations
from hub.api.model import ATOMIC, IMMUTABLE, QUALIFIED_NAME, Model, Name, object_rules, rule, unchanged


def _frozen_by_topology(field: str) -> str:
    return f"!has(oldSelf.topologyName) || {unchanged(field)}"


class ResourceFlavorSpec(Model):
    """The nodes that the flavor stands for."""

    model_config = object_rules(
        rule(
            "!has(self.topologyName) || has(self.nodeLabels) && size(self.nodeLabels) > 0",
            "a flavor with a topologyName needs at least one node label",
            ".nodeLabels",
        ),
        *(
            rule(_frozen_by_topology(field), "is immutable once topologyName is set", f".{field}")
            for field in ("topologyName", "nodeLabels", "tolerations")
        ),
    )

    node_labels: Annotated[dict[str, str], Field(max_length=8), ATOMIC] | None = None
    """Labels of the flavor's nodes. Pods that are charged to the flavor get them as their nodeSelector."""
    node_taints: Annotated[list[Taint], Field(max_length=8)] | None = None
    """Taints of the flavor's nodes. Only pods that tolerate them are given the flavor."""
    tolerations: Tolerations | None = None
    """Added to pods that are charged to the flavor."""
    topology_name: Name | None = None
    """The Topology that describes how the flavor's nodes are arranged."""


class ResourceFlavor(Model):
    """A kind of node, such as one GPU model. ClusterQueues give quota per flavor."""

    spec: ResourceFlavorSpec | None = None


class TopologyLevel(Model):
    """One level of the arrangement, such as the rack."""

    node_label: Annotated[str, Field(min_length=1, max_length=316, pattern=QUALIFIED_NAME)]
    """The node label whose value names a node's place at this level."""


class TopologySpec(Model):
    """How nodes are arranged."""

    model_config = object_rules(
        rule(
            "self.levels.all(a, self.levels.exists_one(b, a.nodeLabel == b.nodeLabel))",
            "each level needs its own node label",
            ".levels",
        ),
        rule(
            "!self.levels.exists(a, a.nodeLabel == 'kubernetes.io/hostname')"
            " || self.levels[size(self.levels) - 1].nodeLabel == 'kubernetes.io/hostname'",
            "kubernetes.io/hostname can only be the last level",
            ".levels",
        ),
    )

    levels: Annotated[list[TopologyLevel], Field(min_length=1, max_length=16), IMMUTABLE]
    """From the widest level to the narrowest."""


class Topology(Model):
    """The arrangement of nodes into blocks, racks and hosts."""

    spec: TopologySpec | None = None
