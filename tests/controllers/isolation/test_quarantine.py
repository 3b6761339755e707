"""Whatever goes wrong with one workload costs only that workload."""

import pytest

from hub.api import keys
from hub.api.resources import EVENTS, JOBS, WORKLOADS
from tests.support.actors.kube import RefusedError
from tests.support.actors.kueue import PAST_THE_WEBHOOKS
from tests.support.fleets import sabotage
from tests.support.objects import manifests
from tests.support.waiting import eventually

STAGES = {
    "parsing": "a bug in parsing",
    "stepping": "a bug in stepping",
    "resting": "has not come to rest",
    "scheduling": "a bug in scheduling",
    "encoding": "a bug in encoding",
    "acting": "a bug in acting",
}


@pytest.fixture
def team(plain_fleet):
    """Unlike the usual one, it lets the hub log a traceback."""
    with plain_fleet.team() as made:
        yield made


def is_set_aside(team, name, state="inadmissible"):
    row = team.row(name)
    return (row.get("state"), row.get("reason")) == (state, "InternalError") and row["message"]


def test_I_1_an_error_in_any_stage_sets_one_workload_aside_until_it_is_edited(team, hub_process, manager, command):
    hub_process.start(sabotage=sabotage.fail_by_label)
    team.queue({"cpu": 1}, queueingStrategy="StrictFIFO")
    for stage in STAGES:
        team.submit(stage, labels={"fails": stage})
    team.submit("ordinary")
    team.completes("ordinary")

    for stage, why in STAGES.items():
        assert why in eventually(lambda stage=stage: is_set_aside(team, stage))
    status = command("status", "-n", team.name).out
    assert all(f"job {team.name}/{stage}" in status for stage in STAGES)
    assert "a bug in stepping" in command("explain", "stepping", "-n", team.name).out
    told = {"fieldSelector": "reason=Inadmissible"}
    eventually(lambda: {e["involvedObject"]["name"] for e in manager.list(EVENTS, team.name, **told)} >= set(STAGES))
    assert {entry["job"] for entry in hub_process.logged("set aside")} == set(STAGES)

    for stage in STAGES:
        manager.patch(JOBS, stage, {"metadata": {"labels": {"fails": None}}}, team.name, **PAST_THE_WEBHOOKS)
    team.completes(*STAGES)
    assert team.started_pods() == sorted([*STAGES, "ordinary"])
    assert not hub_process.logged("not leading")


def test_I_1_a_job_that_runs_is_left_running_and_can_be_deleted(team, hub_process, manager):
    hub_process.start(sabotage=sabotage.fail_by_label)
    team.queue()
    worker = team.run("train")
    manager.patch(JOBS, "train", {"metadata": {"labels": {"fails": "parsing"}}}, team.name, **PAST_THE_WEBHOOKS)
    eventually(lambda: is_set_aside(team, "train", "running"))
    assert team.attempts("train") == [(worker.name, None)]
    manager.delete(JOBS, "train", team.name, "Foreground")
    eventually(lambda: not (team.remote(JOBS) or team.workload("train") or manager.list(JOBS, team.name)))


def test_I_1_an_error_that_belongs_to_no_workload_ends_a_term_and_not_the_process(team, hub_process):
    hub_process.start(sabotage=sabotage.fail_the_first_term, until="unexpected error")
    team.queue()
    team.submit("train")
    team.completes("train")


def test_I_2_a_row_that_postgres_refuses_sets_its_workload_aside_and_the_rest_commit(team, hub_process, manager):
    hub_process.ensure_default()
    team.queue(check=None, name="here")
    team.queue()
    team.submit("train", queue="here")
    eventually(lambda: not team.job("train")["spec"]["suspend"])
    hub_process.stop()
    incompressible = "".join(f"{pow(7, number, 2**61 - 1):015x}" for number in range(30, 430))
    forged = {"metadata": {"annotations": {keys.ATTEMPT: incompressible}}}
    manager.patch(JOBS, "train", forged, team.name, **PAST_THE_WEBHOOKS)
    same_batch = manifests.job("ordinary", team.name, suspend=True, managedBy=keys.MULTIKUEUE)
    manager.create(JOBS, same_batch, **PAST_THE_WEBHOOKS)

    hub_process.start()
    team.completes("ordinary")
    (logged,) = hub_process.logged("set aside")
    assert (logged["job"], "Postgres refuses" in logged["error"]) == ("train", True)
    assert "InternalError" in [row["reason"] for row in team.rows("transitions", "train", "id")]
    assert not hub_process.logged("not leading")


def test_I_8_a_workload_at_the_limit_of_etcd_is_deleted_with_its_job(team, hub_process, manager):
    """An earlier release made it, as this one refuses such a job."""
    hub_process.stop()
    job = manifests.job("large", team.name, suspend=True, managedBy=keys.MULTIKUEUE)
    job["metadata"]["labels"][keys.PREBUILT_WORKLOAD] = "large"
    owner = manifests.controlled_by(manager.create(JOBS, job, **PAST_THE_WEBHOOKS))

    def is_stored(size, name, **metadata):
        workload = manifests.workload(name, team.name, metadata=metadata, queueName="queue")
        workload["spec"]["podSets"][0]["template"]["spec"]["padding"] = "x" * size
        try:
            return manager.create(WORKLOADS, workload, **PAST_THE_WEBHOOKS)
        except RefusedError:
            return None

    held = {"finalizers": [keys.IN_USE], "ownerReferences": [owner]}
    size = next(size for size in range(3 * 2**19 - 600, 0, -50) if is_stored(size, "large", **held))
    assert size > 1_570_000
    with pytest.raises(RefusedError, match="too large"):
        manager.delete(WORKLOADS, "large", team.name)

    hub_process.start()
    team.reaches("large", "inadmissible")
    manager.delete(JOBS, "large", team.name)
    eventually(lambda: not manager.list(WORKLOADS, team.name))
