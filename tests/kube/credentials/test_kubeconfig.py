import base64
import tempfile
from datetime import timedelta

import pytest
import yaml

from hub.errors import ClusterError, InsecureKubeconfigError, KubeconfigError
from hub.install.certificates import issue, new_authority
from hub.kube.credentials.kubeconfig import connect_worker

SECRET = "s3cr3t-t0k3n"
SERVER = "https://127.0.0.1:1"


def kubeconfig(cluster=(), user=(), other_user=(), **top):
    document = {
        "clusters": [{"name": "c", "cluster": {"server": SERVER, **dict(cluster)}}],
        "users": [{"name": "u", "user": {"token": SECRET, **dict(user)}}, {"name": "x", "user": dict(other_user)}],
        "contexts": [{"name": "ctx", "context": {"cluster": "c", "user": "u"}}],
        "current-context": "ctx",
    }
    return yaml.safe_dump(document | top).encode()


INSECURE = {
    "exec": kubeconfig(user={"exec": {"command": "true"}}),
    "auth-provider": kubeconfig(user={"auth-provider": {"name": "oidc"}}),
    "tokenFile": kubeconfig(other_user={"tokenFile": "token"}),
    "client-certificate": kubeconfig(user={"client-certificate": "client.crt"}),
    "client-key": kubeconfig(user={"client-key": "client.key"}),
    "password": kubeconfig(user={"password": SECRET}),
    "certificate-authority": kubeconfig({"certificate-authority": "ca.crt"}),
    "insecure-skip-tls-verify": kubeconfig({"insecure-skip-tls-verify": True}),
    "not https": kubeconfig({"server": "http://127.0.0.1:1"}),
    "not a URL": kubeconfig({"server": f"https://me:{SECRET}@127.0.0.1:1"}),
}


@pytest.mark.parametrize(("named", "text"), INSECURE.items(), ids=INSECURE)
def test_F_20_an_unsafe_kubeconfig_is_refused(named, text):
    with pytest.raises(InsecureKubeconfigError, match=named) as error:
        connect_worker(text)
    assert SECRET not in str(error.value)


INVALID = {
    "not valid YAML at line 1": f"token: {SECRET}: [".encode(),
    "not valid YAML": b"a: !!bool maybe",
    "not a YAML mapping": SECRET.encode(),
    "current-context is not set": kubeconfig(**{"current-context": ""}),
    "cluster is not defined": kubeconfig(clusters=[]),
    "users is not a list": kubeconfig(users=SECRET),
    "token is not one line": kubeconfig(user={"token": f"{SECRET}\nX-Injected: 1"}),
    "unusable certificate": kubeconfig({"certificate-authority-data": base64.b64encode(SECRET.encode()).decode()}),
}


@pytest.mark.parametrize(("named", "text"), INVALID.items(), ids=INVALID)
def test_an_invalid_kubeconfig_is_explained_without_quoting_it(named, text):
    with pytest.raises(KubeconfigError, match=f"invalid kubeconfig: .*{named}") as error:
        connect_worker(text)
    assert type(error.value) is KubeconfigError
    assert SECRET not in str(error.value)


async def test_a_client_certificate_leaves_no_file_behind(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    identity = issue(new_authority("ca", timedelta(days=1)), "hub", timedelta(days=1))
    user = {"client-certificate-data": identity.certificate, "client-key-data": identity.key}
    cluster = connect_worker(kubeconfig(user={name: base64.b64encode(pem).decode() for name, pem in user.items()}))
    assert (cluster.server, list(tmp_path.iterdir())) == (SERVER, [])
    await cluster.close()


@pytest.mark.parametrize("port", [1, 312800])
async def test_a_proxys_password_is_in_no_error(port):
    cluster = connect_worker(kubeconfig({"proxy-url": f"http://me:{SECRET}@127.0.0.1:{port}"}))
    with pytest.raises(ClusterError, match="cannot reach") as error:
        await cluster.call("GET", "/version")
    await cluster.close()
    assert SECRET not in str(error.value)


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("# " + "x" * 2**19, "512 KiB"),
        ("a: [" + "1," * 6000 + "]", "5000 keys and values"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)), "16 aliases"),
        ("current-context: " + "[" * 990 + "]" * 990, "32 levels"),
    ],
    ids=["size", "values", "aliases", "depth"],
)
def test_a_kubeconfig_past_a_limit_is_refused(text, limit):
    with pytest.raises(KubeconfigError, match=f"limit of .*{limit}"):
        connect_worker(text.encode())
