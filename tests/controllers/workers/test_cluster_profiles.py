"""Workers that are named by a ClusterProfile. One start of the hub serves all these tests."""

import asyncio
import base64
import uuid

import psutil
import pytest

from hub.api.resources import CRDS, MULTIKUEUE_CLUSTERS
from hub.config import Config
from hub.controllers.workers.cluster_profiles import Profiles
from hub.errors import ProfileError, ProfilesDisabledError
from hub.kube.credentials.cluster_profile import CLUSTER_PROFILES
from hub.kube.credentials.own_kubeconfig import connect_trusted
from hub.lifecycle.workers.connection import Connection
from tests.support.actors.kube import condition, is_true
from tests.support.actors.team import Team
from tests.support.servers.login import V1, LoginScript, printing
from tests.support.waiting import eventually

NAMESPACE = "kueue-system"
CRD_NAME = f"{CLUSTER_PROFILES.plural}.{CLUSTER_PROFILES.group}"
SCHEMA = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
CRD = {
    "metadata": {"name": CRD_NAME, "annotations": {"api-approved.kubernetes.io": "unapproved, for tests"}},
    "spec": {
        "group": CLUSTER_PROFILES.group,
        "scope": "Namespaced",
        "names": {"kind": CLUSTER_PROFILES.kind, "plural": CLUSTER_PROFILES.plural},
        "versions": [{"name": CLUSTER_PROFILES.version, "served": True, "storage": True, "schema": SCHEMA}],
    },
}


def install_crd(manager):
    if not manager.get(CRDS, CRD_NAME):
        manager.create(CRDS, CRD)
    eventually(lambda: is_true(manager.get(CRDS, CRD_NAME), "Established"))


def remove_crd(manager):
    manager.delete(CRDS, CRD_NAME)
    eventually(lambda: not manager.get(CRDS, CRD_NAME))


@pytest.fixture(scope="module")
def scripts(hub_process, manager, tmp_path_factory):
    made = {name: LoginScript(tmp_path_factory.mktemp(name), name) for name in ("steady", "brief", "sick")}
    providers = [script.settings() for script in made.values()]
    hub_process.start({"multiKueue": {"clusterProfile": {"accessProviders": providers}}})
    yield made
    remove_crd(manager)


class Worker:
    def __init__(self, sandbox, manager, hub):
        self.name = f"profiled-{uuid.uuid4().hex[:8]}"
        self._sandbox, self._manager, self._hub = sandbox, manager, hub
        spec = {"clusterSource": {"clusterProfileRef": {"name": self.name}}}
        manager.create(MULTIKUEUE_CLUSTERS, {"metadata": {"name": self.name}, "spec": spec})

    def publish(self, provider, at="worker1", **cluster):
        trust = base64.b64encode(self._sandbox.authority.read_bytes()).decode()
        entry = {"server": self._sandbox.server(at), "certificate-authority-data": trust} | cluster
        status = {"status": {"accessProviders": [{"name": provider, "cluster": entry}]}}
        install_crd(self._manager)
        if self._manager.get(CLUSTER_PROFILES, self.name, NAMESPACE):
            self._manager.patch(CLUSTER_PROFILES, self.name, status, NAMESPACE)
        else:
            self._manager.create(CLUSTER_PROFILES, {"metadata": {"name": self.name, "namespace": NAMESPACE}} | status)

    def manifest(self):
        return self._manager.get(MULTIKUEUE_CLUSTERS, self.name)

    def shows(self, reason, text=""):
        def probe():
            found = condition(self.manifest(), "Active")
            assert found.get("reason") == reason and text in found["message"], found
            return True

        eventually(probe)

    def sessions(self):
        return sum(entry["worker"] == self.name for entry in self._hub.logged("ready for work"))

    def sockets(self, at):
        return self._hub.sockets_to(self._sandbox.ports[at])


@pytest.fixture
def register(scripts, sandbox, manager, hub_process, sql):
    made = []
    scripts["steady"].does(printing(token=sandbox.secrets["worker"]))

    def one():
        made.append(Worker(sandbox, manager, hub_process))
        return made[-1]

    yield one
    shown = str([worker.manifest() for worker in made])
    for worker in made:
        manager.delete(MULTIKUEUE_CLUSTERS, worker.name)
    eventually(lambda: not sql("SELECT 1 FROM report.worker_clusters WHERE starts_with(name, 'profiled-')"))
    written = shown + hub_process.log_path.read_text() + str(sql("SELECT * FROM hub.connection_changes"))
    assert sandbox.secrets["worker"] not in written
    assert "Traceback" not in written


def test_the_crd_may_appear_and_vanish_while_the_hub_runs(register, manager):
    remove_crd(manager)
    worker = register()
    worker.shows("BadClusterProfile", "install the ClusterProfile CRD")
    install_crd(manager)
    worker.shows("BadClusterProfile", f'"{worker.name}" not found in namespace {NAMESPACE}')
    worker.publish("steady")
    worker.shows("Active")
    remove_crd(manager)
    worker.shows("BadClusterProfile", "install the ClusterProfile CRD")
    assert not worker.sockets("worker1")


def test_a_changed_profile_reconnects_or_says_what_is_wrong_with_it(register, scripts):
    worker = register()
    worker.publish("steady")
    worker.shows("Active")
    worker.publish("steady", at="worker2")
    eventually(lambda: worker.sockets("worker2") and not worker.sockets("worker1") and worker.sessions() == 2)
    runs = scripts["steady"].runs()
    worker.publish("steady", **{"insecure-skip-tls-verify": True})
    worker.shows("BadRestConfig", "would skip TLS checks")
    worker.publish("unknown")
    worker.shows("BadClusterProfile", "offers the providers 'unknown'")
    assert scripts["steady"].runs() == runs
    assert not worker.sockets("worker1") and not worker.sockets("worker2")


def test_a_job_runs_through_one_session_while_tokens_come_and_go(register, scripts, sandbox, manager, workers, sql):
    status = f'"token": "{sandbox.secrets["worker"]}", "expirationTimestamp": "%s"'
    answer = f'{{"apiVersion": "{V1}", "kind": "ExecCredential", "status": {{{status}}}}}'
    scripts["brief"].does(f"set -x; printf '{answer}' $(date -u -d '2 seconds' +%FT%T.%3NZ)")
    worker = register()
    worker.publish("brief")
    eventually(lambda: len(scripts["brief"].runs()) >= 3)
    team = Team(sandbox, manager, workers, sql)
    try:
        team.queue(workers=[worker.name])
        team.submit("train")
        team.completes("train")
        assert [cluster for cluster, _ in team.attempts("train")] == [worker.name]
    finally:
        team.clean_up()
    assert worker.sessions() == 1


def test_a_program_that_hangs_and_then_fails_affects_only_its_worker(register, scripts, sandbox, tmp_path):
    pid = tmp_path / "pid"
    hang = f"sleep 600 & echo $! > {pid}.new; mv {pid}.new {pid}; wait"
    scripts["sick"].does(f"echo {sandbox.secrets['worker']} | tee /dev/stderr; {hang}; exit 7")
    sick, healthy = register(), register()
    sick.publish("sick")
    eventually(lambda: pid.exists())
    healthy.publish("steady")
    healthy.shows("Active")
    psutil.Process(int(pid.read_text())).kill()
    sick.shows("ClientConnectionFailed", "provider 'sick' exited with status 7")
    status = sick.manifest()["status"]
    assert (status["failedAttempts"], "nextAttemptTime" in status, len(scripts["sick"].runs())) == (1, True, 1)


async def test_profiles_are_watched_only_while_a_worker_names_one(sandbox):
    manager = await connect_trusted(str(sandbox.kubeconfig()))
    idle = asyncio.all_tasks()
    profiles = Profiles(manager, Config(), lambda profile: None)
    assert asyncio.all_tasks() == idle
    for worker in ("a", "b"):
        with pytest.raises(ProfileError):
            await profiles.access(worker, "absent")
    await profiles.release("a")
    assert len(asyncio.all_tasks() - idle) == 1
    await profiles.release("b")
    assert asyncio.all_tasks() == idle
    await manager.close()


async def test_the_gate_set_to_false_gives_kueues_reason():
    config = Config.model_validate({"featureGates": {"MultiKueueClusterProfile": False}})
    with pytest.raises(ProfilesDisabledError) as error:
        await Profiles(None, config, lambda profile: None).access("east", "east")
    assert Connection("east").not_loaded(None, error.value).reason == "MultiKueueClusterProfileFeatureDisabled"
