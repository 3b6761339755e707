"""A rolling upgrade. The next release is this one with one more migration."""

import shutil
from functools import partial

import psycopg

from hub.shipped import shipped
from tests.support.fleets import sabotage
from tests.support.servers.postgres import new_database
from tests.support.waiting import eventually

NEXT = """
from alembic import op

revision, down_revision, usable_from = "next", "{head}", "{head}"


def upgrade():
    op.execute("ALTER TABLE hub.attempts ADD COLUMN novelty text")
    op.execute("ALTER TABLE hub.workloads ADD COLUMN novelty text")
"""


def test_an_upgrade_waits_for_a_long_query_without_stopping_the_old_release_which_then_goes_on(
    team, fleet, replica, tmp_path
):
    def runs(name):
        team.submit(name)
        team.completes(name)

    url, old = new_database(fleet.sandbox.superuser_url), fleet.hub
    old.start(database_url=url)
    team.queue(workers=["worker1"])
    team.submit("running", "sleep infinity")
    eventually(lambda: team.started_pods() == ["running"])

    with psycopg.connect(url, application_name="grafana") as dashboard:
        ((head,),) = dashboard.execute("SELECT version_num FROM hub.alembic_version")
        dashboard.commit()
        dashboard.execute("SELECT count(*) FROM report.workloads")
        scripts = shutil.copytree(shipped("migrations"), tmp_path / "migrations")
        (scripts / "versions/next.py").write_text(NEXT.format(head=head))
        replica.start(database_url=url, until="not leading", sabotage=partial(sabotage.migrate_with, scripts))
        assert f"process {dashboard.info.backend_pid} of role owner_" in replica.logged("not leading")[0]["error"]
        runs("during")
        assert not old.logged("not leading")

        dashboard.commit()
        eventually(lambda: replica.logged("standing by"))
        runs("on-the-new-schema")
        old.start(database_url=url, until="serving")
        eventually(lambda: replica.logged("ready for work") or old.logged("ready for work"))
        replica.stop()
        runs("rolled-back")
        attempts = dashboard.execute("SELECT number, outcome FROM report.attempts WHERE job_name = 'running'")
        assert attempts.fetchall() == [(1, None)]
    assert team.started_pods() == ["during", "on-the-new-schema", "rolled-back", "running"]
