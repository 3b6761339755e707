"""CRDs that appear, vanish or change while the hub runs. Each test spoils another kind, and mends it."""

from contextlib import suppress
from dataclasses import replace

from hub.api import keys
from hub.api.resources import CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, CRDS
from hub.sandbox.control import free_ports
from tests.support.actors.kube import RefusedError, refusal
from tests.support.actors.operator import Operator
from tests.support.fleets import chart
from tests.support.objects import crds
from tests.support.objects.samples import JAX_JOB, PADDLE_JOB, TF_JOB, XGBOOST_JOB
from tests.support.waiting import eventually


def test_F_21_a_job_goes_only_to_a_worker_with_its_crd_which_may_come_and_go(fleet, team, admin):
    first, second = fleet.workers.values()
    # Without this right, the manager lets nobody name an owner of a kind that it has known for less than 30 s.
    team.make(CLUSTER_ROLES, rules=[{"apiGroups": ["*"], "resources": ["*/finalizers"], "verbs": ["update"]}])
    role, account = {"kind": "ClusterRole", "name": team.name}, {"kind": "User", "name": chart.USER}
    team.make(CLUSTER_ROLE_BINDINGS, roleRef=role, subjects=[account])
    admin.both(8)
    team.queue()
    for cluster in (fleet.manager, first, second):
        crds.uninstall(cluster, TF_JOB.resource)
    fleet.hub.start()
    crds.install(fleet.manager, TF_JOB.resource)
    operator = Operator(TF_JOB, fleet, team)
    operator.submit()
    admin.waits(operator.name, *(f"worker{n}: it has no CRD tfjobs.kubeflow.org" for n in (1, 2)))
    admin.run("other-work", affinity={"clusters": "worker1"})

    crds.install(second, TF_JOB.resource)
    operator.run()
    crds.install(first, TF_JOB.resource)
    crds.uninstall(second, TF_JOB.resource)
    eventually(lambda: team.attempts(operator.name) == [("worker2", "lost"), ("worker1", None)])

    operator.released()
    crds.uninstall(fleet.manager, TF_JOB.resource)
    eventually(lambda: (job := operator.job(first)) is None or "deletionTimestamp" in job["metadata"])
    assert team.attempts("other-work") == [("worker1", None)]
    with suppress(RefusedError):  # The worker takes up to 30 s to do this for a kind that is new to it.
        first.patch(TF_JOB.resource, operator.name, {"metadata": {"finalizers": None}}, team.name)
    team.reaches(operator.name, "deleted")
    for cluster in (fleet.manager, second):
        crds.install(cluster, TF_JOB.resource)


def test_a_job_whose_kind_a_worker_serves_only_in_another_version_is_not_taken_for_deleted(fleet, team, admin):
    admin.node("worker1", 8)
    team.queue(workers=["worker1"])
    operator, resource = Operator(XGBOOST_JOB, fleet, team), XGBOOST_JOB.resource
    operator.submit()
    uid = operator.run()["metadata"]["uid"]
    only_v2 = (crds.version("v1") | {"served": False}, crds.version("v2") | {"storage": False})
    with crds.served_as(operator.worker, resource, *only_v2):
        eventually(lambda: operator.job(operator.worker) is None)
        fleet.hub.start()
        eventually(lambda: "does not serve XGBoostJob as kubeflow.org/v1" in team.row(operator.name)["message"])
        admin.run("other-work")

    assert eventually(lambda: operator.job(operator.worker))["metadata"]["uid"] == uid
    fleet.hub.start()
    operator.says(XGBOOST_JOB.succeeded)
    operator.shows(XGBOOST_JOB.succeeded)
    assert team.attempts(operator.name) == [("worker1", "succeeded")]


def test_a_kind_that_a_worker_cannot_list_keeps_no_other_away_from_it(fleet, team, admin):
    """Its object is stored in a version that only a dead webhook could convert."""
    worker, resource = fleet.workers["worker1"], replace(PADDLE_JOB.resource, version="v0")
    admin.node("worker1", 8)
    team.queue(workers=["worker1"])
    dead = {"conversionReviewVersions": ["v1"], "clientConfig": {"url": f"https://127.0.0.1:{free_ports(1)[0]}/"}}
    versions = [crds.version("v0"), crds.version("v1") | {"storage": False}]
    crds.uninstall(worker, resource)
    crds.install(worker, resource)
    worker.create(
        resource, {"metadata": {"name": "old", "namespace": team.name, "labels": {keys.ORIGIN: "multikueue"}}}
    )
    changes = {"versions": versions, "conversion": {"strategy": "Webhook", "webhook": dead}}
    worker.patch(CRDS, crds.name_of(resource), {"spec": changes})
    fleet.hub.start()
    try:
        operator = Operator(PADDLE_JOB, fleet, team)
        operator.submit()
        admin.waits(operator.name, "worker1: its paddlejobs cannot be read")
        assert admin.run("other-work") == "worker1"
    finally:
        worker.patch(CRDS, crds.name_of(resource), {"spec": {"conversion": {"strategy": "None", "webhook": None}}})


def test_a_kind_without_managed_by_is_refused_for_workers_and_may_run_on_the_manager(fleet, team):
    def drops_unknown_fields():
        probe = JAX_JOB.manifest(team.name, queue=None) | {"spec": {"unknown": 1}}
        try:
            return not fleet.manager.create(JAX_JOB.resource, probe, dryRun="All")["spec"]
        except RefusedError:
            return False

    policy = {"type": "object", "properties": {"suspend": {"type": "boolean"}}}
    spec = {"type": "object", "properties": {"runPolicy": policy, "jaxReplicaSpecs": crds.ANYTHING}}
    team.queue()
    team.queue(name="here", check=None)
    operator = Operator(JAX_JOB, fleet, team)
    with crds.served_as(
        fleet.manager, JAX_JOB.resource, crds.version("v1", {"type": "object", "properties": {"spec": spec}})
    ):
        eventually(drops_unknown_fields)
        with refusal(403, "spec.runPolicy.managedBy: this version of JAXJob has no such field, so the job would also"):
            operator.submit()
        operator.submit(metadata=JAX_JOB.manifest(team.name, queue="here")["metadata"])
        eventually(lambda: not JAX_JOB.is_suspended(operator.job()))
