"""The hub and its database stop, crash and come back."""

import random
import signal

from hub.api.resources import JOBS, PODS
from hub.sandbox import control
from tests.support.actors.kube import is_true
from tests.support.fleets import sabotage
from tests.support.waiting import eventually


def test_killed_again_and_again_during_100_jobs_every_job_completes_and_ran_once(team, hub, manager, sql):
    """Each kill comes after a different number of transitions, so it lands at another point of the work."""
    rng = random.Random(2)
    team.queue({"cpu": 25})
    names = [f"job{number:03}" for number in range(100)]

    def transitions():
        return sql("SELECT count(*) FROM report.transitions WHERE namespace = %s", team.name)[0]["count"]

    def completed():
        return sum(is_true(job, "Complete") for job in manager.list(JOBS, team.name))

    def crash():
        hub.kill()
        # Saves the test the wait for the lease to run out, which the next test covers.
        sql("UPDATE hub.lease SET expires_at = now()")
        hub.start()

    for submitted in range(10, 101, 10):
        for name in names[submitted - 10 : submitted]:
            team.submit(name, f"sleep {rng.choice([0, 1, 2])}")
        target = transitions() + rng.randint(0, 20)
        eventually(lambda target=target, submitted=submitted: transitions() >= target or completed() == submitted)
        crash()
    eventually(lambda: completed() == len(names), 120)

    assert team.started_pods() == names
    assert manager.list(PODS, team.name) == []
    outcomes = sql("SELECT outcome, count(*) FROM report.attempts WHERE namespace = %s GROUP BY 1", team.name)
    assert outcomes == [{"outcome": "succeeded", "count": 100}]
    eventually(lambda: not team.remote(JOBS))
    eventually(lambda: not sql("SELECT 1 FROM hub.workloads WHERE namespace = %s AND NOT closed", team.name))


def test_F_1_a_job_with_a_ttl_of_zero_that_ends_while_the_hub_is_dead_ran_once(team, hub):
    team.queue()
    worker = team.run("train", "sleep 3", ttlSecondsAfterFinished=0)
    hub.kill()
    eventually(lambda: is_true(worker.get(JOBS, "train", team.name), "Complete"))
    hub.start()
    team.reaches("train", "succeeded")
    eventually(lambda: team.job("train") is None and team.workload("train") is None)
    assert team.started_pods() == ["train"]


def test_F_2_finished_jobs_neither_run_again_nor_hold_quota_after_a_restart(team, hub):
    team.queue({"cpu": 2})
    team.submit("good")
    team.submit("bad", "exit 1")
    eventually(lambda: len(team.started_pods()) == 2 and not team.remote(JOBS))
    hub.start()
    team.submit("next", requests={"cpu": 2})
    team.completes("next")
    assert team.started_pods() == ["bad", "good", "next"]


def test_a_job_deleted_while_the_hub_is_down_is_stopped_when_it_returns(team, hub, manager):
    team.queue()
    team.run("train")
    hub.stop()
    manager.delete(JOBS, "train", team.name, "Foreground")
    hub.start()
    eventually(lambda: not team.remote(PODS) and team.job("train") is None)


def test_a_database_outage_stops_no_job_and_refuses_no_submission(team, hub, sandbox):
    team.queue()
    worker = team.run("running")
    control.stop_process(sandbox, "postgres")
    try:
        (complaint, *_) = eventually(lambda: hub.logged("not leading"))
        assert f"cannot use the database at 127.0.0.1:{sandbox.ports['postgres']}" in complaint["error"]
        assert hub.get("/readyz").ok
        assert team.submit("meanwhile")["spec"]["suspend"]
    finally:
        control.start_process(sandbox, "postgres")
    team.completes("meanwhile")
    assert team.attempts("running") == [(worker.name, None)]
    assert team.started_pods() == ["meanwhile", "running"]


def test_sigterm_ends_the_hub_although_its_database_fails_just_then(hub):
    hub.start(sabotage=sabotage.lose_the_database_while_stopping)
    hub.signal(signal.SIGTERM)
    assert hub.exit_status() == 0


def test_F_12_on_an_empty_database_running_work_is_adopted(team, hub, empty_database, manager):
    team.queue({"cpu": 1})
    team.run("running")
    hub.start(database_url=empty_database)
    team.submit("next")
    eventually(lambda: "insufficient unused quota" in team.waiting_message("next"))
    assert team.started_pods() == ["running"]
    assert len(team.remote(PODS)) == 1

    manager.delete(JOBS, "running", team.name)
    team.completes("next")


def test_a_database_of_another_origin_stops_the_hub(hub):
    hub.start({"multiKueue": {"origin": "another"}}, until="error:")
    assert hub.logged("the database belongs to origin 'multikueue', but this hub's is 'another'")
    assert hub.exit_status() == 1
