"""MultiKueueCluster and MultiKueueConfig: the workers, and the groups that queues send jobs to."""

from typing import Annotated, Literal

from pydantic import Field

from hub.api.core import Conditions
from hub.api.model import UNIQUE, Count, Model, Time, object_rules, rule

ClusterName = Annotated[str, Field(min_length=1, max_length=256)]


class KubeConfig(Model):
    """Where the worker's kubeconfig is."""

    location: Annotated[str, Field(max_length=256)]
    """The name of a Secret in the hub's namespace with the key "kubeconfig", or a file's path."""
    location_type: Literal["Secret", "Path"] = "Secret"
    """A Path must lie inside the hub's multiKueue.kubeconfigDirectory."""


class NamedKubeConfig(KubeConfig):
    """Where the worker's kubeconfig is."""

    # Only the API server refuses an empty one. One that was stored earlier must still be read, to be given a reason.
    location: Annotated[str, Field(max_length=256, json_schema_extra={"minLength": 1})]
    """The name of a Secret in the hub's namespace with the key "kubeconfig", or a file's path."""


class ClusterProfileRef(Model):
    """Names a ClusterProfile in the hub's namespace."""

    name: ClusterName
    """The ClusterProfile's name."""


class ClusterSource(Model):
    """How to reach the worker. Set exactly one field."""

    model_config = object_rules(
        rule(
            "has(self.kubeConfig) != has(self.clusterProfileRef)",
            "set exactly one of kubeConfig and clusterProfileRef",
        )
    )

    kube_config: NamedKubeConfig | None = None
    cluster_profile_ref: ClusterProfileRef | None = None


class MultiKueueClusterSpec(Model):
    """How to reach the worker."""

    cluster_source: ClusterSource


class MultiKueueClusterStatus(Model):
    """The state of the hub's connection to the worker."""

    conditions: Conditions | None = None
    """Active is True while every watch on the worker is open."""
    worker_kind: Literal["Plain", "Queued"] | None = None
    """Plain has only Kubernetes. Queued runs a queue of its own."""
    failed_attempts: Count | None = None
    """Failed connection attempts since the last success or change of credentials."""
    next_attempt_time: Time | None = None
    """When the hub tries to connect again."""
    credentials_digest: Annotated[str, Field(max_length=64)] | None = None
    """Which credentials the condition Active is about: for a kubeconfig, the start of its SHA-256."""
    cordoned: bool | None = None
    """True once the hub has seen that the worker's own annotations close it to new jobs, as a cordon or drain does."""
    jobs_left: Count | None = None
    """While it is closed to new jobs: how many it still has."""


class MultiKueueCluster(Model):
    """A worker: a cluster that the hub runs jobs on."""

    spec: MultiKueueClusterSpec | None = None
    status: MultiKueueClusterStatus | None = None


class CommonConfigSpec(Model):
    clusters: Annotated[list[ClusterName], Field(min_length=1, max_length=1000), UNIQUE]
    """Names of MultiKueueClusters."""


class MultiKueueConfigSpec(CommonConfigSpec):
    """The workers of the group."""

    quota_management: Literal["Manual", "Automated"] | None = None
    """Automated makes the quota of its ClusterQueues follow the workers' capacity. Their specs stay as they are."""


class MultiKueueConfig(Model):
    """A group of workers, which an AdmissionCheck offers to ClusterQueues."""

    spec: MultiKueueConfigSpec | None = None
