"""Widening the narrow role that the hub has on the sandbox's queued workers."""

from contextlib import contextmanager

from hub.api import keys
from hub.api.resources import CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, MULTIKUEUE_CLUSTERS
from tests.support.waiting import eventually

_ROLE = "widened"


@contextmanager
def granted(fleet, worker, rights):
    """`rights` has the verbs for each resource. The hub reads its role anew as an annotation makes it reconnect."""

    def reconnect(kind, is_allowed):
        resource, verbs = next(iter(rights.items()))
        with worker.as_user(worker.hub_user) as as_the_hub:
            eventually(lambda: as_the_hub.may(verbs[0], resource.group, resource.plural) == is_allowed)
        connected = len(fleet.hub.logged("ready for work"))
        fleet.manager.patch(MULTIKUEUE_CLUSTERS, worker.name, {"metadata": {"annotations": {keys.WORKER_KIND: kind}}})
        eventually(lambda: len(fleet.hub.logged("ready for work")) > connected)

    rules = [{"apiGroups": [each.group], "resources": [each.plural], "verbs": verbs} for each, verbs in rights.items()]
    role, user = {"kind": "ClusterRole", "name": _ROLE}, {"kind": "User", "name": worker.hub_user}
    worker.create(CLUSTER_ROLES, {"metadata": {"name": _ROLE}, "rules": rules})
    worker.create(CLUSTER_ROLE_BINDINGS, {"metadata": {"name": _ROLE}, "roleRef": role, "subjects": [user]})
    try:
        reconnect("Queued", True)
        yield
    finally:
        for each in (CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES):
            worker.delete(each, _ROLE)
        reconnect(None, False)
