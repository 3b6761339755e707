"""A worker's client, from a kubeconfig that is not trusted.

It comes from whoever can write a Secret, so it never meets the library's loader, which would run
programs and read files. Errors name the place of a fault and never quote the text.
"""

import base64
import re
import ssl
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import yaml
from kubernetes.aio.client.configuration import Configuration

from hub.api.model import Json
from hub.errors import InsecureKubeconfigError, KubeconfigError
from hub.kube.client import Cluster
from hub.kube.credentials.expiry import ExpiringCluster, expiry_of
from hub.kube.credentials.user_config import entries_in, kubeconfig_document
from hub.yaml_documents import events_in

_UNSAFE = {
    "cluster": {
        "certificate-authority": "would read a file; use certificate-authority-data",
        "insecure-skip-tls-verify": "would skip TLS checks",
    },
    "user": {
        "exec": "would run a program",
        "auth-provider": "would run a plugin",
        "tokenFile": "would read a file; use token",
        "client-certificate": "would read a file; use client-certificate-data",
        "client-key": "would read a file; use client-key-data",
        "username": "is basic authentication; use a token or a client certificate",
        "password": "is basic authentication; use a token or a client certificate",
    },
}
LARGEST_KUBECONFIG = 512 * 1024
_MOST_VALUES = 5000
_MOST_ALIASES = 16
_MOST_LEVELS = 32
_HOST = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9.]*[A-Za-z0-9.])?|[0-9a-fA-F:.]+")


def kubeconfig_in(secret: Json) -> bytes:
    return base64.b64decode(secret.get("data", {}).get("kubeconfig", ""))


def connect_worker(kubeconfig: bytes) -> Cluster:
    """Builds a client without running, reading or contacting anything."""
    try:
        return _client(*current_entries(kubeconfig))
    except InsecureKubeconfigError:
        raise
    except KubeconfigError as error:
        raise KubeconfigError(f"invalid kubeconfig: {error}") from None


def current_entries(kubeconfig: bytes) -> tuple[Json, Json]:
    """The cluster and the user of its current context."""
    if len(kubeconfig) > LARGEST_KUBECONFIG:
        raise KubeconfigError(f"it is larger than the limit of {LARGEST_KUBECONFIG // 1024} KiB")
    document = kubeconfig_document(kubeconfig, _require_small)
    clusters, users = entries_in(document, "cluster"), entries_in(document, "user")
    contexts = entries_in(document, "context")
    for section, entries in (("cluster", clusters), ("user", users)):
        for name, entry in entries.items():
            require_safe(section, name, entry)
    context = _chosen(contexts, document.get("current-context"), "current-context")
    cluster = _chosen(clusters, context.get("cluster"), "the current context's cluster")
    user = _chosen(users, context["user"], "the current context's user") if context.get("user") else {}
    return cluster, user


def require_safe(section: str, name: str, entry: Json) -> None:
    for field, why in _UNSAFE[section].items():
        if entry.get(field) not in (None, "", False):
            raise InsecureKubeconfigError(f"{section} {name!r} sets {field}, which {why}")


def _require_small(kubeconfig: bytes) -> None:
    """A few aliases can stand for gigabytes, and a parse holds up everything else in the process."""
    values = aliases = depth = 0
    for event in events_in(kubeconfig):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > _MOST_LEVELS:
            raise KubeconfigError(f"it is nested more deeply than the limit of {_MOST_LEVELS} levels")
        values += isinstance(event, yaml.NodeEvent)
        aliases += isinstance(event, yaml.AliasEvent)
        if values > _MOST_VALUES or aliases > _MOST_ALIASES:
            limits = f"{_MOST_VALUES} keys and values, or {_MOST_ALIASES} aliases"
            raise KubeconfigError(f"it has more than the limit of {limits}")


def _chosen(entries: dict[str, Json], name: object, what: str) -> Json:
    if str(name) not in entries:
        raise KubeconfigError(f"{what} is {'not defined' if name else 'not set'}")
    return entries[str(name)]


def _text(entry: Json, field: str) -> str:
    value = entry.get(field) or ""
    if not isinstance(value, str) or not value.strip().isprintable():
        raise KubeconfigError(f"{field} is not one line of text")
    return value.strip()


def _data(entry: Json, field: str) -> bytes:
    try:
        return base64.b64decode(entry.get(field) or "")
    except (ValueError, TypeError):
        raise KubeconfigError(f"{field} is not base64") from None


def server_of(cluster: Json) -> str:
    server = _text(cluster, "server").rstrip("/")
    try:
        url = urlsplit(server)
        usable = url.port != 0 and _HOST.fullmatch(url.hostname or "") and "@" not in url.netloc
    except ValueError:
        usable = False
    if not usable or url.query or url.fragment:
        raise InsecureKubeconfigError("the server is not a URL of the form https://HOST:PORT")
    if url.scheme != "https":
        raise InsecureKubeconfigError("the server's URL is not https, so credentials would travel in clear")
    return server


def configuration_for(cluster: Json) -> Configuration:
    """From a cluster entry, without credentials."""
    configuration = Configuration(
        host=server_of(cluster),
        tls_server_name=_text(cluster, "tls-server-name") or None,
        proxy=_text(cluster, "proxy-url") or None,
        ca_cert_data=_data(cluster, "certificate-authority-data").decode("ascii", "ignore") or None,
    )
    if configuration.proxy and not re.fullmatch(r"(https?|socks5)://([^/@\s]+@)?[-\w.:\[\]]+/?", configuration.proxy):
        raise KubeconfigError("proxy-url is not an http, https or socks5 URL")
    return configuration


@contextmanager
def presenting(configuration: Configuration, certificate: bytes = b"", key: bytes = b"") -> Iterator[None]:
    """For building a client. OpenSSL takes a client certificate only from a file, which exists just meanwhile."""
    try:
        if not certificate:
            yield
            return
        if b"ENCRYPTED" in certificate + key:
            raise KubeconfigError("the client's key needs a password")
        with tempfile.TemporaryDirectory() as directory:
            identity = Path(directory, "client.pem")
            identity.write_bytes(certificate + b"\n" + key)
            configuration.cert_file = str(identity)
            yield
    except (ssl.SSLError, ValueError) as error:
        raise KubeconfigError(f"unusable certificate or key: {error}") from None
    finally:
        configuration.cert_file = None


def _client(cluster: Json, user: Json) -> Cluster:
    configuration = configuration_for(cluster)
    if token := _text(user, "token"):
        configuration.api_key["BearerToken"] = f"Bearer {token}"
    certificate = _data(user, "client-certificate-data")
    with presenting(configuration, certificate, _data(user, "client-key-data")):
        expires_at = expiry_of(token, certificate)
        return ExpiringCluster(configuration, expires_at) if expires_at else Cluster(configuration)
