"""What `hub wait` must not wait for."""

import pytest

from hub.api import keys
from hub.api.resources import CLUSTER_QUEUES, JOBS, LOCAL_QUEUES
from hub.server.reports.job_list.outcomes import _is_over
from tests.support.objects import manifests
from tests.support.waiting import eventually


def test_a_submission_is_over_once_dead_ends_have_stalled_the_rest(ada, team, manager):
    queue = team.queue()
    manager.patch(CLUSTER_QUEUES, queue, {"metadata": {"annotations": {f"{keys.HUB}/max-time-limit": "1h"}}})
    ada.create("scout", "sleep infinity", activeDeadlineSeconds=7200)
    ada.hub("wait", "scout", "--timeout", "60s", status=125)
    ada.submit("long", 250, activeDeadlineSeconds=7200)
    said = ada.hub("wait", "-s", "long", "--timeout", "90s", status=125).err
    assert "inadmissible (TimeLimitTooLong)" in said and "inadmissible (InBacklog)" in said
    ada.empty_backlog()


GROUPS = {
    "dead end": {"state": "inadmissible", "reason": "TimeLimitTooLong", "inBacklog": False},
    "running": {"state": "running", "reason": "Started", "inBacklog": False},
    "hindered": {"state": "inadmissible", "reason": "InBacklog", "inBacklog": True},
    "in line": {"state": "pending", "reason": "InBacklog", "inBacklog": True},
    "restored": {"state": "inadmissible", "reason": "HeldInBacklog", "inBacklog": True},
    "unmet": {"state": "suspended", "reason": "DependencyFailed", "inBacklog": True},
}


@pytest.mark.parametrize(
    "others",
    [(), ("unmet",), ("dead end", "running"), ("dead end", "in line"), ("dead end", "restored")],
    ids=str,
)
def test_hindered_jobs_are_waited_for_unless_only_dead_ends_are_ahead(others):
    assert not _is_over({"unfinished": [GROUPS[each] for each in ("hindered", *others)]})


def test_a_job_that_will_never_be_recorded_is_an_error(ada, team, manager, command):
    team.queue()
    parent = ada.create("parent", annotations={keys.HOLD: "true"})
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "parent", "controller": True}
    child = ada.job("child")
    child["metadata"]["ownerReferences"] = [owner | {"uid": parent["metadata"]["uid"]}]
    ada.kube.create(JOBS, child)
    assert "runs on the quota of the job that owns it" in ada.hub("wait", "child", "--timeout", 0, status=1).err

    outside = manifests.job(team.name, "kube-system", "exit 0", suspend=True)
    manager.create(JOBS, outside)
    team.make(LOCAL_QUEUES, team.name, namespace="kube-system", spec={"clusterQueue": team.name})
    try:
        run = ("run", "-d", "--image=busybox", "-q", team.name, "-n", "kube-system")
        assert "nothing was created: the hub does not queue this Job" in command(*run, status=1).err
        said = command("wait", team.name, "-n", "kube-system", "--timeout", 0, status=1).err
        assert "the hub does not manage namespace kube-system" in said
    finally:
        manager.delete(JOBS, team.name, "kube-system")
    eventually(lambda: not manager.get(JOBS, team.name, "kube-system"))
