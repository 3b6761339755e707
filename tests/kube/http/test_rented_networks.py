"""Proxies, authorities and log-ins as companies and clouds have them, through the full client and the shortcut."""

import base64
import ssl
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from hub.errors import ClusterError
from hub.install.certificates import Identity, issue, new_authority
from hub.kube.credentials.kubeconfig import connect_worker
from hub.kube.credentials.own_kubeconfig import connect_trusted
from hub.kube.credentials.user_config import user_config
from hub.kube.light_client import LightClient
from tests.support.servers import login
from tests.support.servers.tunnels import Relay

HOUR = timedelta(hours=1)


class _Version(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.server.tokens.append(self.headers["Authorization"])
        self.wfile.write(b"{}")

    def log_message(self, *_):
        pass


@contextmanager
def cluster_of(authority, tmp_path, user=None):
    """Yields a server, and a kubeconfig that trusts only `authority`."""
    identity, tls = issue(authority, "server", HOUR, ["127.0.0.1"]), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    (tmp_path / "pem").write_bytes(identity.certificate + identity.key)
    tls.load_cert_chain(tmp_path / "pem")
    with ThreadingHTTPServer(("127.0.0.1", 0), _Version) as server:
        server.socket, server.tokens = tls.wrap_socket(server.socket, server_side=True), []
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        trusted = {"certificate-authority-data": base64.b64encode(authority.certificate).decode()}
        document = {
            "clusters": [{"name": "c", "cluster": {"server": f"https://127.0.0.1:{server.server_port}"} | trusted}],
            "users": [{"name": "c", "user": user or {"token": "t"}}],
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "c"}}],
            "current-context": "c",
        }
        (tmp_path / "kubeconfig").write_text(yaml.safe_dump(document))
        yield server, tmp_path / "kubeconfig"
        server.shutdown()


async def call(client, times=1):
    try:
        for _ in range(times):
            assert await client.call("GET", "/version") == {}
    finally:
        await client.close()


def bare_authority(signer=None):
    """Without key identifiers. With a `signer`, it is an intermediate one."""
    key, name, now = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=c"), datetime.now(UTC)
    builder = x509.CertificateBuilder(
        signer.parsed.subject if signer else name, name, key.public_key(), 1, now - HOUR, now + HOUR
    )
    made = builder.add_extension(x509.BasicConstraints(True, None), True).sign(
        signer.private_key() if signer else key, hashes.SHA256()
    )
    pem = serialization.Encoding.PEM
    return Identity(
        made.public_bytes(pem), key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )


@pytest.mark.parametrize("signer", [None, new_authority("root", HOUR)], ids=["no key identifiers", "intermediate"])
async def test_I_18_an_authority_that_kubectl_trusts_is_trusted(signer, tmp_path, monkeypatch):
    def as_in_python_3_13(*arguments, usual=ssl.create_default_context, **options):
        context = usual(*arguments, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_in_python_3_13)
    with cluster_of(bare_authority(signer), tmp_path) as (_, kubeconfig):
        await call(await connect_trusted(str(kubeconfig)))
        await call(connect_worker(kubeconfig.read_bytes()))
        assert list(LightClient.of(user_config(str(kubeconfig), None)).get("/version", {}, 30)) == [b"{}"]

        another = base64.b64encode(bare_authority().certificate).decode()
        document = yaml.safe_load(kubeconfig.read_text())
        document["clusters"][0]["cluster"]["certificate-authority-data"] = another
        with pytest.raises(ClusterError, match="certificate"):
            await call(connect_worker(yaml.safe_dump(document).encode()))


@pytest.mark.parametrize(
    ("no_proxy", "is_direct"), [("example.com, 127.0.0.0/12", True), ("127.0.0.1", True), ("10.96.0.0/12,::/0", False)]
)
async def test_I_17_no_proxy_takes_networks(no_proxy, is_direct, tmp_path, monkeypatch):
    with Relay() as proxy, cluster_of(new_authority("root", HOUR), tmp_path) as (_, kubeconfig):
        for name, value in (("https_proxy", f"http://127.0.0.1:{proxy.port}"), ("no_proxy", no_proxy)):
            monkeypatch.delenv(name, raising=False)
            monkeypatch.setenv(name.upper(), value)
        await call(await connect_trusted(str(kubeconfig)))
        assert (not proxy.asked_for, bool(LightClient.of(user_config(str(kubeconfig), None)))) == (is_direct, is_direct)


async def test_I_20_a_credential_programs_prompt_is_shown_and_it_runs_again_when_its_token_ends(tmp_path, capfd):
    (script := login.LoginScript(tmp_path)).does(
        f"echo 'Enter the code ABCD-1234' >&2; {login.printing(token='first', expirationTimestamp=login.after(1))}"
    )
    user = {"exec": script.settings(provideClusterInfo=True)["execConfig"]}
    with cluster_of(new_authority("root", HOUR), tmp_path, user) as (server, kubeconfig):
        client = await connect_trusted(str(kubeconfig))
        assert "Enter the code ABCD-1234" in capfd.readouterr().err
        script.does(login.printing(token="second", expirationTimestamp=login.after(3600)))
        await call(client, times=2)
    assert server.tokens == ["Bearer second"] * 2
    assert [run["spec"]["cluster"]["server"] for run in script.runs()] == [client.server] * 2
