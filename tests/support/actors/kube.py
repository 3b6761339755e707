"""A user's view of a cluster. It shares no code with the hub's own client."""

import json
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest
import requests

from hub.sandbox.credentials import HUB_USER


class RefusedError(Exception):
    def __init__(self, response):
        super().__init__(f"{response.status_code}: {response.text}")
        self.code = response.status_code
        self.status = response.json() if "json" in response.headers.get("Content-Type", "") else {}
        self.message = self.status.get("message", response.text)


class Kube:
    def __init__(self, sandbox, name, user=None):
        self.name = name
        self._sandbox = sandbox
        self._session = requests.Session()
        self._session.trust_env = False
        self._session.verify = str(sandbox.authority)
        self._session.headers["Authorization"] = f"Bearer {sandbox.secrets['admin']}"
        if user:
            self._session.headers["Impersonate-User"] = user
        self.warnings = ""
        self.hub_user = HUB_USER
        """As whom the hub calls this cluster."""
        self.hub_role = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._session.close()

    def as_user(self, user):
        return Kube(self._sandbox, self.name, user)

    def request(self, method, path, body=None, content_type="application/json", **query):
        url = self._sandbox.server(self.name) + path
        headers = {"Content-Type": content_type}
        response = self._session.request(method, url, json=body, params=query, headers=headers, timeout=60)
        self.warnings = response.headers.get("Warning", "")
        if not response.ok:
            raise RefusedError(response)
        return response

    def may(self, verb, group, resource, namespace=""):
        resource, _, subresource = resource.partition("/")
        attributes = {"verb": verb, "group": group, "resource": resource, "subresource": subresource}
        spec = {"resourceAttributes": attributes | {"namespace": namespace}}
        path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
        return self.request("POST", path, {"spec": spec}).json()["status"]["allowed"]

    def create(self, resource, manifest, **query):
        manifest = {"apiVersion": resource.api_version, "kind": resource.kind, **manifest}
        return self.request("POST", resource.path(manifest["metadata"].get("namespace", "")), manifest, **query).json()

    def get(self, resource, name, namespace=""):
        try:
            return self.request("GET", resource.path(namespace, name)).json()
        except RefusedError as error:
            if error.code != 404:
                raise
            return None

    def list(self, resource, namespace="", **query):
        return self.request("GET", resource.path(namespace), **query).json()["items"]

    def first_event(self, resource, namespace, since):
        query = {"watch": "true", "resourceVersion": since, "timeoutSeconds": 1}
        return json.loads(self.request("GET", resource.path(namespace), **query).text.splitlines()[0])["object"]

    def patch(self, resource, name, changes, namespace="", subresource="", **query):
        path = resource.path(namespace, name, subresource)
        return self.request("PATCH", path, changes, "application/merge-patch+json", **query).json()

    def patch_if_unchanged(self, resource, seen, status):
        """None if the object has changed."""
        metadata = seen["metadata"]
        changes = {"metadata": {"resourceVersion": metadata["resourceVersion"]}, "status": status}
        try:
            return self.patch(resource, metadata["name"], changes, metadata.get("namespace", ""), "status")
        except RefusedError as error:
            if error.code != 409:
                raise
            return None

    def delete(self, resource, name, namespace="", propagation="Background"):
        try:
            self.request("DELETE", resource.path(namespace, name), {"propagationPolicy": propagation})
        except RefusedError as error:
            if error.code != 404:
                raise


def condition(manifest, type_):
    listed = (manifest or {}).get("status", {}).get("conditions") or []
    return next((entry for entry in listed if entry["type"] == type_), {})


def check_of(workload, name):
    listed = (workload or {}).get("status", {}).get("admissionChecks") or []
    return next((entry for entry in listed if entry["name"] == name), {})


def now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def is_true(manifest, type_):
    return condition(manifest, type_).get("status") == "True"


@contextmanager
def refusal(code, text):
    with pytest.raises(RefusedError) as raised:
        yield
    assert (raised.value.code, text in raised.value.message) == (code, True), raised.value.message
    assert raised.value.status["reason"] == {403: "Forbidden", 422: "Invalid"}.get(code, raised.value.status["reason"])
