"""What a job names must be on its worker, or be copied there."""

import base64

import pytest

from hub.api import keys, resources
from hub.api.resources import CLUSTER_ROLES, CONFIG_MAPS, JOBS, NAMESPACES, SECRETS
from hub.install.worker_role import copier_role, copy_reader_role, worker_role
from tests.support.actors.kube import is_true
from tests.support.fleets.gpu_fleet import GPU, grant
from tests.support.objects import manifests
from tests.support.waiting import eventually

COPY = {"labels": {keys.COPY: "true"}}
USES_BOTH = {"volumes": [{"name": "c", "configMap": {"name": "code"}}, {"name": "s", "secret": {"secretName": "key"}}]}


def role(name, group, plural, *verbs):
    return {"metadata": {"name": name}, "rules": [{"apiGroups": [group], "resources": [plural], "verbs": verbs}]}


def test_each_missing_thing_is_a_named_reason_and_the_job_starts_when_it_appears(fleet, team, admin):
    worker, name = fleet.workers["worker1"], team.name
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    things = {
        resources.SERVICE_ACCOUNTS: ({"serviceAccountName": name}, {}),
        resources.VOLUME_CLAIMS: (
            {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": name}}]},
            {"spec": claim},
        ),
        CONFIG_MAPS: ({"volumes": [{"name": "v", "configMap": {"name": name}}]}, {}),
        SECRETS: ({"volumes": [{"name": "v", "secret": {"secretName": name}}]}, {}),
        resources.PRIORITY_CLASSES: ({"priorityClassName": name}, {"value": 1}),
        resources.RUNTIME_CLASSES: ({"runtimeClassName": name}, {"handler": "runc"}),
    }
    admin.node("worker1", 8)
    grant(team, worker, role("secrets", "", "secrets", "get"), resources.ROLE_BINDINGS)
    team.queue(workers=["worker1"])
    for kind, (pod, fields) in things.items():
        if not kind.namespaced:
            team.make(kind, **fields)
        admin.submit(kind.plural, pod=pod)
    for kind in things:
        admin.waits(kind.plural, f"worker1: {kind.kind} {name} does not exist there")
    admin.run("optional", pod={"volumes": [{"name": "v", "configMap": {"name": name, "optional": True}}]})

    for kind, (_, fields) in things.items():
        team.make(kind, on=worker, **fields)
    for kind in things:
        eventually(lambda kind=kind: team.attempts(kind.plural) == [("worker1", None)])


def test_a_secret_is_taken_on_trust_where_the_hub_may_not_look(team, admin):
    admin.node("worker1", 8)
    team.queue(workers=["worker1"])
    assert admin.run("train", pod={"volumes": [{"name": "v", "secret": {"secretName": "unseen"}}]}) == "worker1"


@pytest.fixture
def newcomers(fleet, team):
    """A namespace that only the manager has."""
    name = f"{team.name}-new"
    team.queue()
    labels = {"pod-security.kubernetes.io/enforce": "baseline", "cost-center": "7"}
    fleet.manager.create(NAMESPACES, {"metadata": {"name": name, "labels": labels}})
    team.make(resources.LOCAL_QUEUES, "queue", namespace=name, spec={"clusterQueue": team.name})
    return name


def test_F_21_a_worker_without_the_namespace_is_named_and_used_once_it_has_it(fleet, team, admin, newcomers):
    def row(job):
        query = "SELECT state, cluster, message FROM report.workloads WHERE namespace = %s AND job_name = %s"
        return next(iter(fleet.sql(query, newcomers, job)), {"cluster": None, "message": ""})

    def submit(job):
        manifest = manifests.job(job, newcomers, "sleep infinity", requests={GPU: 1})
        team.make(JOBS, job, namespace=newcomers, metadata=manifest["metadata"], spec=manifest["spec"])

    admin.both(1)
    fleet.workers["worker2"].create(NAMESPACES, {"metadata": {"name": newcomers}})
    submit("first")
    assert eventually(lambda: row("first")["cluster"]) == "worker2"
    submit("second")
    eventually(lambda: f"worker1: Namespace {newcomers} does not exist there" in row("second")["message"])
    admin.run("other-work")
    admin.finish("other-work")

    fleet.workers["worker1"].create(NAMESPACES, {"metadata": {"name": newcomers}})
    eventually(lambda: row("second")["cluster"] == "worker1")


def test_F_21_a_worker_where_the_hub_may_not_create_jobs_is_named_and_used_once_it_may(fleet, team, admin):
    worker, rules = fleet.workers["worker1"], worker_role()["rules"]
    admin.both(1)
    worker.patch(
        CLUSTER_ROLES, worker.hub_role, {"rules": [r | {"verbs": sorted({*r["verbs"]} - {"create"})} for r in rules]}
    )
    try:
        with worker.as_user(worker.hub_user) as as_the_hub:
            eventually(lambda: not as_the_hub.may("create", "batch", "jobs"))
        fleet.hub.start()
        fleet.until_connected()
        team.queue()
        assert admin.run("first") == "worker2"
        admin.submit("second")
        admin.waits("second", "worker1: the hub may not create jobs there")
        grant(team, worker, role("creator", "batch", "jobs", "create"), resources.ROLE_BINDINGS)
        assert admin.running("second") == "worker1"
    finally:
        worker.patch(CLUSTER_ROLES, worker.hub_role, {"rules": rules})


@pytest.fixture
def copying(fleet, team, admin):
    admin.node("worker1", 8)
    grant(team, fleet.workers["worker1"], copier_role())
    admin.mark("worker1", copy_dependencies="true")
    return fleet.workers["worker1"]


@pytest.fixture
def readable(fleet, team):
    grant(team, fleet.manager, copy_reader_role(), resources.ROLE_BINDINGS)


def test_the_hub_makes_a_missing_namespace_with_the_managers_pod_security_labels(fleet, copying, newcomers):
    fleet.manager.create(JOBS, manifests.job("train", newcomers))
    eventually(lambda: is_true(fleet.manager.get(JOBS, "train", newcomers), "Complete"))
    labels = copying.get(NAMESPACES, newcomers)["metadata"]["labels"]
    assert (labels["pod-security.kubernetes.io/enforce"], "cost-center" in labels) == ("baseline", False)


@pytest.mark.usefixtures("readable")
def test_M_3_only_what_its_owner_has_labelled_is_copied_and_it_goes_after_its_last_user(fleet, team, admin, copying):
    team.queue(workers=["worker1"])
    team.make(CONFIG_MAPS, "code", metadata=COPY, data={"train.py": "print()"})
    team.make(SECRETS, "key", stringData={"token": "hunter2"})
    admin.submit("first", pod=USES_BOTH)
    admin.waits("first", f"Secret key does not exist there, and the manager's lacks the label {keys.COPY}=true")
    assert copying.list(SECRETS, team.name) == []

    fleet.manager.patch(SECRETS, "key", {"metadata": COPY}, team.name)
    admin.running("first")
    admin.run("second", pod=USES_BOTH)
    admin.finish("first")
    eventually(lambda: len(copying.get(SECRETS, "key", team.name)["metadata"]["ownerReferences"]) == 1)
    assert base64.b64decode(copying.get(SECRETS, "key", team.name)["data"]["token"]) == b"hunter2"
    assert copying.get(CONFIG_MAPS, "code", team.name)["data"] == {"train.py": "print()"}
    admin.finish("second")
    eventually(lambda: not copying.list(SECRETS, team.name) and not copying.get(CONFIG_MAPS, "code", team.name))
    assert "hunter2" not in fleet.hub.all_output()


@pytest.mark.usefixtures("readable")
def test_a_job_is_not_started_without_a_secret_that_turns_out_not_to_be_copied(team, admin, copying):
    team.queue(workers=["worker1"])
    metadata = COPY | {"annotations": {"kubernetes.io/service-account.name": team.name}}
    team.make(resources.SERVICE_ACCOUNTS)
    team.make(SECRETS, "key", metadata=metadata, type="kubernetes.io/service-account-token")
    admin.submit("train", pod={"volumes": USES_BOTH["volumes"][1:]})
    eventually(lambda: "a ServiceAccount's token is never copied" in team.waiting_message("train"))
    assert (team.started_pods(), copying.list(SECRETS, team.name)) == ([], [])


@pytest.mark.usefixtures("readable")
def test_a_workers_own_object_of_the_same_name_refuses_the_placement_and_is_left_alone(team, admin, copying):
    team.queue(workers=["worker1"])
    team.make(CONFIG_MAPS, "code", metadata=COPY, data={"whose": "the manager's"})
    theirs = team.make(CONFIG_MAPS, "code", on=copying, data={"whose": "the worker's"})
    admin.submit("train", pod={"volumes": USES_BOTH["volumes"][:1]})
    admin.waits("train", "worker1: it has its own ConfigMap code")
    assert copying.get(CONFIG_MAPS, "code", team.name) == theirs


def test_the_hub_reads_only_in_a_namespace_that_has_bound_the_role_to_it(fleet, team, admin, copying):
    team.queue(workers=["worker1"])
    team.make(SECRETS, "key", metadata=COPY, stringData={"token": "hunter2"})
    admin.submit("train", pod={"volumes": USES_BOTH["volumes"][1:]})
    admin.waits("train", f"bind the ClusterRole {keys.COPY_READER} in this namespace")

    grant(team, fleet.manager, copy_reader_role(), resources.ROLE_BINDINGS)
    admin.running("train")
    assert copying.get(SECRETS, "key", team.name)
