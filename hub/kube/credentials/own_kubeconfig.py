"""A client from the kubeconfig of whoever runs the hub or a command, which may do all that kubectl allows."""

import asyncio
import base64
import os
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

from kubernetes.aio.client.configuration import Configuration
from kubernetes.aio.config.config_exception import ConfigException
from kubernetes.aio.config.incluster_config import load_incluster_config
from kubernetes.aio.config.kube_config import KubeConfigLoader

from hub.api.model import Json
from hub.errors import ConfigError, CredentialError, InsecureKubeconfigError, KubeconfigError
from hub.kube.client import Cluster
from hub.kube.credentials.kubeconfig import server_of
from hub.kube.credentials.user_config import UserConfig, impersonation, read_user_config
from hub.kube.credentials.user_program import run_program
from hub.kube.manager import Manager

_RENEWAL_MARGIN = timedelta(seconds=10)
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
    user = {field: value for field, value in own.user.items() if field != "exec"}
    if own.user.get("exec"):
        login = _ProgramLogin(own)
        user |= await login.user()
        configuration.refresh_api_key_hook = login.renew  # type: ignore[assignment]
    entries = {"cluster": own.cluster, "user": user, "context": {"cluster": "chosen", "user": "chosen"}}
    document = {f"{section}s": [{"name": "chosen", section: entry}] for section, entry in entries.items()}
    loader = KubeConfigLoader(document, "chosen")  # type: ignore[no-untyped-call]
    await loader.load_and_set(configuration)  # type: ignore[no-untyped-call]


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


class _ProgramLogin:
    """The library would run the program too, but hides what it says, such as a device code to enter."""

    def __init__(self, own: UserConfig) -> None:
        self._own = own
        self._expires_at: datetime | None = None
        self._turn = asyncio.Lock()

    async def user(self) -> Json:
        """A user entry with what the program gives."""
        made = await asyncio.to_thread(run_program, self._own)
        expiry = made.get("expirationTimestamp")
        self._expires_at = datetime.fromisoformat(expiry).astimezone(UTC) if expiry else None
        pems = {"client-certificate-data": "clientCertificateData", "client-key-data": "clientKeyData"}
        encoded = {
            field: base64.b64encode(made[name].encode()).decode() for field, name in pems.items() if name in made
        }
        return encoded | ({"token": made["token"]} if made.get("token") else {})

    async def renew(self, configuration: Configuration) -> None:
        async with self._turn:
            if self._expires_at and self._expires_at < datetime.now(UTC) + _RENEWAL_MARGIN:
                try:
                    if token := (await self.user()).get("token"):
                        configuration.api_key["BearerToken"] = f"Bearer {token}"
                except (ConfigError, ValueError) as error:
                    raise CredentialError(str(error)) from None
