"""One tenant asks for much, and the others do not notice."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import psycopg
import requests

from hub.api import resources
from hub.api.aggregated import backlog
from hub.api.aggregated.reports import JOB_REPORTS
from hub.api.resources import JOBS, WORKLOADS
from hub.sandbox.layout import MANAGER
from hub.server.backlog.changes import CHANGES_PER_USER
from hub.server.reports.logs import LOGS_PER_USER
from tests.support.actors.kube import Kube, RefusedError
from tests.support.fleets import sabotage
from tests.support.objects import manifests
from tests.support.waiting import eventually


def test_I_4_a_job_that_names_many_secrets_starts_and_another_team_does_not_wait_for_it(
    team, proxy, plain_fleet, manager
):
    """Looking for all of them takes longer than a find is believed."""
    proxy.delay = 0.15
    queue = team.queue(workers=[team.name])
    job = manifests.job("secretive", team.name)
    job["spec"]["template"]["spec"]["containers"][0]["envFrom"] = [{"secretRef": {"name": f"s{n}"}} for n in range(800)]
    manager.create(JOBS, job)
    team.reaches("secretive", "reserved")
    with plain_fleet.team() as other:
        other.make(resources.LOCAL_QUEUES, "queue", spec={"clusterQueue": queue})
        other.submit("small")
        other.completes("small")
        team.completes("secretive")
        ((small,), (large,)) = other.rows("attempts", "small", "id"), team.rows("attempts", "secretive", "id")
    assert small["started_at"] < large["assigned_at"]


def test_I_5_each_user_has_a_share_of_the_logs_and_is_told_when_it_is_used_up(team, sandbox):
    team.queue()
    (pod,) = team.run("train").list(resources.PODS, team.name)

    def follow(user):
        url = sandbox.server(MANAGER) + JOB_REPORTS.path(team.name, "train", "log")
        query = {"pod": pod["metadata"]["name"], "container": "c", "follow": "true"}
        headers = {"Authorization": f"Bearer {sandbox.secrets['admin']}", "Impersonate-Group": "system:masters"}
        headers["Impersonate-User"] = user
        return stack.enter_context(session.get(url, params=query, headers=headers, stream=True, timeout=30))

    with requests.Session() as session, ExitStack() as stack:
        session.trust_env, session.verify = False, str(sandbox.authority)
        eventually(lambda: follow("greedy").ok)
        assert all(follow("greedy").ok for _ in range(LOGS_PER_USER - 1))
        refused = follow("greedy")
        assert refused.status_code == 429
        assert refused.json()["message"] == f"you already have {LOGS_PER_USER} logs open, which is one user's share"
        assert follow("modest").ok


def test_I_5_one_users_changes_to_the_backlog_hold_up_no_other_order(team, sandbox, command, tmp_path, sql):
    team.queue({"cpu": 0})
    (file := tmp_path / "job.json").write_text(json.dumps(manifests.job("sweep", team.name)))
    command("submit", "-f", file, "--count=300", "--name=sweep", "-n", team.name)
    eventually(lambda: team.row("sweep-99"))

    def retry():
        with Kube(sandbox, MANAGER) as manager:
            try:
                manager.request(
                    "POST", backlog.CHANGES.path(team.name), {"spec": {"action": "retry", "submission": "sweep"}}
                )
            except RefusedError as error:
                return error.message
            return "done"

    with ThreadPoolExecutor(10) as pool, psycopg.connect(sandbox.database_url) as obstacle:
        obstacle.execute("LOCK TABLE hub.orders IN EXCLUSIVE MODE")
        answers = [pool.submit(retry) for _ in range(CHANGES_PER_USER + 3)]
        eventually(lambda: sum(each.done() for each in answers) == 3)
        obstacle.commit()
        assert "no job is held back" in command("gc", "--dry-run").out
    share = f"you already have {CHANGES_PER_USER} changes to the backlog under way, which is one user's share"
    assert sorted(each.result() for each in answers) == ["done"] * CHANGES_PER_USER + [share] * 3
    command("backlog", "cancel", "-s", "sweep", "-n", team.name)


def test_I_6_nothing_stays_in_memory_of_jobs_that_have_gone(team, hub, manager, workers, tmp_path):
    """A worker lacks the namespace, and one job that waits for it keeps the hub looking."""
    hub.start(sabotage=partial(sabotage.count_on_order, counts := tmp_path / "counts", team.name))
    workers["worker2"].delete(resources.NAMESPACES, team.name)
    team.queue(workers=["worker2"])
    team.submit("stays")
    eventually(lambda: f"Namespace {team.name}" in team.waiting_message("stays"))

    def in_memory():
        counts.unlink(missing_ok=True)
        hub.signal(signal.SIGUSR1)
        return json.loads(eventually(lambda: counts.exists() and counts.read_text()))

    before, names = in_memory(), [f"goes-{number}" for number in range(20)]
    for name in names:
        team.submit(name, pod={"nodeSelector": {team.name: name}})
    eventually(lambda: len(manager.list(WORKLOADS, team.name)) == 21)
    assert in_memory()["PodSet"] >= 20
    for name in names:
        manager.delete(JOBS, name, team.name)

    def is_as_before():
        now = in_memory()
        assert now.keys() == {"Key"} and now["Key"] < before["Key"] + 10, now
        return True

    eventually(is_as_before)
