"""What the hub's account should be allowed to do on a worker, and in a namespace that it copies from."""

import yaml

from hub.api.aggregated.streams import Action
from hub.api.keys import COPY_READER
from hub.api.meta import new_object
from hub.api.model import Json
from hub.api.resources import CLUSTER_ROLES, LEADER_WORKER_SETS, NAMESPACES, SERVICES, Resource
from hub.controllers.workers.access import rights_for
from hub.jobs.pods.references import COPIED
from hub.jobs.registry import DEFAULT_KINDS, JobKinds

WORKER_ROLE = "federation-hub-worker"


def _rule(resource: Resource, *verbs: str) -> Json:
    return {"apiGroups": [resource.group], "resources": [resource.plural], "verbs": list(verbs)}


def worker_role(kinds: JobKinds = DEFAULT_KINDS, *, allows_exec: bool = False) -> Json:
    verbs: dict[Resource, dict[str, None]] = {}
    for right in rights_for(kinds):
        verbs.setdefault(right.resource, {})[right.verb] = None
    if LEADER_WORKER_SETS in kinds.pod_parents:  # For the headless Service by which a set's Pods find each other.
        verbs[SERVICES] |= dict.fromkeys(("create", "patch", "delete"))
    rules = [_rule(each, *listed) for each, listed in verbs.items()]
    return new_object(CLUSTER_ROLES, WORKER_ROLE, rules=[*rules, exec_rule()] if allows_exec else rules)


def exec_rule() -> Json:
    """SPDY needs `create`. A WebSocket needs `get`, and on newer API servers both."""
    return {"apiGroups": [""], "resources": [action.resource.plural for action in Action], "verbs": ["get", "create"]}


def copier_role() -> Json:
    """In addition, on a worker to which the hub copies what jobs name."""
    # It deletes none, but OpenShift lets only those who may do that change an object's owners.
    copies = [_rule(resource, "get", "create", "patch", "delete") for resource in COPIED]
    return new_object(CLUSTER_ROLES, "federation-hub-copier", rules=[_rule(NAMESPACES, "create"), *copies])


def copy_reader_role() -> Json:
    """On the manager, to be bound in each namespace from which it may copy."""
    return new_object(CLUSTER_ROLES, COPY_READER, rules=[_rule(resource, "get") for resource in COPIED])


def dumped(role: Json) -> str:
    return yaml.safe_dump(role, sort_keys=False, default_flow_style=None)
