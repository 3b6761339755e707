"""The parts of a Workload's status that say what it was given."""

from typing import Annotated, Literal

from pydantic import Field

from hub.api.core import Tolerations
from hub.api.model import Count, Int32, Label, Model, Name, Quantity, Time, keyed_by, object_rules, rule

MAX_POD_SETS = 18

Positive = Annotated[Int32, Field(ge=1)]
LabelValue = Annotated[str, Field(max_length=63)]
Levels = Annotated[list[Annotated[str, Field(max_length=317)]], Field(min_length=1, max_length=16)]

_ONE_FORM = rule("has(self.universal) != has(self.individual)", "set exactly one of universal and individual")


class IndividualValues(Model):
    """One value per domain, with what they share written once."""

    prefix: LabelValue | None = None
    """Comes before every root."""
    roots: Annotated[list[LabelValue], Field(min_length=1, max_length=100000)]
    """One per domain."""
    suffix: LabelValue | None = None
    """Comes after every root."""


class LevelValues(Model):
    """The label values of a slice's domains at one level."""

    model_config = object_rules(_ONE_FORM)

    universal: LabelValue | None = None
    """The value, if all domains have the same."""
    individual: IndividualValues | None = None


class PodCounts(Model):
    """The number of pods in each of a slice's domains."""

    model_config = object_rules(_ONE_FORM)

    universal: Positive | None = None
    """The number, if all domains have the same."""
    individual: Annotated[list[Positive], Field(min_length=1, max_length=100000)] | None = None
    """One number per domain."""


class TopologySlice(Model):
    """Several domains in compact form."""

    domain_count: Positive
    """How many domains the slice holds."""
    values_per_level: Annotated[list[LevelValues], Field(min_length=1, max_length=16)]
    """One entry per level."""
    pod_counts: PodCounts


class TopologyAssignment(Model):
    """The topology domains that a pod set's pods go to."""

    model_config = object_rules(
        rule(
            "self.slices.all(s, size(s.valuesPerLevel) == size(self.levels))",
            "each slice needs one entry of valuesPerLevel for each level",
            ".slices",
        )
    )

    levels: Levels
    """Node labels, from the widest level to the narrowest."""
    slices: Annotated[list[TopologySlice], Field(max_length=1000)]
    """The domains."""


class CommonPodSetAssignment(Model):
    name: Label = "main"
    """The pod set."""
    flavors: dict[str, Name] | None = None
    """The flavor that each resource is charged to."""
    resource_usage: dict[str, Quantity] | None = None
    """What all the pods together are charged."""
    count: Count | None = None
    """The number of pods that were admitted."""
    delayed_topology_request: Literal["Pending", "Ready"] | None = None
    """Pending while the topology is still to be chosen."""


class PodSetAssignment(CommonPodSetAssignment):
    """What one pod set was given."""

    topology_assignment: TopologyAssignment | None = None


class Admission(Model):
    """The quota that the workload holds."""

    cluster_queue: Name | None = None
    """The ClusterQueue that gave it."""
    pod_set_assignments: Annotated[list[PodSetAssignment], Field(max_length=MAX_POD_SETS), keyed_by("name")] | None = (
        None
    )
    """One entry per pod set."""


class PodSetUpdate(Model):
    """What a check adds to one pod set's pods."""

    name: Label
    """The pod set."""
    labels: dict[str, str] | None = None
    """Labels to add. The MultiKueue check names the current attempt here."""
    annotations: dict[str, str] | None = None
    """Annotations to add."""
    node_selector: dict[str, str] | None = None
    """Entries to add to the nodeSelector."""
    tolerations: Tolerations | None = None
    """Tolerations to add."""


class CheckState(Model):
    """How far the workload is with one AdmissionCheck."""

    name: Annotated[str, Field(min_length=1, max_length=316)]
    """The AdmissionCheck."""
    state: Literal["Pending", "Ready", "Retry", "Rejected"]
    """The workload is admitted once every check is Ready."""
    message: Annotated[str, Field(max_length=32768)]
    """The cause of the state."""
    last_transition_time: Time
    """When the state last changed."""
    requeue_after_seconds: Count | None = None
    """With Retry, how long to wait before queueing again."""
    retry_count: Count | None = None
    """How often the check has asked for a retry."""
    pod_set_updates: Annotated[list[PodSetUpdate], Field(max_length=MAX_POD_SETS)] | None = None
    """Changes to the pods."""
