from dataclasses import replace

import pytest

from hub.api.resources import CLUSTER_QUEUES, WORKLOADS
from tests.support.objects import manifests
from tests.support.waiting import eventually


@pytest.fixture
def status_with(team, hub, manager):
    def start(gate, max_count):
        visibility = {"clusterQueues": {"maxCount": max_count}, "updateIntervalSeconds": 0.01}
        hub.start({"featureGates": {"QueueVisibility": gate}, "queueVisibility": visibility})
        return lambda: manager.get(replace(CLUSTER_QUEUES, version="v1beta1"), team.name).get("status", {})

    team.queue({"cpu": 0}, check=None)
    for name, priority in (("two", 0), ("one", 100)):
        manager.create(WORKLOADS, manifests.workload(name, team.name, queueName="queue", priority=priority))
    return start


def head(status):
    return [entry["name"] for entry in status.get("pendingWorkloadsStatus", {}).get("clusterQueuePendingWorkload", ())]


@pytest.mark.parametrize("max_count", [0, 2], ids=["VIS_1", "VIS_2"])
def test_with_the_gate_off_there_is_no_snapshot(status_with, team, manager, max_count):
    status = status_with(False, max_count)
    manager.create(WORKLOADS, manifests.workload("three", team.name, queueName="queue"))
    eventually(lambda: status().get("pendingWorkloads") == 3)
    assert "pendingWorkloadsStatus" not in status()


@pytest.mark.parametrize(("max_count", "expected"), [(2, ["one", "two"]), (1, ["one"])], ids=["VIS_3", "VIS_4"])
def test_the_snapshot_has_the_head_of_the_line_until_it_is_switched_off(status_with, hub, max_count, expected):
    status = status_with(True, max_count)
    eventually(lambda: head(status()) == expected)
    hub.start()
    eventually(lambda: "pendingWorkloadsStatus" not in status())
