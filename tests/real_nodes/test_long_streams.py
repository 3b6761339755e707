"""Streams that last, and queued Pods on a real node of the manager. The test takes longer than a minute."""

import subprocess

import pytest
import yaml

from hub.api import keys
from hub.api.resources import DEPLOYMENTS, PODS
from hub.sandbox.layout import Shape
from tests.support.actors.kube import is_true
from tests.support.actors.site import HUB, opened_site, page_at
from tests.support.fleets.fleet import Fleet
from tests.support.servers.tunnels import Relay
from tests.support.waiting import eventually

pytestmark = [pytest.mark.long, pytest.mark.sandbox]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    shape = Shape(workers=1, hub=False, real_nodes=True, manager_nodes=1)
    with Fleet.started(shape, tmp_path_factory) as fleet, opened_site(fleet) as made:
        yield made


def test_a_silent_shell_and_a_tunnel_outlive_the_api_servers_minute(site):
    with site.forwarding([*HUB, "port-forward", "web", ":http"]) as (_, port):
        assert site.hub("exec", "web", "--", "sh", "-c", "sleep 70; echo awake") == "awake\n"
        assert page_at(port) == b"hello\n"
    assert len(site.accesses(action="portforward")) == 1


def test_a_restart_of_the_hub_fails_a_command_and_a_forward_goes_on_until_its_pod_ends(site):
    site.start(site.web_server("brief"))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with (
        site.forwarding([*HUB, "port-forward", "brief", ":http"]) as (forward, port),
        site.process([*HUB, "exec", "brief", "--", "sh", "-c", "echo in; sleep 1000"], **pipes) as shell,
    ):
        assert shell.stdout.readline() == "in\n"
        site.fleet.hub.start()
        assert (shell.wait(30), "broke off" in shell.stderr.read()) == (1, True)

        def page():
            try:
                return page_at(port)
            except OSError:
                return None

        assert eventually(page) == b"hello\n"
        site.fleet.manager.delete(PODS, "brief", site.team.name)
        eventually(lambda: not page() and forward.poll() == 1)
        assert "error: " in forward.stderr.read()


def test_queued_pods_on_the_manager_are_entered_and_reported(site, tmp_path):
    site.team.queue(name="here", check=None)
    group = {"queue": "here", "labels": {keys.POD_GROUP_NAME: "pair"}, "annotations": {keys.POD_GROUP_COUNT: "2"}}
    site.start(site.web_server("lone", queue="here"), *(site.web_server(f"pair-{n}", **group) for n in range(2)))
    assert site.hub("exec", "pair-1", "--", "hostname") == "pair-1\n"
    assert "has no pod" in site.hub("exec", "pair", "--pod=lone", "--", "true", status=1)
    assert site.hub("logs", "pair") == "[pair-0/c] serving\n[pair-1/c] serving\n"
    assert "exec -it pod/lone --pod lone" in site.hub("explain", "lone")
    site.hub("cp", "lone:/srv/.", tmp_path)
    assert (tmp_path / "index.html").read_text() == "hello\n"
    with site.forwarding([*HUB, "port-forward", "lone", ":http"]) as (_, port):
        assert page_at(port) == b"hello\n"


def test_a_deployments_name_stands_for_one_of_its_pods(site):
    labels, spec = {"app": "shop"}, site.web_server(restartPolicy="Always")["spec"]
    deployment = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}}
    site.team.make(DEPLOYMENTS, "shop", metadata={"labels": {keys.QUEUE_NAME: "queue"}}, spec=deployment)
    manager, admin = site.fleet.manager, site.fleet.sandbox.kubeconfig()
    (pod,) = eventually(
        lambda: [pod for pod in manager.list(PODS, site.team.name, labelSelector="app=shop") if is_true(pod, "Ready")]
    )
    where = ("deploy/shop", f"--namespace={site.team.name}")
    assert site.hub("exec", *where, "--", "hostname", user=admin) == f"{pod['metadata']['name']}\n"
    assert site.hub("logs", *where, user=admin) == "serving\n"
    manager.delete(DEPLOYMENTS, "shop", site.team.name)


def test_a_copy_into_a_place_that_cannot_be_written_ends_with_tars_words(site, tmp_path):
    (tmp_path / "large").write_bytes(bytes(20 * 2**20))
    assert "can't open" in site.hub("cp", tmp_path / "large", "web:/proc/large", status=1)


def test_streams_take_the_users_proxy_and_the_workers(site, tmp_path):
    fleet = site.fleet

    def through(proxy, kubeconfig):
        document = yaml.safe_load(kubeconfig.read_text())
        document["clusters"][0]["cluster"]["proxy-url"] = f"http://127.0.0.1:{proxy.port}"
        return yaml.safe_dump(document)

    with Relay() as near, Relay() as far:
        (proxied := tmp_path / "proxied").write_text(through(near, site.insider))
        try:
            fleet.hub.start(role="api", until="serving")  # So that no leader's connections are counted.
            fleet.set_kubeconfig("worker1", through(far, fleet.sandbox.hub_kubeconfig("worker1")))
            assert site.hub("exec", "web", "--", "hostname", user=proxied) == "web\n"
        finally:
            fleet.mend("worker1")
            fleet.hub.start()
    # The user asks for the target, and opens the stream. The hub lists the pods each time, and opens its own.
    assert (len(near.asked_for) >= 2, len(far.asked_for) >= 3) == (True, True)
