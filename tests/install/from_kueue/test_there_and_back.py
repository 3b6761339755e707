"""The steps of docs/from-kueue.md, with a real Kueue on the manager and on two workers."""

import json
from pathlib import Path

import pytest
import yaml

from hub.api import keys
from hub.api.resources import JOBS, PODS, WORKLOADS
from hub.sandbox import control, kueue_manifests
from hub.sandbox.layout import Shape
from tests.support.actors.kube import is_true
from tests.support.fleets import chart
from tests.support.fleets.fleet import Fleet
from tests.support.waiting import eventually

pytestmark = pytest.mark.kueue
WEBHOOKS = ("mutatingwebhookconfigurations,validatingwebhookconfigurations", "-l", "app.kubernetes.io/name=kueue")


@pytest.fixture
def fleet(kueue, tmp_path_factory):
    shape = Shape(workers=0, hub=False, kueue_workers=2, manager_kueue=kueue["kueue"], **kueue)
    with Fleet.bare(shape, tmp_path_factory) as bare:
        yield bare


def apply_kueues_release(fleet):
    """With its calls led to this machine, and without its Deployment, in whose place a process runs."""
    file = Path(fleet.sandbox.shape.kueue_manifests)
    led_here = kueue_manifests.rewritten(kueue_manifests.read(file), fleet.sandbox.ports["hub-https"])
    others = (each for each in chart.objects_in(file.read_text()) if each["kind"] in ("APIService", "ConfigMap"))
    text = yaml.safe_dump_all([*(manifest for _, manifest in led_here), *others])
    fleet.kubectl("apply", "--server-side", "--force-conflicts", "-f-", text=text)


def finish(worker, team, job):
    (pod,) = worker.list(PODS, team.name, labelSelector=f"job-name={job}")
    worker.patch(PODS, pod["metadata"]["name"], {"status": {"phase": "Succeeded"}}, team.name, "status")


def test_the_hub_takes_over_and_hands_back_without_restarting_a_job(fleet):
    manager, sandbox = fleet.manager, fleet.sandbox
    apply_kueues_release(fleet)

    def run(name, **options):
        eventually(lambda: not team.is_refused(name))
        team.submit(name, f"echo I am {name}; sleep infinity", **options)
        eventually(lambda: team.job(name)["status"].get("active"))
        return fleet.workers.get(team.workload(name)["status"].get("clusterName"))

    with fleet.team(clean_up=False) as team:
        for worker in team.workers:
            team.queue(on=worker)
        team.queue({"cpu": 3})
        team.queue(name="here", check=None)
        gate = team.check("gate", on=team.workers[0])
        team.queue(name="gated", on=team.workers[0], checks=[gate])
        team.queue(name="gated", workers=[team.workers[0].name])
        places = {name: run(name) for name in ("ends-between", "ends-under-the-hub", "stays")}
        run("local", queue="here")
        (local_pod,) = manager.list(PODS, team.name)
        team.submit("waits")
        team.submit("nominated", queue="gated")
        nominated = eventually(lambda: team.workload("nominated", team.workers[0]))

        found = json.loads(fleet.run("migrate", "check", "-ojson"))
        assert (found["kueueRuns"], found["workloads"]["waiting"], sum(found["workloads"]["running"].values())) == (
            True,
            2,
            4,
        )
        settings = yaml.safe_load(fleet.run("migrate", "config"))
        assert "Kueue runs on the manager" in fleet.hub.command("install", "--url", sandbox.hub_url).stderr

        control.stop_process(sandbox, "hub")
        finish(places["ends-between"], team, "ends-between")
        eventually(lambda: not json.loads(fleet.run("migrate", "check", "-ojson"))["kueueRuns"])
        fleet.kubectl("apply", "-f-", text=chart.rendered(config=settings, **chart.outside(sandbox)))
        fleet.use_account()
        fleet.hub.start(settings, until="not leading")
        assert team.is_refused("meanwhile")
        saved = fleet.kubectl("get", *WEBHOOKS, "-oyaml")
        fleet.kubectl("delete", *WEBHOOKS)

        team.completes("ends-between", "waits")
        eventually(lambda: team.workers[0].list(WORKLOADS, team.name, labelSelector=f"{keys.ATTEMPT},!{keys.JOB_UID}"))
        assert team.workload("nominated", team.workers[0])["metadata"]["uid"] != nominated["metadata"]["uid"]
        team.decide("nominated", gate, "Ready", on=team.workers[0])
        finish(places["ends-under-the-hub"], team, "ends-under-the-hub")
        team.completes("ends-under-the-hub", "nominated")
        assert team.attempts("stays") == [(places["stays"].name, None)]
        assert keys.ATTEMPT in team.workload("stays", places["stays"])["metadata"]["labels"]
        assert team.started_pods() == ["ends-between", "ends-under-the-hub", "nominated", "stays", "waits"]
        run("of-the-hub")
        run("local-of-the-hub", queue="here")
        team.submit("waits-for-kueue", requests={"cpu": 3})
        eventually(lambda: team.waiting_message("waits-for-kueue"))
        local_pods = {pod["metadata"]["uid"] for pod in manager.list(PODS, team.name)}
        assert local_pod["metadata"]["uid"] in local_pods

        assert "the hub still answers" in fleet.hub.command("migrate", "back").stderr
        fleet.hub.stop()
        fleet.run("migrate", "back")
        fleet.kubectl("create", "-f-", text=saved)
        assert "left the finalizers to Kueue" in fleet.run("uninstall")
        assert team.is_refused("meanwhile")
        apply_kueues_release(fleet)
        control.start_process(sandbox, "hub")

        eventually(lambda: team.started_pods().count("of-the-hub") == 2, 120)
        manager.delete(JOBS, "of-the-hub", team.name)
        finish(places["stays"], team, "stays")
        team.completes("stays", "waits-for-kueue")
        assert team.started_pods().count("stays") == 1
        assert {pod["metadata"]["uid"] for pod in manager.list(PODS, team.name)} == local_pods
        assert is_true(team.workload("local"), "Admitted")
        evicted = team.workload("local-of-the-hub")["metadata"]["name"]
        manager.patch(WORKLOADS, evicted, {"spec": {"active": False}}, team.name)
        eventually(lambda: "admission" not in team.workload("local-of-the-hub")["status"])
        assert manager.request("GET", f"/apis/{keys.KUEUE}/v1beta1/clusterqueues").json()["items"]
        eventually(lambda: not team.remote(WORKLOADS))
    assert "Traceback" not in fleet.hub.all_output()
