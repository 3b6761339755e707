"""The sandbox's certificates, tokens and kubeconfigs."""

import base64
from datetime import timedelta
from pathlib import Path

import yaml

from hub.install.certificates import Identity, issue, new_authority
from hub.sandbox.layout import LOOPBACK, Sandbox
from hub.sandbox.real_nodes import addresses

HUB_USER = "federation-hub"
FRONT_PROXY = "front-proxy"
KUBELET_CLIENT = "apiserver-kubelet-client"
_LIFETIME = timedelta(days=365)


def write_credentials(sandbox: Sandbox) -> None:
    pki = sandbox.authority.parent
    pki.mkdir()
    authority = new_authority("sandbox", _LIFETIME)
    proxy_authority = new_authority("sandbox front proxy", _LIFETIME)
    identities: dict[str, Identity] = {
        "ca": authority,
        "server": issue(authority, "apiserver", _LIFETIME, [LOOPBACK, "localhost", *addresses.SERVER_NAMES]),
        "kubelet-client": issue(authority, KUBELET_CLIENT, _LIFETIME),
        "proxy-ca": proxy_authority,
        "proxy": issue(proxy_authority, FRONT_PROXY, _LIFETIME),
        "accounts": new_authority("service accounts", _LIFETIME),
    }
    for name, identity in identities.items():
        (pki / f"{name}.crt").write_bytes(identity.certificate)
        (pki / f"{name}.key").write_bytes(identity.key)
    admin, worker = sandbox.secrets["admin"], sandbox.secrets["worker"]
    (pki / "tokens.csv").write_text(f"{admin},admin,admin,system:masters\n{worker},{HUB_USER},{HUB_USER}\n")

    servers = {cluster: sandbox.server(cluster) for cluster in sandbox.clusters}
    for cluster in sandbox.clusters:
        _write_kubeconfig(sandbox.kubeconfig(cluster), servers, cluster, authority, admin)
    for name in sandbox.workers:
        link = f"https://{LOOPBACK}:{sandbox.ports[f'{name}-link']}" if sandbox.shape.relayed else servers[name]
        _write_kubeconfig(sandbox.hub_kubeconfig(name), {name: link}, name, authority, worker)


def _write_kubeconfig(path: Path, servers: dict[str, str], current: str, authority: Identity, token: str) -> None:
    trust = {"certificate-authority-data": base64.b64encode(authority.certificate).decode()}
    document = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": name, "cluster": {"server": server} | trust} for name, server in servers.items()],
        "users": [{"name": "sandbox", "user": {"token": token}}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": "sandbox"}} for name in servers],
        "current-context": current,
    }
    path.parent.mkdir(exist_ok=True)
    path.write_text(yaml.safe_dump(document))
