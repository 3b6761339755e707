"""Every orphan here has an owner that exists, or none, or one that Kubernetes cannot look up, so
Kubernetes' own collector would leave it. The last test shows that: with the hub's off, all stay.
"""

import signal

import pytest

from hub.api import keys, resources
from hub.api.crds.kinds import KINDS, crd
from hub.api.resources import JOBS, PODS, WORKLOADS
from hub.sandbox import control
from hub.sandbox.layout import LinkMode
from tests.support.actors.kube import is_true
from tests.support.fleets import sabotage
from tests.support.objects import manifests
from tests.support.waiting import eventually

OURS = {keys.ORIGIN: "multikueue"}
UNSUPPORTED_OWNER = {"apiVersion": "example.com/v1", "kind": "Gadget", "name": "gadget", "uid": "gadget-uid"}


@pytest.fixture(scope="module")
def worker(hub_process, manager, workers):
    """worker1 with a Workload CRD, as if a queue had run there."""
    cluster = workers["worker1"]
    definition = crd(next(kind for kind in KINDS if kind.resource is WORKLOADS), {})
    definition["spec"] |= {"versions": [v for v in definition["spec"]["versions"] if v["storage"]], "conversion": None}
    name = cluster.create(resources.CRDS, definition)["metadata"]["name"]
    eventually(lambda: is_true(cluster.get(resources.CRDS, name), "Established"))
    hub_process.ensure_default()

    def force_kind(kind):
        manager.patch(resources.MULTIKUEUE_CLUSTERS, "worker1", {"metadata": {"annotations": {keys.WORKER_KIND: kind}}})

    force_kind("Plain")
    yield cluster
    cluster.delete(resources.CRDS, name)
    eventually(lambda: cluster.get(resources.CRDS, name) is None)
    force_kind(None)
    hub_process.start()


class Scene:
    def __init__(self, team, worker, manager):
        self._team, self._worker, self._manager = team, worker, manager
        self._passes = 0

    def job(self, name="job1", *, on=None, labels=(), **spec):
        manifest = manifests.job(name, self._team.name, queue=None, labels=labels, **({"suspend": True} | spec))
        return (on or self._worker).create(JOBS, manifest)

    def workload(self, *owners, name="wl1", on=None, labels=OURS, **metadata):
        metadata |= {"labels": labels, "ownerReferences": list(owners)}
        return (on or self._worker).create(WORKLOADS, manifests.workload(name, self._team.name, metadata=metadata))

    def on_worker(self):
        found = [*self._worker.list(WORKLOADS, self._team.name), *self._worker.list(JOBS, self._team.name)]
        return {item["metadata"]["name"]: (item["metadata"]["uid"], item["metadata"]["generation"]) for item in found}

    def after_a_pass(self):
        """What is left once the collector has made a whole pass, known by two fresh orphans going in turn."""
        for _ in range(2):
            self._passes += 1
            name = self.workload(name=f"canary{self._passes}")["metadata"]["name"]
            eventually(lambda name=name: name not in self.on_worker())
        return self.on_worker()


@pytest.fixture
def scenario(worker, team, manager):
    yield Scene(team, worker, manager)
    for workload in worker.list(WORKLOADS, team.name):
        worker.patch(WORKLOADS, workload["metadata"]["name"], {"metadata": {"finalizers": None}}, team.name)


def test_GC_1_what_the_manager_still_has_is_kept(scenario, manager):
    scenario.workload(manifests.controlled_by(scenario.job(on=manager)), on=manager)
    scenario.workload(manifests.controlled_by(scenario.job()))
    before = scenario.on_worker()
    assert before.keys() == {"wl1", "job1"}
    assert scenario.after_a_pass() == before


def test_GC_2_an_orphan_whose_job_is_absent_is_deleted(scenario, manager, sql, team):
    scenario.job(on=manager)
    absent = {"apiVersion": "batch/v1", "kind": "Job", "name": "job1", "uid": "absent", "controller": True}
    # Kubernetes deletes an object whose owner is gone. Only the hub drops this finalizer.
    scenario.workload(absent, finalizers=[keys.IN_USE])
    eventually(lambda: scenario.on_worker() == {})
    assert {row["name"] for row in sql("SELECT name FROM hub.collections WHERE namespace = %s", team.name)} == {"wl1"}


@pytest.mark.parametrize("after_job", [False, True], ids=["alone", "after-the-job"])
def test_GC_3_an_orphan_with_an_unsupported_owner_is_deleted(scenario, after_job):
    job = {"apiVersion": "batch/v1", "kind": "Job", "name": "job1", "uid": "absent", "controller": True}
    owners = [job, UNSUPPORTED_OWNER] if after_job else [UNSUPPORTED_OWNER | {"controller": True}]
    scenario.workload(*owners, finalizers=[keys.IN_USE])
    eventually(lambda: scenario.on_worker() == {})


def test_GC_4_an_orphan_goes_with_its_job_and_the_job_goes_first(scenario, manager, sql, team):
    scenario.job(on=manager)
    scenario.workload(manifests.controlled_by(scenario.job()))
    eventually(lambda: scenario.on_worker() == {})
    collected = sql("SELECT name FROM hub.collections WHERE namespace = %s ORDER BY id", team.name)
    assert [row["name"] for row in collected][:2] == ["job1", "wl1"]


@pytest.mark.parametrize("difference", ["uid", "origin"])
def test_GC_4_a_job_that_is_not_the_orphans_own_is_kept(scenario, difference):
    job = scenario.job(labels={keys.ORIGIN: "other"} if difference == "origin" else {})
    owner = manifests.controlled_by(job) | ({"uid": "an-earlier-job"} if difference == "uid" else {})
    scenario.workload(owner, finalizers=[keys.IN_USE])
    assert scenario.after_a_pass().keys() == {"job1"}


def test_GC_5_another_origins_objects_are_kept(scenario):
    scenario.workload(manifests.controlled_by(scenario.job()), labels={keys.ORIGIN: "other-gc-key"})
    before = scenario.on_worker()
    assert before.keys() == {"wl1", "job1"}
    assert scenario.after_a_pass() == before


def test_a_manager_workload_that_is_being_deleted_counts_as_absent(scenario, manager, team):
    scenario.workload(on=manager, finalizers=["example.com/hold"])
    scenario.workload()
    assert "wl1" in scenario.after_a_pass()
    manager.delete(WORKLOADS, "wl1", team.name)
    eventually(lambda: scenario.on_worker() == {})
    manager.patch(WORKLOADS, "wl1", {"metadata": {"finalizers": None}}, team.name)


def test_F_13_a_job_without_a_workload_is_deleted_with_its_pods(scenario, worker, team):
    scenario.job("foreign")
    scenario.job("orphan", command="sleep infinity", suspend=False)
    eventually(lambda: team.started_pods() == ["orphan"])
    worker.patch(JOBS, "orphan", {"metadata": {"labels": OURS}}, team.name)
    eventually(lambda: scenario.on_worker().keys() == {"foreign"} and not worker.list(PODS, team.name))


def test_F_13_what_a_hub_that_dies_between_two_deletes_leaves_goes_later(scenario, worker, team, hub):
    hub.stop()
    owners = [scenario.job(name, command="sleep infinity", suspend=False) for name in ("one", "two")]
    for owner in owners:
        scenario.workload(
            manifests.controlled_by(owner), name=f"of-{owner['metadata']['name']}", finalizers=[keys.IN_USE]
        )
    eventually(lambda: len(team.started_pods()) == 2)
    hub.start(sabotage=sabotage.die_after_a_delete)
    assert hub.exit_status() == -signal.SIGKILL
    assert len(scenario.on_worker()) >= 3

    hub.start()
    eventually(lambda: scenario.on_worker() == {} and not worker.list(PODS, team.name))


def test_a_running_job_is_no_orphan(scenario, team):
    team.queue(workers=["worker1"])
    team.run("train")
    assert scenario.after_a_pass().keys() == {"train"}
    assert team.attempts("train") == [("worker1", None)]


def test_a_job_deleted_while_its_worker_was_cut_is_removed_when_it_returns(scenario, team, manager, sandbox, hub):
    hub.start({"multiKueue": {"gcInterval": "1h"}})
    team.queue(workers=["worker1"])
    team.run("train")
    control.set_link(sandbox, "worker1", LinkMode.CUT)
    manager.delete(JOBS, "train", team.name)
    eventually(lambda: team.workload("train") is None)
    assert scenario.on_worker().keys() == {"train"}

    control.set_link(sandbox, "worker1", LinkMode.OPEN)
    eventually(lambda: scenario.on_worker() == {})


def test_with_the_hubs_collector_off_every_orphan_stays(scenario, hub, team):
    hub.start({"multiKueue": {"gcInterval": "0s"}})
    absent = {"apiVersion": "batch/v1", "kind": "Job", "name": "gone", "uid": "absent", "controller": True}
    scenario.workload(absent, name="gc2", finalizers=[keys.IN_USE])
    scenario.workload(UNSUPPORTED_OWNER | {"controller": True}, name="gc3", finalizers=[keys.IN_USE])
    scenario.workload(manifests.controlled_by(scenario.job()), name="gc4")
    scenario.job("alone", labels=OURS)
    hub.start({"multiKueue": {"gcInterval": "0s"}})
    team.queue(workers=["worker1"])
    team.submit("clock", "sleep 2")
    team.completes("clock")
    assert scenario.on_worker().keys() >= {"gc2", "gc3", "gc4", "job1", "alone"}

    hub.start()
    eventually(lambda: scenario.on_worker() == {})
