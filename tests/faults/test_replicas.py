"""Several hubs on one database. How fast one takes over is measured in `make bench-takeover`."""

import signal

import psycopg
import pytest

from hub.api.resources import JOBS
from hub.sandbox import control
from tests.support.fleets import sabotage
from tests.support.servers import postgres
from tests.support.waiting import eventually


def lead(fleet, replica, **options):
    """Makes `replica` the leader. The fleet's own hub, which serves the webhooks, stands by."""
    replica.start(until="standing by", **options)
    fleet.hub.stop()
    eventually(lambda: replica.logged("ready for work"))
    fleet.hub.start(until="standing by", **options)


def test_a_leader_that_is_told_to_stop_gives_up_the_lease_and_one_that_is_killed_loses_it(team, fleet, replica):
    team.queue(workers=["worker1"])
    team.run("running")
    fleet.hub.stop()
    assert fleet.sql("SELECT * FROM hub.lease") == []
    replica.start()
    fleet.hub.start(until="standing by")
    assert "no job is held back" in fleet.hub.command("gc", "--dry-run").stdout

    team.submit("before", "sleep 1")
    replica.kill()
    team.submit("after")
    team.completes("before", "after")
    assert (team.started_pods(), team.attempts("running")) == (["after", "before", "running"], [("worker1", None)])


@pytest.mark.parametrize(
    ("fault", "lists"), [(None, 1), (sabotage.stall_the_first_watch_on_jobs, 2)], ids=["current", "behind"]
)
def test_a_standby_leads_with_the_jobs_that_it_has_watched_unless_it_is_behind(team, fleet, replica, fault, lists):
    replica.start(until="listed the manager's jobs", sabotage=fault)
    team.queue(workers=["worker1"])
    team.run("running")
    fleet.hub.stop()
    eventually(lambda: replica.logged("ready for work"))
    assert len(replica.logged("listed the manager's jobs")) == lists

    fleet.hub.start(until="standing by")
    team.submit("next")
    team.completes("next")
    assert (team.started_pods(), team.attempts("running")) == (["next", "running"], [("worker1", None)])


def test_F_26_a_leader_that_wakes_after_its_successor_has_finished_its_jobs_starts_nothing(team, fleet, replica):
    team.queue({"cpu": 6}, workers=["worker1"])
    lead(fleet, replica)
    names = [f"job{number:02}" for number in range(12)]
    for name in names:
        team.submit(name)
    replica.signal(signal.SIGSTOP)
    team.completes(*names)
    eventually(lambda: not team.remote(JOBS))

    replica.signal(signal.SIGCONT)
    eventually(lambda: replica.logged("not leading") and len(replica.logged("standing by")) == 2)
    team.submit("last")
    team.completes("last")
    eventually(lambda: not team.remote(JOBS))
    assert team.started_pods() == [*names, "last"]


def test_two_replicas_work_through_pgbouncer_and_a_restart_behind_it(team, fleet, replica):
    team.queue(workers=["worker1"])
    with postgres.pgbouncer(fleet.sandbox) as url:
        lead(fleet, replica, database_url=url)
        team.run("running")
        names = [f"job{number}" for number in range(9)]
        for name in names[:3]:
            team.submit(name)
        control.start_process(fleet.sandbox, "postgres")
        for name in names[3:]:
            team.submit(name)
        team.completes(*names)
        assert (team.started_pods(), team.attempts("running")) == ([*names, "running"], [("worker1", None)])
        replica.stop()
        fleet.hub.stop()


def test_the_roles_run_apart_and_jobs_are_accepted_while_the_leader_stands_still(team, fleet, replica):
    fleet.hub.start(role="api", until="serving")
    eventually(lambda: fleet.hub.get("/readyz").ok)
    assert fleet.sql("SELECT * FROM hub.lease") == []
    replica.start(role="leader")
    assert (replica.get("/readyz").ok, replica.logged("serving")[0]["https"]) == (True, None)
    team.queue(workers=["worker1"])
    team.submit("first", "echo 42")
    team.completes("first")
    assert "no job is held back" in fleet.hub.command("gc", "--dry-run").stdout
    assert fleet.hub.command("logs", "first", "-n", team.name).stdout.endswith("42\n")

    replica.signal(signal.SIGSTOP)
    team.submit("second")
    assert fleet.manager.get(JOBS, "second", team.name)["spec"]["suspend"]
    replica.signal(signal.SIGCONT)
    team.completes("second")
    assert not fleet.hub.logged("leading")


def test_an_api_replica_that_is_too_old_for_the_schema_exits(fleet, replica, empty_database):
    with psycopg.connect(empty_database) as connection:
        connection.execute("CREATE SCHEMA hub")
        connection.execute("CREATE TABLE hub.alembic_version AS SELECT '9999' AS version_num")
        connection.execute("CREATE TABLE hub.settings (name text, value text)")
    replica.start(role="api", database_url=empty_database, until=None)
    eventually(lambda: not replica.is_running)
    assert "revision 9999, which is newer than this hub" in replica.all_output()
