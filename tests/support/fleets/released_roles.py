"""The rights that the previous release asked for. A worker may still have no others."""

from contextlib import contextmanager
from itertools import product

from hub.api.resources import CLUSTER_ROLES
from hub.install.worker_role import worker_role
from tests.support.waiting import eventually


def _rules(*rows):
    return [{"apiGroups": [group], "resources": names.split(), "verbs": verbs.split()} for group, names, verbs in rows]


_ON_JOBS = "list watch get create patch delete"
WORKER = _rules(
    ("batch", "jobs", _ON_JOBS),
    ("jobset.x-k8s.io", "jobsets", _ON_JOBS),
    ("kubeflow.org", "pytorchjobs tfjobs xgboostjobs paddlejobs jaxjobs mpijobs", _ON_JOBS),
    ("trainer.kubeflow.org", "trainjobs", _ON_JOBS),
    ("trainer.kubeflow.org", "clustertrainingruntimes trainingruntimes", "get"),
    ("ray.io", "rayjobs rayclusters", _ON_JOBS),
    ("workload.codeflare.dev", "appwrappers", _ON_JOBS),
    ("", "nodes", "list watch"),
    ("", "pods", "list watch delete"),
    ("", "events", "list"),
    ("", "pods/log namespaces serviceaccounts persistentvolumeclaims configmaps", "get"),
    ("scheduling.k8s.io", "priorityclasses", "get"),
    ("node.k8s.io", "runtimeclasses", "get"),
    ("kueue.x-k8s.io", "workloads", _ON_JOBS),
    ("kueue.x-k8s.io", "workloads/status", "patch"),
    ("kueue.x-k8s.io", "clusterqueues localqueues", "list watch"),
)
COPIER = {
    "metadata": {"name": "released-copier"},
    "rules": _rules(("", "namespaces", "create"), ("", "configmaps secrets", "get create patch")),
}


def with_released_role(fleet, worker, config=None):
    return with_role(fleet, worker, WORKER, ("get", "", "services"), config)


def without(fleet, worker, *rights, config=None):
    """Today's role, less these rights. Each is a verb, a group and a resource."""
    rules = [
        {"apiGroups": [group], "resources": [name], "verbs": [verb]}
        for rule in worker_role()["rules"]
        for verb, group, name in product(rule["verbs"], rule["apiGroups"], rule["resources"])
        if (verb, group, name) not in rights
    ]
    return with_role(fleet, worker, rules, rights[0], config)


@contextmanager
def with_role(fleet, worker, rules, lacking, config):
    """The hub is started again both times, so that it knows its rights."""

    def give(rules, config, *, allowed):
        worker.patch(CLUSTER_ROLES, worker.hub_role, {"rules": rules})
        with worker.as_user(worker.hub_user) as as_the_hub:
            eventually(lambda: as_the_hub.may(*lacking) == allowed)
        fleet.hub.start(config)
        fleet.until_connected()

    try:
        give(rules, config, allowed=False)
        yield
    finally:
        give(worker_role()["rules"], None, allowed=True)
