"""The objects with which an admin would connect the sandbox's workers to its manager."""

import base64

from hub import config
from hub.api import keys, quantity, resources
from hub.api.meta import new_object
from hub.api.model import Json
from hub.api.resources import Resource
from hub.install.worker_role import exec_rule, worker_role
from hub.jobs.registry import OPT_IN, JobKinds, framework_of
from hub.sandbox.credentials import HUB_USER, KUBELET_CLIENT
from hub.sandbox.layout import Sandbox, Shape
from hub.sandbox.simulated_nodes.nodes import CAPACITY

NAME = "sandbox"
QUEUED_WORKER_ROLE = "multikueue"
_PODS_ROLE = "sandbox-pods"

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


def _binding(role: str, user: str, name: str = "") -> tuple[Resource, Json]:
    rbac = resources.CLUSTER_ROLES.group
    return named(
        resources.CLUSTER_ROLE_BINDINGS,
        name or role,
        roleRef={"apiGroup": rbac, "kind": "ClusterRole", "name": role},
        subjects=[{"apiGroup": rbac, "kind": "User", "name": user}],
    )


def account_objects(kinds: JobKinds, shape: Shape, *, queued: bool) -> Objects:
    """The rights of the manager's account on a worker. A plain one has them for whatever a hub may switch on later."""
    roles = [_queued_worker_role() if queued else worker_role(kinds)]
    if not queued:
        roles.append(new_object(resources.CLUSTER_ROLES, _PODS_ROLE, rules=_opt_in_rules()))
    elif shape.real_nodes or shape.virtual_nodes:
        rules = [exec_rule(), rule(resources.POD_LOGS, "get")]
        roles.append(new_object(resources.CLUSTER_ROLES, _PODS_ROLE, rules=rules))
    bindings = [_binding(role["metadata"]["name"], HUB_USER) for role in roles]
    return [*((resources.CLUSTER_ROLES, role) for role in roles), *bindings]


def _opt_in_rules() -> list[Json]:
    opted_in = config.parse({"integrations": {"frameworks": list(map(framework_of, OPT_IN))}}, "the sandbox")[0]
    rules: list[Json] = worker_role(JobKinds(opted_in), allows_exec=True)["rules"]
    return rules


def kubelet_client_objects() -> Objects:
    """The right of the manager's API server to call a kubelet that checks, as every installer grants it."""
    return [_binding("system:kubelet-api-admin", KUBELET_CLIENT, KUBELET_CLIENT)]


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


def manager_objects(sandbox: Sandbox, namespace: str, added_by: str | None = None) -> Objects:
    """The workers, and a queue as large as all their nodes, each called "sandbox".

    With the manager's identity as `added_by`, `hub cluster remove` deletes a worker's Secret too.
    """
    objects: Objects = []
    for worker in sandbox.workers:
        kubeconfig = base64.b64encode(sandbox.hub_kubeconfig(worker).read_bytes()).decode()
        source = {"clusterSource": {"kubeConfig": {"location": worker}}}
        secret = new_object(resources.SECRETS, worker, namespace, data={"kubeconfig": kubeconfig})
        secret["metadata"]["labels"] = {keys.ADDED_BY: added_by} if added_by else {}
        objects.append((resources.SECRETS, secret))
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
