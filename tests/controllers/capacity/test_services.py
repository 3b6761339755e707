"""The Service through which a job's pods find each other is a reference like any other."""

import pytest

from hub.api import keys, resources
from hub.api.resources import CONFIG_MAPS, SERVICES
from hub.install.worker_role import copier_role, copy_reader_role
from tests.support.fleets import released_roles
from tests.support.fleets.gpu_fleet import grant
from tests.support.fleets.hub_process import run_hub
from tests.support.objects import samples
from tests.support.waiting import eventually

COPY = {"labels": {keys.COPY: "true"}}
HEADLESS = {"clusterIP": "None", "selector": {"job-name": "ddp"}, "publishNotReadyAddresses": True}
RANKS = {"subdomain": "ranks"}


@pytest.fixture
def worker(fleet, team, admin):
    admin.node("worker1", 64)
    team.queue({"cpu": 1000, samples.GPU: 1000}, workers=["worker1"])
    return fleet.workers["worker1"]


def turn_on_copying(fleet, team, admin, role):
    grant(team, fleet.workers["worker1"], role)
    grant(team, fleet.manager, copy_reader_role(), resources.ROLE_BINDINGS)
    admin.mark("worker1", copy_dependencies="true")


def test_R_17_a_job_waits_for_its_service_and_all_that_is_missing_is_named_at_once(team, admin, worker):
    team.make(SERVICES, "ranks", spec=HEADLESS)
    admin.submit("ddp", pod=RANKS | {"volumes": [{"name": "v", "configMap": {"name": "code"}}]})
    admin.waits("ddp", "worker1: ConfigMap code does not exist there; Service ranks does not exist there")

    team.make(CONFIG_MAPS, "code", on=worker)
    admin.waits("ddp", "worker1: Service ranks does not exist there")
    team.make(SERVICES, "ranks", on=worker, spec=HEADLESS)
    assert admin.running("ddp") == "worker1"


def test_R_17_a_service_is_copied_without_its_addresses_and_goes_with_its_job(fleet, team, admin, worker):
    turn_on_copying(fleet, team, admin, copier_role())
    team.make(SERVICES, "ranks", metadata=COPY, spec=HEADLESS)
    exposed = {"type": "NodePort", "ports": [{"port": 80}], "externalIPs": ["192.0.2.1"], "selector": {"a": "b"}}
    original = team.make(SERVICES, "open", metadata=COPY, spec=exposed)["spec"]
    team.make(SERVICES, "has-its-address", on=worker, spec={"clusterIP": original["clusterIP"], "ports": [{"port": 1}]})
    admin.run("ddp", pod=RANKS)
    admin.run("first", pod={"subdomain": "open"})
    assert worker.get(SERVICES, "ranks", team.name)["spec"].items() >= HEADLESS.items()
    copy = worker.get(SERVICES, "open", team.name)["spec"]
    assert (copy["type"], "externalIPs" in copy) == ("ClusterIP", False)
    assert copy["ports"] == [{"port": 80, "protocol": "TCP", "targetPort": 80}]

    fleet.manager.patch(SERVICES, "open", {"spec": {"selector": {"a": None, "c": "d"}}}, team.name)
    admin.run("second", pod={"subdomain": "open"})
    assert worker.get(SERVICES, "open", team.name)["spec"] == copy | {"selector": {"c": "d"}}
    admin.finish("ddp")
    eventually(lambda: worker.get(SERVICES, "ranks", team.name) is None)


def test_R_17_what_an_operator_makes_or_an_app_wrapper_wraps_is_not_missing(fleet, team, admin, worker):
    def submit(sample, name, spec):
        team.make(sample.resource, name, metadata={"labels": {keys.QUEUE_NAME: "queue"}}, spec=spec)

    def wrapping(kind, name, **fields):
        return {"template": {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **fields}}

    pod = samples.pod(1)
    pod["spec"] |= RANKS
    jobs = {"replicatedJobs": [samples.replicated("ranks", pod)]}
    submit(samples.JOB_SET, "own", jobs)
    submit(samples.JOB_SET, "bare", jobs | {"network": {"enableDNSHostnames": False}})
    mounting = pod["spec"] | {"volumes": [{"name": "v", "configMap": {"name": "code"}}]}
    parts = [wrapping("Pod", "p", spec=mounting), wrapping("Service", "ranks", spec=HEADLESS)]
    submit(samples.APP_WRAPPER, "whole", {"components": [*parts, wrapping("ConfigMap", "code")]})
    submit(samples.APP_WRAPPER, "part", {"components": parts})

    for name in ("own", "whole"):
        eventually(lambda name=name: team.attempts(name) == [("worker1", None)])
    admin.waits("bare", "worker1: Service ranks does not exist there")
    admin.waits("part", "worker1: ConfigMap code does not exist there")
    assert "Service" not in team.waiting_message("part")


def test_R_17_with_the_released_roles_a_service_is_taken_on_trust_and_the_check_says_so(fleet, team, admin, worker):
    turn_on_copying(fleet, team, admin, released_roles.COPIER)
    team.make(SERVICES, "ranks", metadata=COPY, spec=HEADLESS)
    admin.submit("ddp", pod=RANKS)
    admin.waits("ddp", "Service ranks does not exist there, and the hub may not create services there")

    def check():
        return run_hub("cluster", "check", "worker1", f"--kubeconfig={fleet.sandbox.kubeconfig()}").stdout

    with released_roles.with_released_role(fleet, worker):
        assert admin.running("ddp") == "worker1"
        said = eventually(lambda: "the hub lacks" in (out := " ".join(check().split())) and out)
        assert "the hub lacks get on services: a job that names one which is missing is sent there" in said
        assert "the hub lacks patch on pods" in said
        assert (said.count("the hub lacks"), "the hub may not create services" in said) == (2, True)
