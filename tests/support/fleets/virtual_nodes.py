"""Virtual nodes, in a fleet that other tests share."""

from contextlib import contextmanager

from hub.api import keys
from hub.api.meta import key_of
from hub.api.resources import NODES, PODS
from hub.controllers.virtual_nodes.guard import policies
from tests.support.actors.kube import RefusedError, is_true
from tests.support.fleets import queued_pods
from tests.support.objects import manifests
from tests.support.waiting import eventually

CONFIG = queued_pods.CONFIG | {"virtualNodes": {"enable": True}}


def node_of(worker):
    return f"{worker}.federation.hub"


def refuses_strangers(manager):
    pod = {"metadata": {"name": "probe", "namespace": "default"}, **manifests.pod_template(nodeName=node_of("any"))}
    try:
        manager.create(PODS, pod, dryRun="All")
    except RefusedError as error:
        return "only the hub puts pods there" in error.message
    return False


def until_shown(fleet):
    eventually(lambda: all(is_true(fleet.manager.get(NODES, node_of(name)), "Ready") for name in fleet.workers))
    eventually(lambda: refuses_strangers(fleet.manager))


@contextmanager
def switched_on(fleet):
    """With queued Pods too."""
    with queued_pods.switched_on(fleet, CONFIG):
        try:
            until_shown(fleet)
            yield fleet
        finally:
            fleet.hub.stop()
            fleet.manager.request("DELETE", NODES.path(), labelSelector=keys.VIRTUAL_NODE)
            for resource, manifest in policies():
                fleet.manager.delete(resource, key_of(manifest).name)


def stand_ins(team, manager, job):
    return manager.list(PODS, team.name, labelSelector=f"job-name={job}")


def running_stand_in(team, manager, job, other_than=None):
    def found():
        running = (pod for pod in stand_ins(team, manager, job) if is_true(pod, "Ready"))
        return next((pod for pod in running if not other_than or uid(pod) != uid(other_than)), None)

    return eventually(found)


def uid(manifest):
    return manifest["metadata"]["uid"]


def name(manifest):
    return manifest["metadata"]["name"]


def is_untouched(worker, pod):
    found = worker.get(PODS, name(pod), pod["metadata"]["namespace"])
    return bool(found and "deletionTimestamp" not in found["metadata"] and found["status"]["phase"] == "Running")
