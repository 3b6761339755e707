"""The chart on a real API server. No kubelet runs its pods, so the hub runs here, with their account and settings."""

import json

import pytest

from hub.api import keys, resources
from hub.api.crds.kinds import ALL_KINDS
from hub.api.resources import CRDS, JOBS, NAMESPACES, PODS, SECRETS, WORKLOADS
from hub.install.endpoint import NAME
from hub.install.serving_certificate import SECRET_NAME
from hub.sandbox.layout import Shape
from tests.support.actors import kueue
from tests.support.actors.kube import is_true
from tests.support.fleets import chart
from tests.support.fleets.chart import CHART, HOME
from tests.support.fleets.fleet import Fleet
from tests.support.objects import manifests
from tests.support.servers import postgres
from tests.support.waiting import eventually


def apply(fleet, **values):
    fleet.kubectl("apply", "-f-", text=chart.rendered(**chart.outside(fleet.sandbox), **values))


def helm(fleet, *arguments):
    values = chart.outside(fleet.sandbox) if CHART in arguments else None
    return chart.helm(*arguments, f"--namespace={HOME}", kubeconfig=fleet.sandbox.kubeconfig(), values=values)


def serve(fleet, authority=None, **options):
    """With the Deployment's variables. Its one file, the database's authority, is found here instead."""
    container = fleet.manager.get(resources.DEPLOYMENTS, NAME, HOME)["spec"]["template"]["spec"]["containers"][0]
    environment = {each["name"]: each["value"] for each in container["env"] if "value" in each}
    assert environment.keys() == {"PGSSLMODE", "PGSSLROOTCERT"}
    fleet.use_account()
    fleet.hub.start(environment=environment | {"PGSSLROOTCERT": str(authority or fleet.sandbox.authority)}, **options)
    eventually(lambda: all(is_true(each, "Available") for each in fleet.manager.list(resources.API_SERVICES)))


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with Fleet.bare(Shape(workers=1, hub=False), tmp_path_factory) as bare:
        postgres.require_tls(bare.sandbox)
        apply(bare)
        serve(bare)
        assert bare.hub.logged("made a certificate")
        bare.add_workers()
        yield bare


@pytest.fixture
def team(fleet):
    with fleet.team(clean_up=False) as made:
        yield made
    assert "Traceback" not in fleet.hub.all_output()


def test_the_default_values_are_accepted_and_give_a_pod_that_the_restricted_standard_allows(fleet, team):
    text = chart.rendered(database={"caKey": "ca.crt"})
    fleet.kubectl("apply", "--dry-run=server", "--validate=strict", "-f-", text=text)
    pod = next(each for each in chart.objects_in(text) if each["kind"] == "Deployment")["spec"]["template"]
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    fleet.manager.patch(NAMESPACES, team.name, {"metadata": {"labels": labels}})
    team.make(resources.SERVICE_ACCOUNTS, NAME)
    made = fleet.manager.create(PODS, pod | {"metadata": {"name": "hub", "namespace": team.name}}, dryRun="All")
    assert made["spec"]["containers"][0]["securityContext"]["readOnlyRootFilesystem"]


def test_an_upgrade_by_apply_keeps_the_hubs_certificate_and_a_running_job(fleet, team):
    team.queue()
    team.run("running")
    before = fleet.manager.get(SECRETS, SECRET_NAME, HOME)
    apply(fleet, config={"integrations": {"frameworks": ["batch/job"]}})
    assert len(fleet.manager.get(resources.MUTATING_WEBHOOKS, NAME)["webhooks"][0]["rules"]) == 1
    serve(fleet, config={"integrations": {"frameworks": ["batch/job"]}})
    team.submit("next")
    team.completes("next")
    assert (team.started_pods(), fleet.manager.get(SECRETS, SECRET_NAME, HOME)) == (["next", "running"], before)
    apply(fleet)


def test_a_deleted_certificate_is_made_again_and_trusted(fleet, team):
    team.queue()
    before = fleet.manager.get(SECRETS, SECRET_NAME, HOME)["data"]["ca.crt"]
    fleet.manager.delete(SECRETS, SECRET_NAME, HOME)
    after = eventually(lambda: fleet.manager.get(SECRETS, SECRET_NAME, HOME))["data"]["ca.crt"]
    assert after != before
    service = (resources.API_SERVICES, "v1.backlog.federation.hub")
    eventually(lambda: fleet.manager.get(*service)["spec"]["caBundle"] == after and not team.is_refused("probe"))


def test_a_database_with_a_certificate_of_another_authority_is_refused(fleet):
    serve(fleet, fleet.sandbox.authority.with_name("proxy-ca.crt"), until="not leading")
    assert "certificate verify failed" in fleet.hub.logged("not leading")[0]["error"]
    serve(fleet)


def test_each_role_allows_its_own_work_and_no_more(fleet, team):
    for user, kind in (("user", resources.ROLE_BINDINGS), ("admin", resources.CLUSTER_ROLE_BINDINGS)):
        role = {"kind": "ClusterRole", "name": f"{NAME}-batch-{user}"}
        team.make(kind, roleRef=role, subjects=[{"kind": "User", "name": user}])
    questions = {
        ("create", "batch", "jobs", team.name): "user admin hub",
        ("create", "batch", "jobs", "default"): "admin hub",
        ("get", "", "pods/log", team.name): "user admin hub",
        ("create", keys.KUEUE, "clusterqueues"): "admin",
        ("create", "operations.federation.hub", "brakereleases"): "admin",
        ("update", keys.KUEUE, "workloads/status", team.name): "hub",
        ("skip", keys.HUB, "webhooks"): "hub",
        ("get", "", "secrets", HOME): "hub",
        ("get", "", "secrets", team.name): "",
        ("list", "", "secrets"): "",
        ("patch", "", "secrets", HOME): "hub",
        ("patch", "", "secrets", team.name): "",
        ("patch", resources.MUTATING_WEBHOOKS.group, resources.MUTATING_WEBHOOKS.plural): "",
        ("create", "", "pods", team.name): "",
    }

    def allowed(question):
        names = []
        for name, user in (("user", "user"), ("admin", "admin"), ("hub", chart.USER)):
            with fleet.manager.as_user(user) as asking:
                names += [name] * asking.may(*question)
        return " ".join(names)

    eventually(lambda: allowed(next(iter(questions))) == "user admin hub")
    assert {question: allowed(question) for question in questions} == questions


def by_hub(fleet):
    fleet.run("uninstall")


def by_kubectl(fleet):
    said = fleet.kubectl("delete", "--wait=false", "-f-", text=chart.rendered(), status=1)
    assert said.count("remove its label federation.hub/keep") == len(ALL_KINDS) + 1


def by_helm(fleet):
    for step in (("install", NAME, CHART, "--take-ownership", "--force-conflicts"), ("upgrade", NAME, CHART)):
        result = helm(fleet, *step)
        assert result.returncode == 0, result.stderr
    assert fleet.manager.get(resources.MUTATING_WEBHOOKS, NAME)["webhooks"][0]["clientConfig"]["caBundle"]
    assert helm(fleet, "uninstall", NAME).returncode == 0


@pytest.mark.parametrize("uninstall", [by_hub, by_kubectl, by_helm])
def test_uninstalling_keeps_the_crds_and_all_jobs_and_blocks_nothing(fleet, team, uninstall):
    manager = fleet.manager
    team.queue()
    team.run("running")
    fleet.hub.stop()
    uninstall(fleet)

    left = fleet.kubectl("get", "--ignore-not-found", "-ojson", "-f-", text=chart.rendered())
    assert [each["kind"] for each in json.loads(left)["items"]] == ["Namespace"] + [CRDS.kind] * len(ALL_KINDS)
    assert manager.get(SECRETS, "worker1", HOME) and manager.get(resources.CLUSTER_QUEUES, team.name)
    assert team.job("running") and team.workload("running") and len(team.remote(PODS)) == 1
    eventually(lambda: not team.is_refused("labelled"))
    assert bool(team.workload("running")["metadata"].get("finalizers")) is (uninstall is not by_hub)

    apply(fleet)
    serve(fleet)
    eventually(lambda: not team.is_refused("next"))
    team.submit("next")
    team.completes("next")
    assert team.started_pods() == ["next", "running"]


def test_after_hub_uninstall_a_namespace_with_queued_jobs_can_be_deleted(fleet, team):
    fleet.manager.create(JOBS, manifests.job("waits", team.name))
    eventually(lambda: fleet.manager.list(WORKLOADS, team.name))
    fleet.hub.stop()
    held = {"name": "held", "namespace": team.name, "finalizers": [keys.MANAGED]}
    fleet.manager.create(PODS, {"metadata": held, **manifests.pod_template()})
    assert "took the finalizer off 1 pods" in fleet.run("uninstall")
    assert "deleted" not in fleet.run("uninstall")
    fleet.manager.delete(NAMESPACES, team.name)
    eventually(lambda: not fleet.manager.get(NAMESPACES, team.name))

    deployment = kueue.deployment(team, HOME, replicas=1)
    assert "Kueue runs on the manager" in helm(fleet, "install", NAME, CHART, "--take-ownership").stderr
    fleet.manager.delete(resources.DEPLOYMENTS, deployment, HOME)
    apply(fleet)
    serve(fleet)
