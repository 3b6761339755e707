"""A manager that has Liqo and allows no binding to all users, and a worker that caps the lifetime of tokens."""

import json

import pytest
import yaml

from hub.api import keys, resources
from hub.install.endpoint import NAME
from hub.kube.credentials.kubeconfig import current_entries, kubeconfig_in
from hub.sandbox.layout import Shape
from tests.support.fleets import chart, sabotage
from tests.support.fleets.fleet import Fleet
from tests.support.objects import crds, manifests
from tests.support.waiting import eventually

WITHOUT_OFFERS = {"offers": {"enable": False}}


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with Fleet.bare(Shape(workers=1, hub=False, longest_token_hours=24), tmp_path_factory) as bare:
        crds.install(bare.manager, resources.RESOURCE_OFFERS)
        bare.refusal = bare.outcome("install", "--url", bare.sandbox.hub_url)
        bare.crds_after_refusal = bare.manager.list(resources.CRDS)
        (config := bare.sandbox.directory / "config.yaml").write_text(yaml.safe_dump(WITHOUT_OFFERS))
        bare.run("install", "--url", bare.sandbox.hub_url, "--config", config, "--user-group=none")
        chart.give_account(bare.manager)
        bare.use_account()
        bare.hub.start(WITHOUT_OFFERS)
        bare.add_workers()
        bare.until_connected()
        yield bare


@pytest.fixture
def team(fleet):
    with fleet.team(clean_up=False) as made:
        made.queue()
        yield made
    assert "Traceback" not in fleet.hub.all_output()


def test_M_8_foreign_crds_are_refused_and_with_offers_off_they_are_left_alone(fleet, team):
    status, said = fleet.refusal
    assert (status, "resourceoffers.sharing.liqo.io is not the hub's" in said) == (1, True)
    (theirs,) = fleet.crds_after_refusal
    assert [each for each in fleet.manager.list(resources.CRDS) if "liqo" in each["spec"]["group"]] == [theirs]
    offer = team.make(resources.RESOURCE_OFFERS, spec={"clusterId": 7})
    team.submit("train")
    team.completes("train")
    assert fleet.manager.get(resources.RESOURCE_OFFERS, team.name, team.name) == offer


def test_M_1_the_user_role_suffices_without_a_binding_to_all_users(fleet, team, tmp_path):
    def hub(*words):
        return fleet.outcome(*words, kubeconfig=kubeconfig)

    config = yaml.safe_load(fleet.kubeconfig_as("ada").read_text())
    for context in config["contexts"]:
        context["context"]["namespace"] = team.name
    (kubeconfig := tmp_path / "ada").write_text(yaml.safe_dump(config))
    eventually(lambda: "forbidden" in hub("status")[1])
    role = {"kind": "ClusterRole", "name": f"{NAME}-batch-user"}
    team.make(resources.ROLE_BINDINGS, roleRef=role, subjects=[{"kind": "User", "name": "ada"}])
    eventually(lambda: f"in {team.name}" in hub("status")[1])

    (file := tmp_path / "job.json").write_text(json.dumps(manifests.job("sweep", team.name, "echo done")))
    assert hub("submit", "-f", file, "--count=2", "--name=sweep")[0] == 0
    eventually(lambda: team.row("sweep-1").get("state") == "succeeded")
    for words in (["explain", "sweep-1"], ["logs", "sweep-1"], ["backlog", "cancel", "-s", "sweep"], ["usage"]):
        assert hub(*words)[0] == 0


def test_M_5_a_token_that_the_worker_caps_gets_a_warning_and_the_hub_renews_it(fleet, team):
    def secret():
        return fleet.manager.get(resources.SECRETS, "worker1", chart.HOME)

    def token():
        return current_entries(kubeconfig_in(secret()))[1]["token"]

    add = ("cluster", "add", "worker1", "--context=worker1")
    assert "warning: the worker grants shorter tokens" in fleet.run(*add, "--expires-in=720h")
    assert "the hub renews it" in fleet.run(*add)
    tokens = {token()}
    fleet.hub.start(WITHOUT_OFFERS, sabotage=sabotage.renew_tokens_at_once)
    eventually(lambda: tokens.add(token()) or len(tokens) == 3)
    fleet.hub.start(WITHOUT_OFFERS)
    team.submit("train")
    team.completes("train")

    assert "repeat this command to renew it" in fleet.run(*add, "--expires-in=2h")
    assert keys.TOKEN_SECONDS not in secret()["metadata"]["annotations"]
    worker = fleet.workers["worker1"]
    assert "serviceaccounts/token" not in json.dumps(worker.get(resources.CLUSTER_ROLES, worker.hub_role)["rules"])


def test_M_5_I_7_the_api_server_takes_the_chart_with_the_hosts_network_and_a_network_policy(fleet):
    peers = [{"ipBlock": {"cidr": "10.0.0.0/28"}}]
    values = {"hostNetwork": True, "ports": {"https": 10260}, "networkPolicy": {"enabled": True, "apiServer": peers}}
    parts = (f"--show-only=templates/{name}.yaml" for name in ("deployment", "services"))
    text = chart.rendered(f"--namespace={chart.HOME}", *parts, **values)
    wanted = [each for each in chart.objects_in(text) if each["kind"] in ("Deployment", "NetworkPolicy")]
    made = fleet.kubectl(
        "create", "--dry-run=server", "-ojsonpath={.spec}{'\\n'}", "-f-", text=yaml.safe_dump_all(wanted)
    )
    deployment, _, policy = map(json.loads, made.splitlines())
    pod = deployment["template"]["spec"]
    assert (pod["hostNetwork"], pod["dnsPolicy"]) == (True, "ClusterFirstWithHostNet")
    assert "--https-address=:10260" in pod["containers"][0]["args"]
    assert pod["containers"][0]["ports"][0] == {"name": "https", "containerPort": 10260, "protocol": "TCP"}
    assert policy["ingress"][0] == {"from": peers, "ports": [{"port": "https", "protocol": "TCP"}]}
