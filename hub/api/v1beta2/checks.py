"""AdmissionCheck, and the parameters of a provisioning check."""

from typing import Annotated, Literal

from pydantic import Field

from hub.api.core import Conditions
from hub.api.model import IMMUTABLE, QUALIFIED_NAME, UNIQUE, Int32, Label, Model, Name, keyed_by
from hub.api.resources import Resource


class CheckParameters(Model):
    """Names the cluster-scoped object that configures a check."""

    api_group: Name
    """The object's API group."""
    kind: Annotated[str, Field(max_length=63, pattern=r"^[A-Za-z]([-A-Za-z0-9]*[A-Za-z0-9])?$")]
    """The object's kind."""
    name: Label
    """The object's name."""


class AdmissionCheckSpec(Model):
    """Who decides the check, and with what settings."""

    controller_name: Annotated[str, Field(min_length=1, max_length=253), IMMUTABLE]
    """The deciding controller. kueue.x-k8s.io/multikueue sends jobs to workers."""
    parameters: CheckParameters | None = None
    """For kueue.x-k8s.io/multikueue, a MultiKueueConfig; for provisioning, a ProvisioningRequestConfig."""

    def parameters_of(self, resource: Resource) -> str | None:
        """The name of its parameters, if they are of this kind."""
        given = self.parameters
        return given.name if given and (given.api_group, given.kind) == (resource.group, resource.kind) else None


class AdmissionCheckStatus(Model):
    """Whether the check can be used."""

    conditions: Conditions | None = None
    """A ClusterQueue admits nothing unless Active is True on each of its checks."""


class AdmissionCheck(Model):
    """A step that a workload must pass, after it has quota, before it runs."""

    spec: AdmissionCheckSpec | None = None
    status: AdmissionCheckStatus | None = None


class RetryStrategy(Model):
    """How failed provisioning is retried. The wait doubles each time."""

    backoff_limit_count: Int32 = 3
    """Retries before the workload is rejected."""
    backoff_base_seconds: Int32 = 60
    """The first wait."""
    backoff_max_seconds: Int32 = 1800
    """The longest wait."""


class NodeSelectorUpdate(Model):
    """A nodeSelector entry whose value the autoscaler supplies."""

    key: Annotated[str, Field(min_length=1, max_length=317, pattern=QUALIFIED_NAME)]
    """The node label."""
    value_from_provisioning_class_detail: Annotated[str, Field(min_length=1, max_length=32768)]
    """The entry of the request's provisioningClassDetails that holds the value."""


class ProvisionedPodSetUpdates(Model):
    """Changes that steer pods to the provisioned nodes."""

    node_selector: Annotated[list[NodeSelectorUpdate], Field(max_length=8), keyed_by("key")] | None = None
    """Entries to add to the pods' nodeSelector."""


class ProvisioningRequestConfigSpec(Model):
    """What to ask the autoscaler for."""

    provisioning_class_name: Name
    """The autoscaler's provisioning class."""
    parameters: Annotated[dict[str, Annotated[str, Field(max_length=255)]], Field(max_length=100)] | None = None
    """Passed to the provisioning class."""
    managed_resources: Annotated[list[str], Field(max_length=100), UNIQUE] | None = None
    """Only pod sets that use one of these are provisioned. Empty means all."""
    retry_strategy: RetryStrategy = RetryStrategy()
    pod_set_updates: ProvisionedPodSetUpdates | None = None
    pod_set_merge_policy: Literal["IdenticalPodTemplates", "IdenticalWorkloadSchedulingRequirements"] | None = None
    """Which pod sets are asked for as one. Unset merges none."""


class ProvisioningRequestConfig(Model):
    """Settings for a check that gets nodes from an autoscaler."""

    spec: ProvisioningRequestConfigSpec | None = None
