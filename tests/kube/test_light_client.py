"""The shortcut must be the same user as the full client, or step aside."""

import base64
import json
import os
import sys
from datetime import timedelta

import pytest
import yaml

from hub.errors import ClusterError, ConfigError
from hub.install.certificates import Identity, issue
from hub.kube.credentials.own_kubeconfig import connect_trusted
from hub.kube.credentials.user_config import user_config
from hub.kube.light_client import LightClient


@pytest.fixture
def reader(sandbox, tmp_path):
    def make(user, **cluster):
        (tmp_path / "ca.crt").write_bytes(sandbox.authority.read_bytes())
        cluster |= {"server": sandbox.server("manager"), "certificate-authority": "ca.crt"}
        first = {"current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "k", "user": "u"}}]}
        second = {
            "current-context": "other",
            "clusters": [{"name": "k", "cluster": cluster}],
            "users": [{"name": "u", "user": user}],
        }
        for name, document in (("first", first), ("second", second)):
            (tmp_path / name).write_text(yaml.safe_dump(document))
        paths = os.pathsep.join(str(tmp_path / name) for name in ("absent", "first", "second"))
        return LightClient.of(user_config(paths, None))

    return make


def who(reader):
    """A refusal names the user."""
    with pytest.raises(ClusterError) as raised:
        list(reader.get("/api/v1/namespaces/kube-system/secrets/absent", {}, 30))
    return "admin" if raised.value.status == 404 else str(raised.value).partition('User "')[2].partition('"')[0]


def test_tokens_certificates_programs_and_impersonation_give_the_right_user(reader, sandbox, tmp_path):
    token = sandbox.secrets["admin"]
    authority = Identity(*(sandbox.authority.with_suffix(part).read_bytes() for part in (".crt", ".key")))
    client = issue(authority, "holder", timedelta(hours=1))
    (tmp_path / "token").write_text(f"{token}\n")
    (tmp_path / "key").write_bytes(client.key)
    program = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": sys.executable,
        "args": ["-c", "import os; print(os.environ['ANSWER'])"],
        "env": [{"name": "ANSWER", "value": json.dumps({"status": {"token": sandbox.secrets["worker"]}})}],
    }
    users = [
        {"tokenFile": "token"},
        {"token": token, "as": "someone"},
        {"token": token, "as": "someone", "as-groups": ["other", "system:masters"]},
        {"client-certificate-data": base64.b64encode(client.certificate).decode(), "client-key": "key"},
        {"exec": program},
    ]
    assert [who(reader(user)) for user in users] == ["admin", "someone", "admin", "holder", "federation-hub"]


def test_what_it_does_not_know_is_left_to_the_full_client(reader):
    assert reader({"auth-provider": {"name": "oidc"}}) is None
    assert reader({"token": "t"}, **{"tls-server-name": "other"}) is None
    assert reader({"client-certificate": "absent"}) is None


async def test_both_take_the_first_files_context_and_find_a_program_beside_its_file(reader, sandbox, tmp_path):
    version = "client.authentication.k8s.io/v1"
    answer = {"apiVersion": version, "kind": "ExecCredential", "status": {"token": sandbox.secrets["admin"]}}
    (program := tmp_path / "log-in").write_text(f"#!/bin/sh\necho '{json.dumps(answer)}'\n")
    program.chmod(0o700)
    assert who(reader({"exec": {"apiVersion": version, "command": "./log-in"}})) == "admin"
    (tmp_path / "empty").touch()
    paths = os.pathsep.join(str(tmp_path / name) for name in ("empty", "first", "second"))
    manager = await connect_trusted(paths)
    try:
        assert (await manager.call("GET", "/api/v1/namespaces/kube-system"))["kind"] == "Namespace"
    finally:
        await manager.close()
    program.unlink()
    with pytest.raises(ConfigError, match="log-in gave no credentials"):
        await connect_trusted(paths)
