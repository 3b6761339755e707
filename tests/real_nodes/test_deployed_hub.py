"""The hub in its pods. The API server calls it through its Service, over connections that it keeps open."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from hub.api.resources import JOBS, LEASES, PODS
from hub.sandbox.layout import MANAGER
from tests.support.actors.kube import Kube, RefusedError, is_true
from tests.support.fleets.chart import HOME
from tests.support.fleets.virtual_nodes import node_of, running_stand_in
from tests.support.objects import manifests
from tests.support.waiting import eventually

SMALL = {"cpu": "10m"}
_OF_THE_WORKER = f"metadata.name={node_of('worker1')}"


@pytest.fixture
def team(deployed):
    with deployed.fleet.team(clean_up=False) as made:
        made.queue()
        yield made


@contextmanager
def submitting(sandbox, team):
    """One Job after another, and dry runs without a pause, which meet the same webhooks. Yields the Jobs' names."""
    names, refusals, stop = [], [], threading.Event()

    def submit(**query):
        with Kube(sandbox, MANAGER) as manager:
            for number in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
                name = f"{'dry' if query else 'job'}-{number}"
                try:
                    manager.create(JOBS, manifests.job(name, team.name, requests=SMALL), **query)
                except RefusedError as error:
                    refusals.append(error.message)
                    continue
                if not query:
                    names.append(name)
                    eventually(lambda name=name: is_true(manager.get(JOBS, name, team.name), "Complete"), 120)

    with ThreadPoolExecutor() as pool:
        submitters = [pool.submit(submit), *(pool.submit(submit, dryRun="All") for _ in range(2))]
        try:
            yield names
        finally:
            stop.set()
    assert refusals == []
    for submitter in submitters:
        submitter.result()


def test_a_job_runs_and_the_commands_reach_the_hub(deployed, team):
    team.submit("sum", "echo $((6 * 7))", requests=SMALL)
    team.completes("sum")
    eventually(lambda: "42" in deployed.fleet.run("logs", "sum", f"--namespace={team.name}").split())
    assert "worker1" in deployed.fleet.run("status")
    for pod in deployed.pods():
        assert pod["status"]["containerStatuses"][0]["restartCount"] == 0
        assert "Traceback" not in deployed.log(pod["metadata"]["name"])


def test_exec_reaches_a_job_that_runs_on_the_manager(deployed, team):
    team.queue(name="here", check=None)
    team.run("local", "sleep 1000", queue="here", requests=SMALL, pod={"terminationGracePeriodSeconds": 0})
    (pod,) = deployed.fleet.manager.list(PODS, team.name)
    command = ("exec", "local", f"--namespace={team.name}", "--", "sh", "-c", "hostname; exit 3")
    assert deployed.fleet.outcome(*command) == (3, f"{pod['metadata']['name']}\n")
    deployed.fleet.manager.delete(JOBS, "local", team.name)


def test_M_6_it_shows_postgres_a_client_certificate_and_takes_a_url_that_ends_in_a_newline(deployed):
    query = "SELECT client_dn FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = %s"
    connections = deployed.fleet.sql(query, "federation-hub")
    assert connections and all(each["client_dn"] for each in connections)


def test_a_rolling_update_refuses_no_job_and_disturbs_none(deployed, team):
    """It switches virtual nodes on, whose kubelet the API server then reaches through the Service."""
    team.run("through", "echo running; sleep infinity", requests=SMALL)
    old = deployed.ready_pods()
    with submitting(deployed.fleet.sandbox, team) as names:
        eventually(lambda: names)
        deployed.apply(virtualNodes={"enable": True})
        eventually(lambda: len(deployed.pods()) == len(deployed.ready_pods() - old) == 2, 300)
        during = len(names)
        eventually(lambda: len(names) > during, 120)
    assert during > 1
    for name in names:
        team.reaches(name, "succeeded")
        assert team.attempts(name) == [("worker1", "succeeded")]
    assert team.attempts("through") == [("worker1", None)]
    assert team.job("through")["status"]["ready"] == 1
    running_stand_in(team, deployed.fleet.manager, "through")
    assert deployed.fleet.kubectl("logs", f"--namespace={team.name}", "job/through") == "running\n"
    assert eventually(lambda: deployed.fleet.manager.list(LEASES, "kube-node-lease", fieldSelector=_OF_THE_WORKER))


def test_the_image_leaves_out_what_only_the_sandbox_needs_and_says_so(deployed):
    inside = ("exec", f"--namespace={HOME}", min(eventually(deployed.ready_pods)), "--")
    found = "from importlib.util import find_spec; print(*map(find_spec, ('rattler', 'psutil', 'pip')))"
    assert deployed.fleet.kubectl(*inside, "python", "-c", found) == "None None None\n"
    assert "the hub's image has no sandbox" in deployed.fleet.kubectl(*inside, "hub", "sandbox", "up", status=1)
