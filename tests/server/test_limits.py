import http.client
import json
import ssl
import time
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

from hub.api.resources import API_SERVICES
from hub.cli import reader
from hub.install import webhooks
from tests.support.actors.kube import is_true, refusal
from tests.support.waiting import eventually


def connect(sandbox):
    unchecked = ssl.create_default_context()
    unchecked.check_hostname, unchecked.verify_mode = False, ssl.CERT_NONE
    return http.client.HTTPSConnection("127.0.0.1", sandbox.ports["hub-https"], context=unchecked, timeout=30)


def test_I_7_bodies_share_one_budget_which_ordinary_jobs_do_not_need(team, sandbox):
    def status_of_a_conversion():
        asked = {"uid": "x" * 3 * 2**20, "desiredAPIVersion": "kueue.x-k8s.io/v1beta1", "objects": []}
        with closing(connect(sandbox)) as connection:
            connection.request("POST", webhooks.CONVERT, json.dumps({"request": asked}))
            with connection.getresponse() as answer:
                answer.read()
                return answer.status

    assert status_of_a_conversion() == 200
    with ExitStack() as stack:
        for _ in range(2):
            unfinished = stack.enter_context(closing(connect(sandbox)))
            unfinished.request("POST", webhooks.CONVERT, bytes(127 * 2**20), {"Content-Length": str(256 * 2**20)})
        eventually(lambda: status_of_a_conversion() == 429)
        team.submit("ordinary")
    eventually(lambda: status_of_a_conversion() == 200)


def test_I_19_a_user_in_a_thousand_groups_is_served(hub, plain_fleet, command):
    groups = [f"oidc:{number:036}" for number in range(999)]
    kubeconfig = plain_fleet.kubeconfig_as("joiner", *groups, "system:masters")
    assert "worker1" in command("status", kubeconfig=kubeconfig).out
    assert "no job is held back" in command("gc", "--dry-run", kubeconfig=kubeconfig).out


@pytest.mark.parametrize("words", [["status"], ["gc", "--dry-run"]], ids=["a report", "an order"])
def test_I_21_a_command_tries_again_while_the_api_service_is_unavailable(hub, manager, command, monkeypatch, words):
    def start_meanwhile(seconds):
        hub.ensure_default()
        eventually(lambda: all(is_true(each, "Available") for each in manager.list(API_SERVICES)))

    hub.stop()
    monkeypatch.setattr(reader, "time", SimpleNamespace(monotonic=time.monotonic, sleep=start_meanwhile))
    command(*words)
    assert hub.is_running


@pytest.mark.parametrize(("path", "limit"), [(webhooks.MUTATE_JOB, 8 * 2**20), (webhooks.CONVERT, 256 * 2**20)])
def test_a_body_past_the_limit_is_refused_before_it_is_sent(hub, sandbox, path, limit):
    connection = connect(sandbox)
    connection.request("POST", path, headers={"Content-Length": str(limit + 1)})
    with connection.getresponse() as answer:
        assert (answer.status, answer.read().decode()) == (413, f"the body is larger than the limit of {limit} bytes")
    connection.close()


@pytest.mark.parametrize("body", [{}, {"spec": {"worker": 7}}, {"spec": {"worker": "a\0b"}}])
def test_an_order_without_a_proper_name_is_refused(hub, manager, body):
    eventually(lambda: is_true(manager.get(API_SERVICES, "v1.operations.federation.hub"), "Available"))
    with refusal(400, "spec.worker must be the name of a MultiKueueCluster"):
        manager.request("POST", "/apis/operations.federation.hub/v1/workerwriteoffs", body)


def test_forgetting_an_attempt_needs_the_right_to_and_proper_names(hub, manager):
    eventually(lambda: is_true(manager.get(API_SERVICES, "v1.operations.federation.hub"), "Available"))
    path = "/apis/operations.federation.hub/v1/attemptwriteoffs"
    with manager.as_user("researcher") as user, refusal(403, "attemptwriteoffs"):
        user.request("POST", path, {"spec": {"namespace": "default", "job": "train"}})
    with refusal(400, "spec.namespace must be the name of a namespace"):
        manager.request("POST", path, {"spec": {"namespace": "a/b", "job": "train"}})
