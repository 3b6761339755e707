"""The commands run in this process. They add one of the sandbox's workers under a second name."""

import base64
import json
from datetime import timedelta
from functools import partial
from pathlib import Path

import pytest
import requests
import yaml

from hub.api import resources
from hub.api.keys import ADDED_BY
from hub.api.resources import (
    ADMISSION_CHECKS,
    CLUSTER_ROLE_BINDINGS,
    CLUSTER_ROLES,
    MULTIKUEUE_CLUSTERS,
    MULTIKUEUE_CONFIGS,
    SECRETS,
    SERVICE_ACCOUNTS,
)
from hub.install.certificates import issue, new_authority
from hub.install.membership import changes, plan
from hub.install.membership.objects import ACCOUNT
from hub.install.worker_role import exec_rule
from hub.kube.credentials.kubeconfig import current_entries
from tests.support.actors.kube import is_true
from tests.support.servers.proxy import Proxy
from tests.support.servers.tunnels import Relay, reverse_tunnel
from tests.support.waiting import eventually

HOME = "kueue-system"
ON_MANAGER = (SECRETS, MULTIKUEUE_CLUSTERS, MULTIKUEUE_CONFIGS, ADMISSION_CHECKS)


@pytest.fixture
def cluster(command):
    return partial(command, "cluster")


@pytest.fixture
def added(team, manager, workers):
    """Lists what `add` has made, which is deleted after the test."""
    places = [(manager, ON_MANAGER), *((worker, ACCOUNT) for worker in workers.values())]

    def find():
        return [
            (cluster, resource, each["metadata"]["name"], each["metadata"].get("namespace", ""))
            for cluster, kinds in places
            for resource in kinds
            for each in cluster.list(resource, labelSelector=ADDED_BY)
            if each["metadata"]["name"] not in (cluster.hub_role, *workers)
        ]

    yield find
    manager.patch(MULTIKUEUE_CONFIGS, "sandbox", {"spec": {"clusters": list(workers)}})
    for cluster, *where in find():
        cluster.delete(*where)


@pytest.fixture
def add(cluster, team, added):
    return lambda *more, **options: cluster(
        "add", team.name, "--context=worker1", f"--to={team.name}", *more, **options
    )


@pytest.fixture
def edited(sandbox, tmp_path):
    """The admin's kubeconfig, with other fields for worker1."""

    def write(**fields):
        document = yaml.safe_load(sandbox.kubeconfig().read_text())
        entry = next(each for each in document["clusters"] if each["name"] == "worker1")
        entry["cluster"] = {k: v for k, v in (entry["cluster"] | fields).items() if v is not None}
        (tmp_path / "edited").write_text(yaml.safe_dump(document))
        return tmp_path / "edited"

    return write


def entries(manager, name):
    return current_entries(base64.b64decode(manager.get(SECRETS, name, HOME)["data"]["kubeconfig"]))


def account_of(team, cluster, role):
    """The token of a ServiceAccount with these rules."""
    team.make(CLUSTER_ROLES, on=cluster, rules=role)
    team.make(SERVICE_ACCOUNTS, on=cluster)
    subject = {"kind": "ServiceAccount", "name": team.name, "namespace": team.name}
    team.make(CLUSTER_ROLE_BINDINGS, on=cluster, roleRef={"kind": "ClusterRole", "name": team.name}, subjects=[subject])
    with cluster.as_user(f"system:serviceaccount:{team.name}:{team.name}") as user:
        eventually(lambda: user.may("list", role[0]["apiGroups"][0], role[0]["resources"][0]))
    return cluster.request("POST", SERVICE_ACCOUNTS.path(team.name, team.name, "token"), {}).json()["status"]["token"]


def test_a_worker_is_added_runs_a_job_and_is_removed_only_when_idle(cluster, add, added, team, manager, sandbox):
    first = add()
    assert f"Worker {team.name} is connected" in first.out
    token = entries(manager, team.name)[1]["token"]
    assert token != sandbox.secrets["admin"] and token not in first.out + first.err
    assert not is_true(manager.get(MULTIKUEUE_CLUSTERS, team.name), "Restricted")
    assert [line.split()[-1] for line in add().out.splitlines()[:-2]] == ["unchanged"] * 9
    assert "error: no ClusterQueue uses AdmissionCheck" in cluster("check", team.name, status=1).out

    team.queue(check=team.name)
    team.run("train")
    assert team.attempts("train") == [(team.name, None)]
    assert "error" not in cluster("check", team.name).out

    refusal = cluster("remove", team.name, status=1).err
    assert "has 1 live job. Run `hub cluster drain" in refusal
    assert "federation.hub/cordoned" not in manager.get(MULTIKUEUE_CLUSTERS, team.name)["metadata"]["annotations"]
    cluster("cordon", team.name)
    assert cluster("remove", team.name, status=1).err == refusal
    assert "error: it is cordoned" in cluster("check", team.name, status=1).out

    cluster("drain", team.name, "--deadline=0s")
    eventually(lambda: team.attempts("train")[0][1])
    assert "leads to the manager" in cluster("remove", team.name, "--context=manager", status=1).err
    assert "another cluster" in cluster("remove", team.name, "--context=worker2", status=1).err
    eventually(lambda: cluster("remove", team.name, "--context=worker1", status=None).status == 0)
    assert added() == [(manager, ADMISSION_CHECKS, team.name, "")]
    assert "there is no MultiKueueCluster" in cluster("remove", team.name, status=1).err


def test_a_token_that_expires_replaces_the_long_lived_one_and_is_renewed(cluster, add, added, team, manager, sandbox):
    link = f"https://127.0.0.1:{sandbox.ports['worker1-link']}"
    add(f"--server={link}", "--timeout=0s")
    assert "deleted" in add("--expires-in=1h").out
    assert [place.name for place, resource, *_ in added() if resource is SECRETS] == ["manager"]
    before = entries(manager, team.name)[1]
    assert "repeat this command to renew it" in add("--expires-in=2h").out
    assert entries(manager, team.name)[0]["server"] == link
    assert entries(manager, team.name)[1] != before
    add("--timeout=0s")
    assert plan.lifetime_in(manager.get(SECRETS, team.name, HOME)).total_seconds() == 7200
    assert "warning: its credentials expire at" in cluster("check", team.name, status=1).out
    assert "does not expire" in add("--expires-in=never", "--timeout=0s").out

    assert "its account stays" in cluster("remove", team.name).err
    eventually(lambda: {place.name for place, *_ in added()} == {"worker1"})
    cluster("remove", team.name, "--context=worker1")
    assert added() == []


def test_a_repeat_without_the_configuration_takes_no_rights_away(add, tmp_path):
    add("--timeout=0s")
    (config := tmp_path / "config.yaml").write_text("integrations: {frameworks: [batch/job]}")
    assert "configured" in add("--timeout=0s", f"--config={config}").out
    add("--timeout=0s", f"--config={Path(__file__).parents[3] / 'examples/job-kinds/config.yaml'}")
    assert "would lose its rights to" in add(status=1).err


def test_a_wrong_address_is_reported_even_if_the_old_one_worked(add, sandbox, edited):
    add(kubeconfig=edited(**{"certificate-authority-data": None, "certificate-authority": str(sandbox.authority)}))
    assert "is added, but not connected: client cannot" in add(f"--server={sandbox.server('worker2')}", status=1).err


def is_accepted(sandbox, token):
    headers, trusted = {"Authorization": f"Bearer {token}"}, str(sandbox.authority)
    return requests.get(f"{sandbox.server('worker1')}/api", headers=headers, verify=trusted, timeout=30).ok


def test_I_12_rotating_revokes_every_earlier_token_for_good_and_disturbs_no_job(add, team, manager, sandbox):
    add("--expires-in=1h", "--timeout=0s")
    leaked = [entries(manager, team.name)[1]["token"]]
    add("--expires-in=never")
    leaked.append(entries(manager, team.name)[1]["token"])
    team.queue(check=team.name)
    team.run("train")
    assert all(is_accepted(sandbox, token) for token in leaked)

    assert f"Worker {team.name} is connected" in add("--rotate").out
    add()
    eventually(lambda: not any(is_accepted(sandbox, token) for token in leaked))
    team.submit("next")
    team.completes("next")
    assert team.attempts("train") == [(team.name, None)]


def test_I_12_nothing_is_revoked_unless_the_hub_gets_through(add, team, manager, sandbox):
    add()
    token = entries(manager, team.name)[1]["token"]
    with Relay() as gone:
        pass
    assert "no token was revoked" in add("--rotate", f"--proxy-url=http://127.0.0.1:{gone.port}", status=1).err
    add("--proxy-url=none")
    assert entries(manager, team.name)[1]["token"] == token


def test_I_16_a_proxy_is_kept_by_a_repeat_and_success_means_that_it_was_tried(add, team, manager):
    with Relay() as proxy:
        url = f"http://hub:hunter2@127.0.0.1:{proxy.port}"
        added = add(f"--proxy-url={url}")
        assert (bool(proxy.asked_for), "hunter2" in added.out + added.err) == (True, False)
        add("--expires-in=1h")
        assert entries(manager, team.name)[0]["proxy-url"] == url
    assert "is added, but not connected" in add(status=1).err
    assert "--proxy-url: proxy-url is not an http, https or socks5 URL" in add("--proxy-url=ftp://x", status=1).err
    add("--proxy-url=none")
    assert "proxy-url" not in entries(manager, team.name)[0]


def test_I_16_a_worker_is_reached_through_a_reverse_tunnel_of_openssh(add, team, sandbox):
    port = sandbox.ports["worker1"]
    with reverse_tunnel(sandbox, port) as socks:
        proxy = f"--proxy-url=socks5://127.0.0.1:{socks}"
        assert "not connected: client cannot watch: cannot reach" in add(proxy, "--timeout=3s", status=1).err
        add(proxy, f"--server=https://localhost:{port}")
        team.queue(check=team.name)
        team.submit("train")
        team.completes("train")


def test_M_4_server_also_trusts_the_workers_own_authority(add, sandbox, edited):
    """The admin comes through a proxy that has another authority, as Rancher's has."""
    authority = new_authority("rancher", timedelta(hours=1))
    with Proxy(sandbox, "worker1", issue(authority, "proxy", timedelta(hours=1), ["127.0.0.1"])) as rancher:
        trusted = {"certificate-authority-data": base64.b64encode(authority.certificate).decode()}
        kubeconfig = edited(server=f"https://127.0.0.1:{rancher.port}", **trusted)
        assert "is connected" in add(f"--server={sandbox.server('worker1')}", kubeconfig=kubeconfig).out
        assert "configured" not in add(kubeconfig=kubeconfig).out


def test_a_config_that_changes_meanwhile_keeps_both_entries(cluster, added, team, manager, monkeypatch):
    team.make(MULTIKUEUE_CONFIGS, spec={"clusters": ["worker2"]})
    make = changes.Side.make

    async def after_a_rival(side, planned):
        if side.role == "manager":
            monkeypatch.setattr(changes.Side, "make", make)
            manager.patch(MULTIKUEUE_CONFIGS, team.name, {"spec": {"clusters": ["worker2", "rival"]}})
        await make(side, planned)

    monkeypatch.setattr(changes.Side, "make", after_a_rival)
    cluster("add", team.name, "--context=worker1", f"--to={team.name}", "--timeout=0s")
    assert plan.workers_in(manager.get(MULTIKUEUE_CONFIGS, team.name)) == ["worker2", "rival", team.name]
    assert "rival: error: it has no MultiKueueCluster" in cluster("check", status=1).out
    cluster("remove", team.name, "--force", "--context=worker1")
    assert plan.workers_in(manager.get(MULTIKUEUE_CONFIGS, team.name)) == ["worker2", "rival"]


def test_what_cannot_be_added_is_refused_before_anything_changes(cluster, add, added, team, manager, sandbox, edited):
    def refusal(*arguments, **options):
        return cluster("add", *arguments, "--to=sandbox", status=1, **options).err

    name, plain = team.name, sandbox.server("worker1").replace("https", "http")
    assert "the manager itself" in refusal(name, "--context=manager")
    assert "name the worker's admin context" in refusal(name)
    assert "absent" in refusal(name, "--context=absent")
    assert "cannot be a worker's name" in refusal("East_1", "--context=worker1")
    assert "at least 10m" in refusal(name, "--context=worker1", "--expires-in=0s")
    assert "--server: the server's URL is not https" in refusal(name, "--context=worker1", f"--server={plain}")
    assert "not https" in refusal(name, "--context=worker1", kubeconfig=edited(server=plain))
    unchecked = edited(**{"insecure-skip-tls-verify": True})
    assert "insecure-skip-tls-verify" in refusal(name, "--context=worker1", f"--worker-kubeconfig={unchecked}")
    assert "has no hub" in refusal(name, "--context=worker1", "--manager-context=worker2")
    by_hand = {"clusterSource": {"kubeConfig": {"locationType": "Secret", "location": "absent"}}}
    team.make(MULTIKUEUE_CLUSTERS, f"{name}-by-hand", spec=by_hand)
    assert f"MultiKueueCluster {name}-by-hand exists, and" in refusal(f"{name}-by-hand", "--context=worker1")
    team.make(SECRETS, namespace=HOME)
    assert f"Secret {HOME}/{name} exists, and" in refusal(name, "--context=worker1")
    assert added() == []

    manager.delete(SECRETS, name, HOME)
    add("--timeout=0s")
    before = added()
    assert "is another cluster" in refusal(name, "--context=worker2")
    assert added() == before


def test_a_reader_changes_nothing_and_is_told_what_was_not_checked(
    cluster, add, added, team, manager, sandbox, tmp_path
):
    rules = [
        {"apiGroups": [MULTIKUEUE_CLUSTERS.group], "resources": ["*"], "verbs": ["get", "list"]},
        {
            "apiGroups": [""],
            "resources": ["namespaces", "secrets"],
            "verbs": ["get"],
            "resourceNames": ["kube-system", team.name],
        },
    ]
    reader = tmp_path / "reader"
    reader.write_text(
        sandbox.kubeconfig().read_text().replace(sandbox.secrets["admin"], account_of(team, manager, rules))
    )
    error = add(f"--worker-kubeconfig={sandbox.kubeconfig()}", kubeconfig=reader, status=1).err
    assert "cannot be created on the manager" in error and "Nothing was changed" in error
    assert added() == []

    (worker,) = json.loads(cluster("check", "worker2", "-ojson", kubeconfig=reader, status=None).out)["workers"]
    about_it = [
        (each["level"], each["problem"].split(": ")[-1]) for each in worker["findings"] if "Secret" in each["problem"]
    ]
    assert about_it == [("unchecked", f"you may not read Secret {HOME}/worker2")]


def test_the_printed_parts_connect_a_worker(cluster, add, added, team, manager, workers, kubectl, tmp_path):
    def apply(part, context):
        (tmp_path / "part.yaml").write_text(add("-oyaml", f"--part={part}").out)
        kubectl("apply", "--validate=false", f"--context={context}", "-f", tmp_path / "part.yaml")

    kinds = {side: [each["kind"] for each in part["items"]] for side, part in json.loads(add("-ojson").out).items()}
    assert kinds == {
        "worker": ["Namespace", "ServiceAccount", "ClusterRole", "ClusterRoleBinding", "Secret"],
        "manager": ["MultiKueueCluster", "MultiKueueConfig", "AdmissionCheck"],
    }
    assert "first apply `--part worker`" in add("-oyaml", "--part=secret", status=1).err
    assert added() == []

    apply("worker", "worker1")
    eventually(lambda: add("-oyaml", "--part=secret", status=None).status == 0)
    apply("secret", "manager")
    apply("manager", "manager")
    eventually(lambda: is_true(manager.get(MULTIKUEUE_CLUSTERS, team.name), "Active"))
    assert entries(manager, team.name)[1]["token"] not in add("-oyaml").out


def test_check_names_a_bad_secret_and_what_is_missing_on_the_worker(cluster, team, manager):
    lonely = team.make(resources.NAMESPACES, f"{team.name}-lonely")["metadata"]["name"]
    team.make(resources.LOCAL_QUEUES, namespace=lonely, spec={"clusterQueue": "sandbox"})
    assert f"worker2: error: it has no namespace {lonely}. Run" in cluster("check", "worker2", status=1).out

    name = team.register("users: [{name: u, user: {password: hunter2}}]")
    found = cluster("check", name, status=1).out
    assert "is unusable: user 'u' sets password" in found and "hunter2" not in found
    manager.patch(SECRETS, name, {"data": None}, HOME)
    assert "has no key kubeconfig" in cluster("check", name, status=1).out
    assert "its credentials stay" in cluster("remove", name).err
    assert manager.get(SECRETS, name, HOME)


def test_exec_is_granted_only_when_asked_for_and_then_stays_until_it_is_taken_back(add, added, workers):
    def may_exec():
        (name,) = (name for _, resource, name, _ in added() if resource is CLUSTER_ROLES)
        return exec_rule() in workers["worker1"].get(CLUSTER_ROLES, name)["rules"]

    steps = [((), False), (("--allow-exec",), True), ((), True), (("--no-allow-exec",), False)]
    for flags, expected in steps:
        add("--timeout=0s", *flags)
        assert may_exec() is expected, flags
