"""A client from the kubeconfig of whoever runs the hub or a command, which may do all that kubectl allows."""

import base64
import os
import re
from pathlib import Path
from typing import Any

from kubernetes.aio.client.configuration import Configuration
from kubernetes.aio.config.config_exception import ConfigException
from kubernetes.aio.config.incluster_config import load_incluster_config
from kubernetes.aio.config.kube_config import KubeConfigLoader

from hub.api.model import Json
from hub.errors import ConfigError, InsecureKubeconfigError, KubeconfigError
from hub.kube.client import Cluster
from hub.kube.kubeconfig import server_of
from hub.kube.manager import Manager
from hub.kube.user_config import UserConfig, impersonation, read_user_config

_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----.+?-----END CERTIFICATE-----", re.DOTALL)


async def connect_trusted(path: str | None, context: str | None = None) -> Manager:
    """From `path` (a list, as in KUBECONFIG), else the pod's service account, else ~/.kube/config."""
    configuration = Configuration()
    in_cluster = not (path or context) and "KUBERNETES_SERVICE_HOST" in os.environ
    path = path or os.fspath(Path.home() / ".kube" / "config")
    try:
        if in_cluster:
            load_incluster_config(configuration)  # type: ignore[no-untyped-call]
            return Manager(configuration)
        own = _chosen(path, context)
        await _load(own, configuration)
        return Manager(configuration, impersonation(own.user))
    except (KubeconfigError, ConfigException, OSError, ValueError, TypeError, AttributeError) as error:
        source = "the pod's service account" if in_cluster else f"kubeconfig {path}"
        raise ConfigError(f"cannot use {source}: {error}") from None


def _chosen(paths: str, context: str | None) -> UserConfig:
    own = read_user_config(paths, context)
    if not own.contexts:
        raise ConfigError(f"no kubeconfig at {paths}, or one without a context; set KUBECONFIG or pass --kubeconfig")
    if own.context not in own.contexts:
        fault = f"it has no context {own.context}" if own.context else "current-context is not set"
        raise KubeconfigError(f"{fault}; choose one of {', '.join(own.contexts)}")
    if not own.cluster.get("server"):
        raise KubeconfigError(f"the cluster of context {own.context} is not defined, or has no server")
    return own


async def _load(own: UserConfig, configuration: Configuration) -> None:
    entries = {"cluster": own.cluster, "user": own.user, "context": {"cluster": "chosen", "user": "chosen"}}
    document = {f"{section}s": [{"name": "chosen", section: entry}] for section, entry in entries.items()}
    loader = KubeConfigLoader(document, "chosen")  # type: ignore[no-untyped-call]
    if program := own.user.get("exec"):
        # The library runs a credential program once; this runs it again when the token expires.
        configuration.refresh_api_key_hook = _renewer(loader)
    await loader.load_and_set(configuration)  # type: ignore[no-untyped-call]
    if program and not (configuration.api_key or configuration.cert_file):
        raise ConfigError(f"the kubeconfig's program {program.get('command')} gave no credentials")


def public_entry(cluster: Cluster) -> Json:
    """A cluster entry for the server that a user's client calls, without the user's credentials or proxy."""
    configuration = cluster._configuration
    if not configuration.verify_ssl:
        raise InsecureKubeconfigError("it sets insecure-skip-tls-verify; give it the cluster's certificate-authority")
    entry = {"server": server_of({"server": configuration.host})}
    if configuration.ssl_ca_cert:
        # The same file may hold a key.
        certificates = _CERTIFICATE.findall(Path(configuration.ssl_ca_cert).read_bytes())
        entry["certificate-authority-data"] = base64.b64encode(b"\n".join([*certificates, b""])).decode()
    if configuration.tls_server_name:
        entry["tls-server-name"] = configuration.tls_server_name
    return entry


def _renewer(loader: Any) -> Any:
    async def renew(configuration: Configuration) -> None:
        if hasattr(loader, "exec_plugin_expiry"):
            await loader.load_and_set(configuration)

    return renew
