"""What the hub keeps on a tenant's job is the hub's, also when other webhooks edit the job."""

import base64
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from hub.api import keys, resources
from hub.api.resources import JOBS
from tests.support.objects import manifests
from tests.support.waiting import eventually

TOLERATION = {"key": "reserved", "operator": "Exists"}
FORGED = {
    keys.BEFORE_START: json.dumps({"main": {"steered": {"tolerations": [TOLERATION]}}}),
    keys.ATTEMPT: "forged",
    keys.BACKLOG_ID: "forged",
    keys.CREATED_SUSPENDED: "forged",
    keys.NO_EDITS: "forged",
}


def notes(job):
    found = job["metadata"].get("annotations", {}) | job["metadata"]["labels"]
    return {key: value for key, value in found.items() if key in (*FORGED, keys.SUBMISSION)}


def test_I_10_a_tenant_can_neither_set_nor_change_nor_remove_the_hubs_notes(team, manager):
    forgery = {"metadata": {"annotations": FORGED, "labels": {keys.SUBMISSION: "forged"}}}
    copy = manifests.job("copy", team.name, labels={keys.SUBMISSION: "forged"})
    copy["metadata"]["annotations"] = FORGED
    created = manager.create(JOBS, copy, dryRun="All")
    assert (notes(created), created["spec"]["template"]["spec"]["tolerations"]) == ({}, [TOLERATION])

    team.submit("train", "sleep infinity")
    for subresource in ("", "status"):
        assert notes(manager.patch(JOBS, "train", forgery, team.name, subresource)) == {}
    manager.patch(JOBS, "train", {"metadata": {"labels": {keys.QUEUE_NAME: None}}}, team.name)
    assert keys.BEFORE_START in notes(manager.patch(JOBS, "train", forgery, team.name))
    assert notes(manager.patch(JOBS, "train", {"metadata": {"labels": {keys.QUEUE_NAME: "queue"}}}, team.name)) == {}

    team.queue()
    running = eventually(lambda: notes(team.job("train")))
    for change in (forgery, {"metadata": {"annotations": None}}):
        assert notes(manager.patch(JOBS, "train", change, team.name)) == running
    (remote,) = team.remote(JOBS)
    assert TOLERATION not in remote["spec"]["template"]["spec"].get("tolerations", [])


def test_a_child_that_inherits_its_parents_notes_keeps_the_flavor_that_it_inherits_too(team, manager):
    """KubeRay makes a RayJob's submitter so."""
    team.submit("parent")
    child = manifests.job("child", team.name, pod={"nodeSelector": {"pool": "gpu"}})
    child["metadata"] |= {
        "ownerReferences": [manifests.controlled_by(team.job("parent"))],
        "annotations": {keys.BEFORE_START: json.dumps({"main": {"steered": {"nodeSelector": None}}})},
    }
    created = manager.create(JOBS, child, dryRun="All")
    assert (notes(created), created["spec"]["template"]["spec"].get("nodeSelector")) == ({}, {"pool": "gpu"})
    del child["metadata"]["ownerReferences"]
    assert "nodeSelector" not in manager.create(JOBS, child, dryRun="All")["spec"]["template"]["spec"]


class _Labeller(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["request"]
        labels = asked["object"]["metadata"].get("labels", {}) | {keys.QUEUE_NAME: "queue", "seen": "true"}
        patch = base64.b64encode(json.dumps([{"op": "add", "path": "/metadata/labels", "value": labels}]).encode())
        response = {"uid": asked["uid"], "allowed": True, "patchType": "JSONPatch", "patch": patch.decode()}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
        self.wfile.write(json.dumps(review).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def later_webhook(team, sandbox, manager):
    """It gives each of the team's Jobs a queue, after the hub's webhooks have had their turn."""
    tls, pki = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), sandbox.authority.parent
    tls.load_cert_chain(pki / "server.crt", pki / "server.key")
    with ThreadingHTTPServer(("127.0.0.1", 0), _Labeller) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        authority = base64.b64encode(sandbox.authority.read_bytes()).decode()
        webhook = {
            "name": "labeller.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"url": f"https://127.0.0.1:{server.server_port}", "caBundle": authority},
            "rules": [{"apiGroups": ["batch"], "apiVersions": ["v1"], "resources": ["jobs"], "operations": ["CREATE"]}],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": team.name}},
        }
        team.make(resources.MUTATING_WEBHOOKS, webhooks=[webhook])
        probe = manifests.job("probe", team.name)
        eventually(lambda: "seen" in manager.create(JOBS, probe, dryRun="All")["metadata"]["labels"])
        yield
        server.shutdown()


def test_M_7_a_queue_label_that_a_later_webhook_adds_is_not_missed(team, later_webhook):
    team.queue()
    late = team.submit("late", annotations={keys.SUBMITTER: "forged"}, queue=None)
    assert (late["spec"]["suspend"], late["spec"]["managedBy"], notes(late)) == (True, keys.MULTIKUEUE, {})
    assert late["metadata"]["annotations"][keys.SUBMITTER] != "forged"
    assert notes(team.submit("called-twice")) == {}
    assert notes(team.submit("suspended", suspend=True)) == {keys.CREATED_SUSPENDED: "true"}
    team.completes("late", "called-twice", "suspended")
