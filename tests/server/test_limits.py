import http.client
import ssl

import pytest

from hub.api.resources import API_SERVICES
from hub.install import webhooks
from tests.support.kube import is_true, refusal
from tests.support.waiting import eventually


@pytest.mark.parametrize(("path", "limit"), [(webhooks.MUTATE_JOB, 8 * 2**20), (webhooks.CONVERT, 256 * 2**20)])
def test_a_body_past_the_limit_is_refused_before_it_is_sent(hub, sandbox, path, limit):
    unchecked = ssl.create_default_context()
    unchecked.check_hostname, unchecked.verify_mode = False, ssl.CERT_NONE
    connection = http.client.HTTPSConnection("127.0.0.1", sandbox.ports["hub-https"], context=unchecked, timeout=30)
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
