"""Clients from kubeconfigs.

The manager's kubeconfig belongs to whoever runs the hub, and may do all that kubectl allows. A
worker's comes from whoever can write a Secret, so it never meets the library's loader, which
would run programs and read files. Errors name the place of a fault and never quote the text.
"""

import base64
import os
import re
import ssl
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml
from kubernetes.aio.client.configuration import Configuration
from kubernetes.aio.config.config_exception import ConfigException
from kubernetes.aio.config.incluster_config import load_incluster_config
from kubernetes.aio.config.kube_config import KubeConfigLoader, KubeConfigMerger

from hub.api.model import Json
from hub.errors import ConfigError, InsecureKubeconfigError, KubeconfigError
from hub.kube.client import Cluster
from hub.kube.expiry import ExpiringCluster, expiry_of
from hub.kube.manager import Manager
from hub.kube.user_config import impersonation, user_config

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
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----.+?-----END CERTIFICATE-----", re.DOTALL)
_HOST = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9.]*[A-Za-z0-9.])?|[0-9a-fA-F:.]+")


async def connect_manager(path: str | None, context: str | None = None) -> Manager:
    """From `path` (a list, as in KUBECONFIG), else the pod's service account, else ~/.kube/config."""
    configuration = Configuration()
    in_cluster = not (path or context) and "KUBERNETES_SERVICE_HOST" in os.environ
    path = path or os.fspath(Path.home() / ".kube" / "config")
    try:
        if in_cluster:
            load_incluster_config(configuration)  # type: ignore[no-untyped-call]
            return Manager(configuration)
        return Manager(configuration, impersonation(await _load(_files_among(path), context, configuration)))
    except yaml.YAMLError as error:
        raise ConfigError(f"kubeconfig {path}: {_yaml_problem(error)}") from None
    except (ConfigException, OSError, ValueError, TypeError, AttributeError) as error:
        source = "the pod's service account" if in_cluster else f"kubeconfig {path}"
        raise ConfigError(f"cannot use {source}: {error}") from None


async def _load(paths: str, context: str | None, configuration: Configuration) -> Json:
    """Returns the user's entry. Unlike kubectl, the library alone would take the last file's current context."""
    own = user_config(paths, context)
    merged = KubeConfigMerger(paths).config  # type: ignore[no-untyped-call]
    loader = KubeConfigLoader(merged, own.context or context, config_base_path=None)  # type: ignore[no-untyped-call]
    user: Json = loader._user.value if loader._user else {}
    if program := own.user.get("exec"):
        user["exec"] = program
        # The library runs a credential program once; this runs it again when the token expires.
        configuration.refresh_api_key_hook = _renewer(loader)
    await loader.load_and_set(configuration)  # type: ignore[no-untyped-call]
    if program and not (configuration.api_key or configuration.cert_file):
        raise ConfigError(f"the kubeconfig's program {program.get('command')} gave no credentials")
    return user


def public_entry(cluster: Cluster) -> Json:
    """A cluster entry for the server that a user's client calls, without the user's credentials or proxy."""
    configuration = cluster._configuration
    if not configuration.verify_ssl:
        raise InsecureKubeconfigError("it sets insecure-skip-tls-verify; give it the cluster's certificate-authority")
    entry = {"server": _server({"server": configuration.host})}
    if configuration.ssl_ca_cert:
        # The same file may hold a key.
        certificates = _CERTIFICATE.findall(Path(configuration.ssl_ca_cert).read_bytes())
        entry["certificate-authority-data"] = base64.b64encode(b"\n".join([*certificates, b""])).decode()
    if configuration.tls_server_name:
        entry["tls-server-name"] = configuration.tls_server_name
    return entry


def _files_among(paths: str) -> str:
    """kubectl passes over empty files, on which the library fails."""
    named = (Path(path).expanduser() for path in paths.split(os.pathsep))
    if not (files := [str(file) for file in named if file.is_file() and file.stat().st_size]):
        raise ConfigError(f"no kubeconfig at {paths}, or an empty one; set KUBECONFIG or pass --kubeconfig")
    return os.pathsep.join(files)


def _renewer(loader: Any) -> Any:
    async def renew(configuration: Configuration) -> None:
        if hasattr(loader, "exec_plugin_expiry"):
            await loader.load_and_set(configuration)

    return renew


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
        raise KubeconfigError(f"invalid kubeconfig: it is larger than the limit of {LARGEST_KUBECONFIG // 1024} KiB")
    try:
        document = yaml.load(kubeconfig, _FrugalLoader)
    except KubeconfigError:
        raise
    except Exception as error:  # A tag such as !!bool makes the parser raise errors of any type.
        raise KubeconfigError(_yaml_problem(error)) from None
    if not isinstance(document, dict):
        raise KubeconfigError("it is not a YAML mapping")
    clusters, users = _entries(document, "cluster"), _entries(document, "user")
    contexts = _entries(document, "context")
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


class _FrugalLoader(yaml.SafeLoader):
    """A few aliases can stand for gigabytes, and a parse holds up everything else in the process."""

    values = aliases = 0

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        self.values += 1
        self.aliases += self.check_event(yaml.AliasEvent)
        if self.values > _MOST_VALUES or self.aliases > _MOST_ALIASES:
            limits = f"{_MOST_VALUES} keys and values, or {_MOST_ALIASES} aliases"
            raise KubeconfigError(f"invalid kubeconfig: it has more than the limit of {limits}")
        return super().compose_node(parent, index)


def _yaml_problem(error: Exception) -> str:
    mark = getattr(error, "problem_mark", None)
    return "not valid YAML" + (f" at line {mark.line + 1}" if mark else "")


def _entries(document: Json, section: str) -> dict[str, Json]:
    listed = document.get(f"{section}s") or []
    if not isinstance(listed, list) or not all(
        isinstance(entry, dict) and isinstance(entry.get(section) or {}, dict) for entry in listed
    ):
        raise KubeconfigError(f"{section}s is not a list of named entries")
    return {str(entry.get("name")): entry.get(section) or {} for entry in listed}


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


def _server(cluster: Json) -> str:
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
        host=_server(cluster),
        tls_server_name=_text(cluster, "tls-server-name") or None,
        proxy=_text(cluster, "proxy-url") or None,
        ca_cert_data=_data(cluster, "certificate-authority-data").decode("ascii", "ignore") or None,
    )
    if configuration.proxy and not re.fullmatch(r"https?://([^/@\s]+@)?[-\w.:\[\]]+/?", configuration.proxy):
        raise KubeconfigError("proxy-url is not an http or https URL")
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
