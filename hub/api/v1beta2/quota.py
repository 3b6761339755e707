"""Quota and its use, as ClusterQueues, LocalQueues and Cohorts write them."""

from typing import Annotated

from pydantic import Field

from hub.api.model import Int64, Model, Name, Quantity, keyed_by, object_rules, rule


class ResourceQuota(Model):
    """The quota of one resource in one flavor."""

    name: str
    """The resource, such as cpu or nvidia.com/gpu."""
    nominal_quota: Quantity
    """How much admitted workloads may request in total."""
    borrowing_limit: Quantity | None = None
    """How much more may be borrowed from the cohort. Unset means no limit."""
    lending_limit: Quantity | None = None
    """How much of the nominal quota others in the cohort may borrow. Unset means all."""


class FlavorQuotas(Model):
    """The quotas of one flavor."""

    name: Name
    """The ResourceFlavor."""
    resources: Annotated[list[ResourceQuota], Field(min_length=1, max_length=64), keyed_by("name")]
    """One entry for each covered resource, in the same order."""


class ResourceGroup(Model):
    """Resources that come from the same node, and so from the same flavor."""

    model_config = object_rules(
        rule(
            "self.flavors.all(f, size(f.resources) == size(self.coveredResources))",
            "each flavor must list as many resources as coveredResources",
            ".flavors",
        )
    )

    covered_resources: Annotated[list[str], Field(min_length=1, max_length=64)]
    """The resources of the group."""
    flavors: Annotated[list[FlavorQuotas], Field(min_length=1, max_length=64), keyed_by("name")]
    """The flavors, in the order in which they are tried."""


ResourceGroups = Annotated[list[ResourceGroup], Field(max_length=16)]


class FairSharing(Model):
    """The claim on spare quota, relative to others."""

    weight: Quantity = 1
    """A higher weight earns a larger share."""


class FairSharingStatus(Model):
    """The current share."""

    weighted_share: Int64
    """The largest borrowed fraction of any resource, in thousandths, divided by the weight."""


class ResourceTotal(Model):
    """The use of one resource."""

    name: str
    """The resource."""
    total: Quantity | None = None
    """The amount in use."""


class ResourceUsage(ResourceTotal):
    """The use of one resource."""

    borrowed: Quantity | None = None
    """The part of the total above the nominal quota."""


class FlavorTotals(Model):
    """The use of one flavor."""

    name: Name
    """The ResourceFlavor."""
    resources: Annotated[list[ResourceTotal], Field(max_length=64), keyed_by("name")]
    """Sorted by name."""


class FlavorUsage(Model):
    """The use of one flavor."""

    name: Name
    """The ResourceFlavor."""
    resources: Annotated[list[ResourceUsage], Field(max_length=64), keyed_by("name")]
    """Sorted by name."""


FlavorsTotals = Annotated[list[FlavorTotals], Field(max_length=256), keyed_by("name")]
FlavorsUsage = Annotated[list[FlavorUsage], Field(max_length=256), keyed_by("name")]
