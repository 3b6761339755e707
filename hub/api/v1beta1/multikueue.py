"""MultiKueueCluster and MultiKueueConfig. Their v1alpha1 differs only in having no clusterProfileRef."""

from hub.api.model import Model, object_rules, rule
from hub.api.v1beta2.multikueue import ClusterProfileRef, CommonConfigSpec, KubeConfig, MultiKueueClusterStatus


class MultiKueueClusterSpec(Model):
    """How to reach the worker. Set exactly one field."""

    # Go clients of this version always send a kubeConfig, with an empty location if they mean none.
    model_config = object_rules(
        rule(
            "has(self.clusterProfileRef) ? self.?kubeConfig.location.orValue('') == '' : has(self.kubeConfig)",
            "set exactly one of kubeConfig and clusterProfileRef",
        )
    )

    kube_config: KubeConfig | None = None
    cluster_profile_ref: ClusterProfileRef | None = None


class MultiKueueCluster(Model):
    """A worker: a cluster that the hub runs jobs on."""

    spec: MultiKueueClusterSpec | None = None
    status: MultiKueueClusterStatus | None = None


class AlphaClusterSpec(Model):
    """How to reach the worker."""

    kube_config: KubeConfig


class AlphaCluster(Model):
    """A worker: a cluster that the hub runs jobs on."""

    spec: AlphaClusterSpec | None = None
    status: MultiKueueClusterStatus | None = None


class MultiKueueConfigSpec(CommonConfigSpec):
    """The workers of the group."""


class MultiKueueConfig(Model):
    """A group of workers, which an AdmissionCheck offers to ClusterQueues."""

    spec: MultiKueueConfigSpec | None = None
