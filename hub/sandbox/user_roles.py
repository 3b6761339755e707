"""The roles that the chart has for users. The sandbox installs its hub without Helm, and a test compares the two."""

from hub.api import resources
from hub.api.aggregated import backlog, operations, reports
from hub.api.model import Json
from hub.api.resources import Resource
from hub.install.endpoint import NAME
from hub.install.webhooks import VISIBILITY_GROUP
from hub.install.worker_role import exec_rule
from hub.jobs.registry import JobKinds
from hub.sandbox.fleet_objects import Objects, named, rule

_READ = ("get", "list", "watch")
_EDIT = (*_READ, "create", "update", "patch", "delete")
_ADMINISTERED: tuple[Resource, ...] = (
    resources.ADMISSION_CHECKS,
    resources.CLUSTER_QUEUES,
    resources.COHORTS,
    resources.LOCAL_QUEUES,
    resources.MULTIKUEUE_CLUSTERS,
    resources.MULTIKUEUE_CONFIGS,
    resources.PROVISIONING_REQUEST_CONFIGS,
    resources.RESOURCE_FLAVORS,
    resources.TOPOLOGIES,
    resources.WORKLOAD_PRIORITY_CLASSES,
    resources.WORKLOADS,
    resources.RESERVATIONS,
    resources.FOREIGN_CLUSTERS,
    resources.RESOURCE_OFFERS,
)


def user_roles(kinds: JobKinds) -> Objects:
    user = [
        *(rule(kind.resource, *_EDIT) for kind in kinds if kind.resource is not resources.PODS),
        *(rule(each, *_READ) for each in (resources.LOCAL_QUEUES, resources.WORKLOADS)),
        *(rule(each, *_READ) for each in (resources.PODS, resources.EVENTS)),
        rule(resources.POD_LOGS, "get"),
        _pending_workloads(resources.LOCAL_QUEUES),
        _everything_in(reports.GROUP, "get"),
        _everything_in(backlog.GROUP, "create"),
    ]
    admin = [
        *user,
        *(rule(each, *_EDIT) for each in _ADMINISTERED),
        rule(resources.RESOURCE_OFFERS, "patch", subresource="status"),
        rule(resources.VIRTUAL_NODES, *_READ),
        rule(resources.NAMESPACES, "get", "list"),
        _pending_workloads(resources.CLUSTER_QUEUES),
        _everything_in(operations.GROUP, "create"),
    ]
    roles = {"batch-user": user, "exec-user": [rule(resources.PODS, "get"), exec_rule()], "batch-admin": admin}
    return [named(resources.CLUSTER_ROLES, f"{NAME}-{name}", rules=rules) for name, rules in roles.items()]


def _pending_workloads(queues: Resource) -> Json:
    return rule(queues, "get", subresource="pendingworkloads") | {"apiGroups": [VISIBILITY_GROUP]}


def _everything_in(group: str, verb: str) -> Json:
    return {"apiGroups": [group], "resources": ["*"], "verbs": [verb]}
