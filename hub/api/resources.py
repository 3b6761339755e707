"""Where each kind that the hub reads or writes lives in a Kubernetes API."""

from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import quote

from hub.api.keys import HUB, KUEUE


class Key(NamedTuple):
    """Names an object within its kind. The namespace of a cluster-scoped object is empty."""

    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


KUBE_SYSTEM = Key("", "kube-system")
"""Its UID is the nearest thing that a cluster has to an identity."""


@dataclass(frozen=True, slots=True)
class Resource:
    group: str
    version: str
    kind: str
    plural: str
    namespaced: bool = False

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    @property
    def is_custom(self) -> bool:
        """Whether it takes a CRD."""
        return "." in self.group and not self.group.endswith(".k8s.io")

    @property
    def root(self) -> str:
        return f"/apis/{self.api_version}" if self.group else f"/api/{self.version}"

    def path(self, namespace: str = "", name: str = "", subresource: str = "") -> str:
        """A name may come from a worker, and must not be able to lead to another path."""
        scope = f"namespaces/{_segment(namespace)}" if namespace else ""
        return "/".join(filter(None, (self.root, scope, self.plural, _segment(name), subresource)))


def _segment(name: str) -> str:
    return "_" if name in (".", "..") else quote(name, ":")


def _kueue(kind: str, plural: str, *, namespaced: bool = False) -> Resource:
    return Resource(KUEUE, "v1beta2", kind, plural, namespaced)


WORKLOADS = _kueue("Workload", "workloads", namespaced=True)
LOCAL_QUEUES = _kueue("LocalQueue", "localqueues", namespaced=True)
CLUSTER_QUEUES = _kueue("ClusterQueue", "clusterqueues")
RESOURCE_FLAVORS = _kueue("ResourceFlavor", "resourceflavors")
ADMISSION_CHECKS = _kueue("AdmissionCheck", "admissionchecks")
MULTIKUEUE_CONFIGS = _kueue("MultiKueueConfig", "multikueueconfigs")
MULTIKUEUE_CLUSTERS = _kueue("MultiKueueCluster", "multikueueclusters")
WORKLOAD_PRIORITY_CLASSES = _kueue("WorkloadPriorityClass", "workloadpriorityclasses")
COHORTS = _kueue("Cohort", "cohorts")
TOPOLOGIES = _kueue("Topology", "topologies")
PROVISIONING_REQUEST_CONFIGS = _kueue("ProvisioningRequestConfig", "provisioningrequestconfigs")
RESERVATIONS = Resource(HUB, "v1", "Reservation", "reservations")

NAMESPACES = Resource("", "v1", "Namespace", "namespaces")
NODES = Resource("", "v1", "Node", "nodes")
PODS = Resource("", "v1", "Pod", "pods", namespaced=True)
SECRETS = Resource("", "v1", "Secret", "secrets", namespaced=True)
SERVICES = Resource("", "v1", "Service", "services", namespaced=True)
SERVICE_ACCOUNTS = Resource("", "v1", "ServiceAccount", "serviceaccounts", namespaced=True)
CONFIG_MAPS = Resource("", "v1", "ConfigMap", "configmaps", namespaced=True)
POD_TEMPLATES = Resource("", "v1", "PodTemplate", "podtemplates", namespaced=True)
EVENTS = Resource("", "v1", "Event", "events", namespaced=True)
LIMIT_RANGES = Resource("", "v1", "LimitRange", "limitranges", namespaced=True)
JOBS = Resource("batch", "v1", "Job", "jobs", namespaced=True)
PRIORITY_CLASSES = Resource("scheduling.k8s.io", "v1", "PriorityClass", "priorityclasses")
RUNTIME_CLASSES = Resource("node.k8s.io", "v1", "RuntimeClass", "runtimeclasses")
DEVICE_CLASSES = Resource("resource.k8s.io", "v1", "DeviceClass", "deviceclasses")
RESOURCE_SLICES = Resource("resource.k8s.io", "v1", "ResourceSlice", "resourceslices")
RESOURCE_CLAIMS = Resource("resource.k8s.io", "v1", "ResourceClaim", "resourceclaims", namespaced=True)
CLAIM_TEMPLATES = Resource("resource.k8s.io", "v1", "ResourceClaimTemplate", "resourceclaimtemplates", namespaced=True)
CRDS = Resource("apiextensions.k8s.io", "v1", "CustomResourceDefinition", "customresourcedefinitions")
CLUSTER_ROLES = Resource("rbac.authorization.k8s.io", "v1", "ClusterRole", "clusterroles")
ROLE_BINDINGS = Resource("rbac.authorization.k8s.io", "v1", "RoleBinding", "rolebindings", namespaced=True)
CLUSTER_ROLE_BINDINGS = Resource("rbac.authorization.k8s.io", "v1", "ClusterRoleBinding", "clusterrolebindings")
MUTATING_WEBHOOKS = Resource(
    "admissionregistration.k8s.io", "v1", "MutatingWebhookConfiguration", "mutatingwebhookconfigurations"
)
VALIDATING_WEBHOOKS = Resource(
    "admissionregistration.k8s.io", "v1", "ValidatingWebhookConfiguration", "validatingwebhookconfigurations"
)
ADMISSION_POLICIES = Resource(
    "admissionregistration.k8s.io", "v1", "ValidatingAdmissionPolicy", "validatingadmissionpolicies"
)
ADMISSION_POLICY_BINDINGS = Resource(
    "admissionregistration.k8s.io", "v1", "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings"
)
API_SERVICES = Resource("apiregistration.k8s.io", "v1", "APIService", "apiservices")
VOLUME_CLAIMS = Resource("", "v1", "PersistentVolumeClaim", "persistentvolumeclaims", namespaced=True)
TRAINING_RUNTIMES = Resource("trainer.kubeflow.org", "v1alpha1", "TrainingRuntime", "trainingruntimes", namespaced=True)
CLUSTER_TRAINING_RUNTIMES = Resource(
    "trainer.kubeflow.org", "v1alpha1", "ClusterTrainingRuntime", "clustertrainingruntimes"
)
FOREIGN_CLUSTERS = Resource("discovery.liqo.io", "v1alpha1", "ForeignCluster", "foreignclusters")
RESOURCE_OFFERS = Resource("sharing.liqo.io", "v1alpha1", "ResourceOffer", "resourceoffers", namespaced=True)
VIRTUAL_NODES = Resource("virtualkubelet.liqo.io", "v1alpha1", "VirtualNode", "virtualnodes", namespaced=True)
PROVISIONING_REQUESTS = Resource(
    "autoscaling.x-k8s.io", "v1", "ProvisioningRequest", "provisioningrequests", namespaced=True
)
OWN_ACCESS_REVIEWS = Resource("authorization.k8s.io", "v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews")
ACCESS_REVIEWS = Resource("authorization.k8s.io", "v1", "SubjectAccessReview", "subjectaccessreviews")
ROLES = Resource("rbac.authorization.k8s.io", "v1", "Role", "roles", namespaced=True)
DEPLOYMENTS = Resource("apps", "v1", "Deployment", "deployments", namespaced=True)
REPLICA_SETS = Resource("apps", "v1", "ReplicaSet", "replicasets", namespaced=True)
STATEFUL_SETS = Resource("apps", "v1", "StatefulSet", "statefulsets", namespaced=True)
LEADER_WORKER_SETS = Resource("leaderworkerset.x-k8s.io", "v1", "LeaderWorkerSet", "leaderworkersets", namespaced=True)
LEASES = Resource("coordination.k8s.io", "v1", "Lease", "leases", namespaced=True)
POD_LOGS = Resource("", "v1", "Pod", "pods/log", namespaced=True)


def kind_of_queue(queue: Key) -> str:
    return LOCAL_QUEUES.kind if queue.namespace else CLUSTER_QUEUES.kind
