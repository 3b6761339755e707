"""A manager with the controllers that act on Nodes. They take a minute to give a Node up."""

import pytest

from hub.api import resources
from hub.api.resources import NODES, PODS
from hub.sandbox.layout import MANAGER, Shape
from tests.support.actors.kube import condition, is_true
from tests.support.fleets import queued_pods, virtual_nodes
from tests.support.fleets.fleet import Fleet
from tests.support.fleets.virtual_nodes import is_untouched, name, node_of, running_stand_in, uid
from tests.support.objects import manifests
from tests.support.waiting import eventually

pytestmark = pytest.mark.long

DAEMON_SETS = resources.Resource("apps", "v1", "DaemonSet", "daemonsets", namespaced=True)


@pytest.fixture
def fleet(tmp_path_factory):
    shape = Shape(hub=False, virtual_nodes=True)
    with Fleet.started(shape, tmp_path_factory) as started, virtual_nodes.switched_on(started):
        yield started


def work_on(worker, team, manager):
    """A stand-in and a queued Pod."""
    team.queue(name=worker, workers=[worker])
    team.run(worker, queue=worker)
    manager.create(PODS, queued_pods.pod(worker, team.name, "sleep infinity", queue=worker))
    eventually(lambda: is_true(manager.get(PODS, worker, team.name), "Ready"))
    return [running_stand_in(team, manager, worker), manager.get(PODS, worker, team.name)]


def test_no_daemon_lands_and_nothing_is_evicted_while_the_hub_is_down(fleet):
    manager, controllers = fleet.manager, fleet.sandbox.log(f"{MANAGER}-controller-manager")
    with fleet.team(clean_up=False) as team:
        pods = {worker: work_on(worker, team, manager) for worker in fleet.workers}
        template = manifests.pod_template(requests={}, restartPolicy="Always", tolerations=[{"operator": "Exists"}])
        template |= {"metadata": {"labels": {"app": "agent"}}}
        template["spec"]["priorityClassName"] = "system-node-critical"
        team.make(DAEMON_SETS, spec={"selector": {"matchLabels": {"app": "agent"}}, "template": template})

        def verdicts():
            agents = manager.list(PODS, team.name, labelSelector="app=agent")
            return [condition(each, "PodScheduled").get("reason") for each in agents]

        eventually(lambda: verdicts() == ["Unschedulable"] * 2)

        fleet.hub.stop()
        manager.delete(NODES, node_of("worker1"))
        taints = [{"key": "example.com/out", "effect": "NoExecute"}]
        manager.patch(NODES, node_of("worker2"), {"spec": {"taints": taints}})
        eventually(lambda: condition(manager.get(NODES, node_of("worker2")), "Ready")["status"] == "Unknown", 120)
        # The pod garbage collector has tried.
        eventually(lambda: 'pods \\"worker1\\" is forbidden' in controllers.read_text(), 120)
        assert manager.list(resources.EVENTS, team.name, fieldSelector="reason=TaintManagerEviction")

        fleet.hub.start()
        virtual_nodes.until_shown(fleet)
        for worker, before in pods.items():
            for pod in before:
                now = eventually(lambda pod=pod: is_true(p := manager.get(PODS, name(pod), team.name), "Ready") and p)
                assert (uid(now), "deletionTimestamp" in now["metadata"]) == (uid(pod), False)
                assert is_untouched(fleet.workers[worker], pod)


def test_switching_off_and_uninstalling_leave_nothing_and_stop_nothing(fleet):
    manager, worker = fleet.manager, fleet.workers["worker1"]
    with fleet.team(clean_up=False) as team:
        shown, _ = work_on("worker1", team, manager)
        fleet.hub.start({"virtualNodes": {"enable": False}})
        eventually(lambda: not manager.list(NODES))
        manager.delete(PODS, "worker1", team.name)
        eventually(lambda: not manager.list(PODS, team.name) and not manager.list(resources.ADMISSION_POLICIES), 90)

        fleet.hub.start()
        running_stand_in(team, manager, "worker1")
        # The hub runs on, and sees its stand-in go.
        said = fleet.run("uninstall")
        assert "deleted 1 stand-in pods" in said and f"deleted Node {node_of('worker2')}" in said
        fleet.hub.stop()
        assert is_untouched(worker, shown)
