"""From a release to today's code and back, under jobs in every state, with both replicas together each way."""

import json
import os
import subprocess

import pytest
import requests
from prometheus_client.parser import text_string_to_metric_families

from hub.api import resources
from hub.api.extensions import annotations
from hub.api.resources import JOBS, PODS, RESOURCE_FLAVORS
from hub.sandbox import fleet_objects
from hub.sandbox.control import free_ports
from hub.sandbox.layout import Shape
from tests.releases.released import TODAY
from tests.support.actors.kube import is_true
from tests.support.fleets import chart
from tests.support.fleets.fleet import Fleet
from tests.support.fleets.hub_process import account_kubeconfig
from tests.support.objects import manifests
from tests.support.servers.tunnels import Relay
from tests.support.waiting import eventually

CONFIG = {"backlog": {"window": 1}, "metrics": {"enableClusterQueueResources": True}}
HISTORY = ("workloads", "attempts", "transitions")


class Replica:
    def __init__(self, tree, fleet, directory):
        self.https, self._http = free_ports(2)
        self._log = directory / f"hub-{self.https}.log"
        (config := directory / "config.json").write_text(json.dumps(CONFIG))
        addresses = (f"--https-address=127.0.0.1:{self.https}", f"--http-address=127.0.0.1:{self._http}")
        found_by = {
            "KUBECONFIG": str(account_kubeconfig(fleet.sandbox)),
            "HUB_DATABASE_URL": fleet.sandbox.database_url,
        }
        with self._log.open("w") as log:
            command = [*tree.command, "serve", f"--config={config}", *addresses]
            self._process = subprocess.Popen(
                command, env=os.environ | tree.environment | found_by, stdout=log, stderr=log
            )

    def until(self, text):
        eventually(lambda: text in self._log.read_text() or self._process.poll() is not None)
        assert text in self._log.read_text()

    def metrics(self):
        """Each with the names of its labels."""
        text = requests.get(f"http://127.0.0.1:{self._http}/metrics", timeout=30).text
        families = [
            each for each in text_string_to_metric_families(text) if each.name.startswith(("kueue", "federation"))
        ]
        series = {(sample.name, *sorted(sample.labels)) for family in families for sample in family.samples}
        return series | {(family.name, family.type) for family in families}

    def stop(self):
        self._process.terminate()
        assert self._process.wait(30) == 0
        assert "Traceback" not in self._log.read_text()


class Installation:
    """The API server calls the hub through a relay, which stands for the Service."""

    def __init__(self, fleet, service, directory):
        self.replicas = []
        self._fleet, self._service, self._directory = fleet, service, directory

    def hub(self, tree, *words):
        return tree.hub(self._fleet.sandbox.kubeconfig(), *words)

    def apply(self, tree):
        self.hub(tree, "install", f"--url=https://127.0.0.1:{self._service.port}")
        roles = chart.helm("template", "hub", tree.root / "deploy/chart", "--show-only=templates/hub-roles.yaml")
        self._fleet.kubectl("apply", "-f-", text=roles.stdout)

    def start(self, tree):
        self.replicas.append(Replica(tree, self._fleet, self._directory))
        return self.replicas[-1]

    def route_to(self, replica):
        replica.until("serving")
        self._service.target = replica.https


@pytest.fixture
def fleet(tmp_path_factory):
    with Fleet.bare(Shape(workers=1, hub=False), tmp_path_factory) as bare:
        yield bare


@pytest.fixture
def installation(fleet, tmp_path):
    with Relay(target=1) as service:
        yield (made := Installation(fleet, service, tmp_path))
        for replica in made.replicas:
            replica.stop()


def report_columns(fleet):
    query = "SELECT table_name, column_name, data_type, ordinal_position FROM information_schema.columns"
    return {tuple(row.values()) for row in fleet.sql(f"{query} WHERE table_schema = 'report'")}


def without_new_fields(now, then):
    """A view may gain columns, and a report fields. It may gain no rows, and lose nothing."""
    if isinstance(then, dict):
        return {name: without_new_fields(now[name], value) for name, value in then.items()}
    if isinstance(then, list | tuple):
        return type(then)(without_new_fields(*pair) for pair in zip(now, then, strict=True))
    return now


def begin_with(release, installation, fleet):
    """The worker keeps the role that the release gave it."""
    installation.apply(release)
    fleet.use_account()
    installation.route_to(first := installation.start(release))
    first.until("leading")
    for resource, manifest in fleet_objects.manager_objects(fleet.sandbox, chart.HOME):
        if manifest["metadata"]["name"] != "worker1":
            fleet.manager.create(resource, manifest)
    installation.hub(release, "cluster", "add", "worker1", "--context=worker1")
    eventually(lambda: all(is_true(each, "Available") for each in fleet.manager.list(resources.API_SERVICES)))
    return first


def test_nothing_restarts_and_the_history_metrics_and_reports_read_the_same(release, installation, fleet, tmp_path):
    def history(tree):
        rows = [team.rows(view, name, "id") for view in HISTORY for name in ("succeeded", "failed")]
        rows += [team.rows(view, "running", "id") for view in HISTORY[1:]]
        shown = json.loads(installation.hub(tree, "history", "failed", "-n", team.name, "-ojson"))
        return rows, shown, installation.hub(tree, "logs", "succeeded", "-n", team.name)

    def runs(name):
        team.submit(name, queue="free")
        team.completes(name)
        started.append(name)
        assert (team.started_pods(), running_pod()) == (sorted(started), pod)

    def running_pod():
        return fleet.workers["worker1"].list(PODS, team.name, labelSelector="job-name=running")[0]["metadata"]["uid"]

    def seconds_of_cpu(view):
        """In the queue "free", all of whose jobs have ended: the priced ones, all, and their cost at 1 a second."""
        sums = "sum(hours - unpriced_hours) * 3600 AS priced, sum(hours) * 3600 AS used, sum(cost) AS cost"
        query = f"SELECT {sums} FROM report.{view} WHERE cluster_queue = %s AND resource = 'cpu'"
        return fleet.sql(query, f"{team.name}-free")[0]

    def seconds_run():
        attempts = [team.rows("attempts", name, "id")[0] for name in started if name.startswith(("beside", "after"))]
        return pytest.approx(sum((each["ended_at"] - each["started_at"]).total_seconds() for each in attempts))

    def replace(leader, tree):
        installation.apply(tree)
        (successor := installation.start(tree)).until("standing by")
        runs(f"beside-{len(started)}")
        installation.route_to(successor)
        leader.stop()
        successor.until("ready for work")
        runs(f"after-{len(started)}")
        return successor

    old = begin_with(release, installation, fleet)
    with fleet.team(clean_up=False) as team:
        team.queue({"cpu": 1})
        team.queue(name="free")
        team.submit("succeeded", "echo 42")
        team.submit("failed", "exit 3")
        team.reaches("failed", "failed")
        team.run("running")
        team.submit("waiting")
        (file := tmp_path / "job.json").write_text(json.dumps(manifests.job("sweep", team.name)))
        installation.hub(release, "submit", "-f", file, "--count=5", "-n", team.name)
        eventually(lambda: team.row("sweep-0") and len(team.remote(JOBS)) == 1)
        # The release takes a job out of its backlog in a later commit than the one that records its workload.
        eventually(lambda: fleet.sql("SELECT count(*) FROM report.backlog") == [{"count": 4}])
        started, pod = ["failed", "running", "succeeded"], running_pod()
        before, metrics, columns = history(release), old.metrics(), report_columns(fleet)

        new = replace(old, TODAY)
        assert history(release) == history(TODAY)
        assert without_new_fields(history(TODAY), before) == before
        assert len(columns) > 100 and columns <= report_columns(fleet)
        assert len(metrics) > 100
        assert metrics - new.metrics() == set()
        priced = {"metadata": {"annotations": {annotations.PRICES.key: "cpu=3600"}}}
        fleet.manager.patch(RESOURCE_FLAVORS, "sandbox", priced)
        eventually(lambda: fleet.sql("SELECT 1 FROM report.prices"))
        assert seconds_of_cpu("costs") == {"priced": 0, "used": seconds_run(), "cost": None}
        (bill,) = json.loads(installation.hub(TODAY, "usage", "--cost", "-n", team.name, "-ojson"))["items"]
        assert 0 < bill["unpricedHours"] < bill["hours"], "only the job that still runs has a cost"

        replace(new, release)
        assert without_new_fields(history(release), before) == before
        fleet.manager.delete(JOBS, "running", team.name)
        waiting = ["waiting", *(f"sweep-{number}" for number in range(5))]
        team.completes(*waiting)
        assert team.started_pods() == sorted(started + waiting)
        # What the release adds up on the new schema is unpriced, and not free.
        last = team.rows("attempts", started[-1], "id")[0]
        eventually(lambda: fleet.sql("SELECT 1 FROM hub.attempts WHERE id = %s AND settled", last["id"]))
        for view in ("costs", "costs_by_outcome"):
            found = seconds_of_cpu(view)
            assert found["used"] == seconds_run()
            assert float(found["cost"] or 0) == pytest.approx(found["priced"], abs=1e-6)
        assert fleet.sql("SELECT DISTINCT cost FROM report.costs_by_outcome WHERE outcome = 'unknown'") == [
            {"cost": None}
        ]


@pytest.mark.long
def test_old_and_new_replicas_change_the_backlog_together_or_refuse_in_full(release, installation, fleet, tmp_path):
    def mix(*, leader, server):
        """The API server keeps its connections, so the leader must be one that never had any."""
        earlier = list(installation.replicas)
        (leading := installation.start(leader)).until("standing by")
        for replica in earlier:
            replica.stop()
        leading.until("ready for work")
        installation.route_to(installation.start(server))
        eventually(lambda: fleet.outcome("backlog", "list", "-n", team.name)[0] == 0)

    def cancel(*numbers):
        status, said = fleet.outcome("cancel", "-n", team.name, "-s", "sweep", "-l", "no=match")
        assert (status, "older" in said) == (1, True), said
        for tree, number in zip((release, TODAY), numbers, strict=True):
            assert "1 job in" in installation.hub(tree, "backlog", "cancel", f"sweep-{number}", "-n", team.name)

    begin_with(release, installation, fleet)
    with fleet.team(clean_up=False) as team:
        team.queue(stopPolicy="Hold")
        (file := tmp_path / "job.json").write_text(json.dumps(manifests.job("sweep", team.name)))
        installation.hub(release, "submit", "-f", file, "--count=9", "--name=sweep", "-n", team.name)
        installation.apply(TODAY)
        mix(leader=release, server=TODAY)
        cancel(8, 7)
        mix(leader=TODAY, server=release)
        cancel(6, 5)
        query = "SELECT number FROM report.backlog WHERE state = 'cancelled' ORDER BY number"
        assert [row["number"] for row in fleet.sql(query)] == [5, 6, 7, 8]
