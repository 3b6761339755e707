"""Plain kubectl, from the manager's API server through a virtual Node to a real kubelet."""

import subprocess
import sys

import pytest

from hub.api.resources import PODS
from tests.support.actors.site import SMALL, page_at
from tests.support.fleets.virtual_nodes import running_stand_in
from tests.support.waiting import eventually

_PYTHON_CLIENT = r"""
import sys
from kubernetes import client, config
from kubernetes.stream import portforward, stream

api, web = client.CoreV1Api(config.new_client_from_config(sys.argv[1])), ("web", sys.argv[2])
print(stream(api.connect_get_namespaced_pod_exec, *web, command=["hostname"], stdout=True))
forwarded = portforward(api.connect_get_namespaced_pod_portforward, *web, ports="8080").socket(8080)
forwarded.sendall(b"GET / HTTP/1.0\r\n\r\n")
print(b"".join(iter(lambda: forwarded.recv(1024), b"")).split()[-1].decode())
"""


@pytest.fixture
def words(site):
    sandbox = site.fleet.sandbox
    return [sandbox.tools / "kubectl", f"--cache-dir={sandbox.directory / 'kubectl'}"]


@pytest.fixture
def kubectl(site, words):
    def run(*arguments, status=0, user=site.insider, text=None, **environment):
        environment |= {"KUBECONFIG": str(user)}
        options = {"env": environment, "input": text, "capture_output": True, "text": True, "timeout": 60}
        ended = subprocess.run([*words, *arguments], **options)
        assert ended.returncode == status, ended.stderr
        return ended.stderr if status else ended.stdout

    return run


def test_a_user_of_one_namespace_opens_a_shell_forwards_a_port_and_copies_a_file(site, words, kubectl, tmp_path):
    assert "worker1.federation.hub" in kubectl("get", "pod/web", "-o=wide")
    assert kubectl("logs", "web") == "serving\n"
    with site.terminal([*words, "exec", "-it", "web", "--", "sh"]) as terminal:
        terminal.until("# ")
        terminal.type("until [ \"$(stty size)\" = '37 91' ]; do sleep 0.1; done; echo on $(hostname); exit 7\n")
        terminal.until("on web")
        assert terminal.process.wait(30) == 7
    with site.forwarding([*words, "port-forward", "web", ":http"]) as (_, port):
        assert page_at(port) == b"hello\n"
    kubectl("cp", "web:/srv/index.html", tmp_path / "index.html")
    assert (tmp_path / "index.html").read_text() == "hello\n"
    assert kubectl("exec", "-i", "web", "--", "cat", text="a b", KUBECTL_REMOTE_COMMAND_WEBSOCKETS="false") == "a b"

    recorded = [(row["action"], row["program"], row["job_name"]) for row in site.accesses(via="node", pod="web")]
    assert recorded == [
        ("exec", "sh", "web"),
        ("portforward", None, "web"),
        ("exec", "tar", "web"),
        ("exec", "cat", "web"),
    ]


def test_the_python_clients_older_websocket_protocols_pass_too(site):
    """In a process of its own, since that client leaves its sockets open."""
    command = [sys.executable, "-c", _PYTHON_CLIENT, site.fleet.sandbox.kubeconfig(), site.team.name]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert ended.stdout.split() == ["web", "hello"], ended.stderr


def test_a_user_of_another_namespace_can_do_none_of_it(site, kubectl, tmp_path):
    before = site.accesses()
    for command in (
        ["logs", "web"],
        ["exec", "web", "--", "true"],
        ["port-forward", "web", ":8080"],
        ["cp", "web:/srv/index.html", tmp_path / "index.html"],
    ):
        assert 'User "bob" cannot' in kubectl(*command, user=site.outsider, status=1)
    assert (site.accesses(), list(tmp_path.iterdir())) == (before, [])


def test_a_jobs_pod_is_entered_attached_to_and_has_the_log_of_its_previous_run(site, words, kubectl):
    team, manager = site.team, site.fleet.manager
    command = "if mkdir /run/again/marker 2>&-; then echo first; exit 1; fi; read word; echo got $word; sleep 1000"
    container = {"name": "c", "image": "busybox", "command": ["sh", "-c", command], "stdin": True, "stdinOnce": True}
    container |= {"resources": {"limits": SMALL}, "volumeMounts": [{"name": "again", "mountPath": "/run/again"}]}
    spec = {"containers": [container], "volumes": [{"name": "again", "emptyDir": {}}], "restartPolicy": "OnFailure"}
    team.submit("restarted", pod=spec | {"terminationGracePeriodSeconds": 0}, backoffLimit=3)
    eventually(lambda: running_stand_in(team, manager, "restarted")["status"]["containerStatuses"][0]["restartCount"])
    assert kubectl("logs", "job/restarted", "--previous") == "first\n"
    with site.terminal([*words, "attach", "-i", "job/restarted"]) as terminal:
        terminal.type("hello\n")
        terminal.until("got hello")
    pod = kubectl("exec", "job/restarted", "--", "hostname").strip()
    kubectl("delete", "pod", pod, "--wait=false")
    eventually(lambda: team.workers[0].get(PODS, pod, team.name) is None)
    kubectl("delete", "job/restarted")
