"""The objects with which an admin would connect the sandbox's workers to its manager."""

import base64

from hub.api import keys, quantity, resources
from hub.api.meta import new_object
from hub.api.model import Json
from hub.api.resources import Resource
from hub.install.worker_role import worker_role
from hub.jobs.registry import JobKinds
from hub.sandbox.credentials import HUB_USER
from hub.sandbox.layout import Sandbox
from hub.sandbox.simulated_nodes.nodes import CAPACITY

NAME = "sandbox"
QUEUED_WORKER_ROLE = "multikueue"

Objects = list[tuple[Resource, Json]]


def named(resource: Resource, name: str, namespace: str = "", **fields: object) -> tuple[Resource, Json]:
    return resource, new_object(resource, name, namespace, **fields)


def rule(resource: Resource, *verbs: str, subresource: str = "") -> Json:
    name = f"{resource.plural}/{subresource}" if subresource else resource.plural
    return {"apiGroups": [resource.group], "resources": [name], "verbs": list(verbs)}


def _queued_worker_role() -> Json:
    """No more than Kueue's guide grants a MultiKueue manager. It may neither change a Job nor see a node."""
    read = ("get", "list", "watch")
    rules = [
        rule(resources.JOBS, *read, "create", "delete"),
        rule(resources.JOBS, "get", subresource="status"),
        rule(resources.PODS, *read, "create", "delete"),
        rule(resources.WORKLOADS, *read, "create", "delete", "update", "patch"),
        rule(resources.WORKLOADS, "get", "update", "patch", subresource="status"),
        rule(resources.CLUSTER_QUEUES, *read),
        rule(resources.LOCAL_QUEUES, *read),
    ]
    return new_object(resources.CLUSTER_ROLES, QUEUED_WORKER_ROLE, rules=rules)


def account_objects(kinds: JobKinds, *, queued: bool) -> Objects:
    """The rights of the manager's account on a worker."""
    role = _queued_worker_role() if queued else worker_role(kinds)
    rbac, name = resources.CLUSTER_ROLES.group, role["metadata"]["name"]
    binding = named(
        resources.CLUSTER_ROLE_BINDINGS,
        name,
        roleRef={"apiGroup": rbac, "kind": "ClusterRole", "name": name},
        subjects=[{"apiGroup": rbac, "kind": "User", "name": HUB_USER}],
    )
    return [(resources.CLUSTER_ROLES, role), binding]


def queue_objects(nodes: int, **settings: object) -> Objects:
    """A flavor, a ClusterQueue as large as that many nodes, and a LocalQueue in `default`."""
    quotas = [
        {"name": name, "nominalQuota": quantity.text(name, amount * nodes)}
        for name, amount in quantity.amounts(CAPACITY).items()
    ]
    queue = {
        "namespaceSelector": {},
        "resourceGroups": [{"coveredResources": list(CAPACITY), "flavors": [{"name": NAME, "resources": quotas}]}],
        **settings,
    }
    return [
        named(resources.RESOURCE_FLAVORS, NAME),
        named(resources.CLUSTER_QUEUES, NAME, spec=queue),
        named(resources.LOCAL_QUEUES, NAME, "default", spec={"clusterQueue": NAME}),
    ]


def manager_objects(sandbox: Sandbox, namespace: str) -> Objects:
    """The workers, and a queue as large as all their nodes, each called "sandbox"."""
    objects: Objects = []
    for worker in sandbox.workers:
        kubeconfig = base64.b64encode(sandbox.hub_kubeconfig(worker).read_bytes()).decode()
        source = {"clusterSource": {"kubeConfig": {"location": worker}}}
        objects.append(named(resources.SECRETS, worker, namespace, data={"kubeconfig": kubeconfig}))
        objects.append(named(resources.MULTIKUEUE_CLUSTERS, worker, spec=source))
    if not objects:
        return objects
    nodes = len(sandbox.workers) * sandbox.shape.nodes
    parameters = {"apiGroup": keys.KUEUE, "kind": resources.MULTIKUEUE_CONFIGS.kind, "name": NAME}
    return [
        *objects,
        named(resources.MULTIKUEUE_CONFIGS, NAME, spec={"clusters": sandbox.workers}),
        named(
            resources.ADMISSION_CHECKS,
            NAME,
            spec={"controllerName": keys.MULTIKUEUE, "parameters": parameters},
        ),
        *queue_objects(nodes, admissionChecksStrategy={"admissionChecks": [{"name": NAME}]}),
    ]
