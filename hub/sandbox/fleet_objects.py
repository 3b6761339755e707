"""The objects with which an admin would connect the sandbox's workers to its manager."""

import base64

from hub.api import keys, quantity, resources
from hub.api.meta import new_object
from hub.api.model import Json
from hub.api.resources import Resource
from hub.install.worker_role import WORKER_ROLE, worker_role
from hub.sandbox.credentials import HUB_USER
from hub.sandbox.layout import Sandbox
from hub.sandbox.nodes import CAPACITY

NAME = "sandbox"

Objects = list[tuple[Resource, Json]]


def _named(resource: Resource, name: str, namespace: str = "", **fields: object) -> tuple[Resource, Json]:
    return resource, new_object(resource, name, namespace, **fields)


def worker_objects() -> Objects:
    rbac = resources.CLUSTER_ROLES.group
    binding = _named(
        resources.CLUSTER_ROLE_BINDINGS,
        WORKER_ROLE,
        roleRef={"apiGroup": rbac, "kind": "ClusterRole", "name": WORKER_ROLE},
        subjects=[{"apiGroup": rbac, "kind": "User", "name": HUB_USER}],
    )
    return [(resources.CLUSTER_ROLES, worker_role()), binding]


def manager_objects(sandbox: Sandbox, namespace: str) -> Objects:
    """The workers, and a queue as large as all their nodes, each called "sandbox"."""
    objects: Objects = []
    for worker in sandbox.workers:
        kubeconfig = base64.b64encode(sandbox.hub_kubeconfig(worker).read_bytes()).decode()
        source = {"clusterSource": {"kubeConfig": {"location": worker}}}
        objects.append(_named(resources.SECRETS, worker, namespace, data={"kubeconfig": kubeconfig}))
        objects.append(_named(resources.MULTIKUEUE_CLUSTERS, worker, spec=source))
    if not objects:
        return objects
    nodes = sandbox.shape.workers * sandbox.shape.nodes
    quotas = [
        {"name": name, "nominalQuota": quantity.text(name, amount * nodes)}
        for name, amount in quantity.amounts(CAPACITY).items()
    ]
    parameters = {"apiGroup": keys.KUEUE, "kind": resources.MULTIKUEUE_CONFIGS.kind, "name": NAME}
    queue = {
        "namespaceSelector": {},
        "admissionChecksStrategy": {"admissionChecks": [{"name": NAME}]},
        "resourceGroups": [{"coveredResources": list(CAPACITY), "flavors": [{"name": NAME, "resources": quotas}]}],
    }
    return [
        *objects,
        _named(resources.MULTIKUEUE_CONFIGS, NAME, spec={"clusters": sandbox.workers}),
        _named(
            resources.ADMISSION_CHECKS,
            NAME,
            spec={"controllerName": keys.MULTIKUEUE, "parameters": parameters},
        ),
        _named(resources.RESOURCE_FLAVORS, NAME),
        _named(resources.CLUSTER_QUEUES, NAME, spec=queue),
        _named(resources.LOCAL_QUEUES, NAME, "default", spec={"clusterQueue": NAME}),
    ]
