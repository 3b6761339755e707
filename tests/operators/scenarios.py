"""What a job goes through in the same way on simulated nodes and on real ones."""

import json
from itertools import takewhile

from hub.api import keys
from hub.api.resources import PODS, WORKLOAD_PRIORITY_CLASSES
from tests.operators.jobs import JOB_SET, POOL, charged, requested
from tests.support.objects.samples import GPU
from tests.support.waiting import eventually


def changes(cluster, resource, namespace, since):
    query = {"watch": "true", "resourceVersion": since, "timeoutSeconds": 1}
    return list(map(json.loads, cluster.request("GET", resource.path(namespace), **query).text.splitlines()))


def end(fleet, team, run, outcome):
    since = run.submit(f"echo it has {outcome}; sleep 2; exit {int(outcome == 'failed')}")["metadata"]
    run.ray_says(outcome.upper())
    run.shows(run.kind.success if outcome == "succeeded" else "Failed")
    run.until_collected()
    assert team.attempts(run.name) == [("worker1", outcome)]
    assert f"it has {outcome}" in run.log(fleet)
    assert run.parts(run.manager) == {run.resource.kind}
    assert changes(run.manager, PODS, team.name, since["resourceVersion"]) == []


def evict(team, run):
    run.submit()
    pods = run.until_running(run.worker)
    assert charged(run.until_ready()) == requested(pods)
    assert [pod["spec"]["nodeSelector"] for pod in pods] == [POOL] * len(pods)

    since = run.job(run.worker)["metadata"]["resourceVersion"]
    run.set_active(False)
    team.reaches(run.name, "suspended")
    assert [pod for pod in run.pods(run.worker) if pod["status"]["phase"] in ("Pending", "Running")] == []
    run.until_collected()
    for resource in (PODS, JOB_SET.sample.resource):
        assert "ADDED" not in [change["type"] for change in changes(run.worker, resource, team.name, since)]
    eventually(lambda: run.kind.sample.is_suspended(job := run.job()) and not job.get("status"))

    run.set_active(True)
    run.until_running(run.worker)
    run.until_ready()
    assert run.parts(run.manager) == {run.resource.kind}
    run.manager.delete(run.resource, run.name, team.name)
    team.reaches(run.name, "deleted")
    run.until_collected()
    assert team.attempts(run.name) == [("worker1", "suspended"), ("worker1", "deleted")]


def preempt(team, run):
    team.make(WORKLOAD_PRIORITY_CLASSES, value=1)
    run.submit()
    first = {pod["metadata"]["uid"] for pod in run.until_running(run.worker)}
    since = run.job(run.worker)["metadata"]["resourceVersion"]
    team.submit("urgent", requests={GPU: 4}, labels={keys.PRIORITY_CLASS: team.name})
    team.completes("urgent")
    eventually(lambda: team.attempts(run.name) == [("worker1", "preempted"), ("worker1", None)])
    run.until_running(run.worker)

    pods = [change["object"] for change in changes(run.worker, PODS, team.name, since)]
    before = takewhile(lambda pod: not pod["metadata"]["name"].startswith("urgent"), pods)
    phases = {pod["metadata"]["uid"]: pod["status"]["phase"] for pod in before}
    assert {phases.get(uid) for uid in first} == {"Failed"}


def collect(team, run):
    run.submit(queue=None, on=run.worker)
    run.until_running(run.worker)
    run.worker.patch(run.resource, run.name, {"metadata": {"labels": {keys.ORIGIN: "multikueue"}}}, team.name)
    run.until_collected()
