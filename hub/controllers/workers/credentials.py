"""Reading how to reach a worker from the place that its MultiKueueCluster names."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, Protocol

from hub.api.declared import Declared
from hub.api.extensions.receivers import Receiver, receiver_in
from hub.api.model import Json
from hub.api.resources import SECRETS, Key
from hub.api.v1beta2.multikueue import MultiKueueClusterSpec
from hub.config import Config
from hub.controllers.workers.cluster_profiles import Profiles
from hub.errors import MissingKubeconfigError
from hub.kube.client import Cluster
from hub.kube.credentials.kubeconfig import LARGEST_KUBECONFIG, kubeconfig_in
from hub.kube.informer import Informer
from hub.lifecycle.workers.connection import fingerprint_of

_KEY = "kubeconfig"


class Secret(NamedTuple):
    """What the leader reads of one in the hub's namespace."""

    name: str
    kubeconfig: bytes
    receiver: Receiver | None


def _secret_in(manifest: Json) -> Secret:
    return Secret(manifest["metadata"]["name"], kubeconfig_in(manifest), receiver_in(manifest))


def secret_of(worker: Declared[MultiKueueClusterSpec]) -> str | None:
    """The name of the Secret with its kubeconfig, if it has one."""
    source = worker.spec.cluster_source.kube_config if worker.spec else None
    return source.location if source and source.location_type == "Secret" else None


def profile_of(worker: Declared[MultiKueueClusterSpec]) -> str | None:
    profile = worker.spec.cluster_source.cluster_profile_ref if worker.spec else None
    return profile.name if profile else None


class ClientSource(Protocol):
    @property
    def fingerprint(self) -> str:
        """Changes when the worker must be connected anew."""

    def connect(self) -> Cluster: ...


class _Kubeconfig:
    def __init__(self, text: bytes, connect: Callable[[bytes], Cluster]) -> None:
        self._text = text
        self._connect = connect
        self.fingerprint = fingerprint_of(text)

    def connect(self) -> Cluster:
        return self._connect(self._text)


class Credentials:
    def __init__(
        self,
        manager: Cluster,
        config: Config,
        on_profile: Callable[[str], None],
        connect: Callable[[bytes], Cluster],
        on_secret: Callable[[Secret | None, Secret | None], None] = lambda old, new: None,
    ) -> None:
        self._connect = connect
        self._manager = manager
        self._namespace = config.namespace
        self._directory = config.multi_kueue.kubeconfig_directory
        self._profiles = Profiles(manager, config, on_profile)
        self.secrets = Informer(manager, SECRETS, _secret_in, on_secret, namespace=config.namespace)

    async def read(self, worker: Declared[MultiKueueClusterSpec]) -> ClientSource:
        if profile := profile_of(worker):
            return await self._profiles.access(worker.meta.name, profile)
        await self.release(worker.meta.name)
        if worker.spec is None:
            raise MissingKubeconfigError(worker.problem)
        source = worker.spec.cluster_source.kube_config
        if source is None:
            raise MissingKubeconfigError("set one of kubeConfig and clusterProfileRef")
        read = self._file if source.location_type == "Path" else self._secret
        return _Kubeconfig(read(source.location), self._connect)

    async def read_unwatched(self, worker: Declared[MultiKueueClusterSpec]) -> ClientSource:
        """For a replica that does not follow `secrets`."""
        if (name := secret_of(worker)) is None:
            return await self.read(worker)
        secret = await self._manager.get(SECRETS, Key(self._namespace, name))
        return _Kubeconfig(self._checked(name, kubeconfig_in(secret) if secret else None), self._connect)

    async def release(self, worker: str) -> None:
        """Ends whatever `read` started for the worker."""
        await self._profiles.release(worker)

    def _secret(self, name: str) -> bytes:
        secret = self.secrets.named(name)
        return self._checked(name, secret.kubeconfig if secret else None)

    def _checked(self, name: str, kubeconfig: bytes | None) -> bytes:
        if kubeconfig is None:
            raise MissingKubeconfigError(f'Secret "{name}" not found in namespace {self._namespace}')
        if not kubeconfig:
            raise MissingKubeconfigError(f'Secret "{name}" in namespace {self._namespace} has no key "{_KEY}"')
        return kubeconfig

    def _file(self, location: str) -> bytes:
        try:
            directory = self._directory.resolve()
            path = Path(directory, location).resolve()
            if not path.is_relative_to(directory):
                raise MissingKubeconfigError(f"path {location} is outside the kubeconfig directory {directory}")
            if not path.is_file():
                raise MissingKubeconfigError(f"open {location}: no such file or directory (in {directory})")
            with path.open("rb") as file:
                return file.read(LARGEST_KUBECONFIG + 1)
        except (OSError, ValueError, RuntimeError) as error:
            raise MissingKubeconfigError(f"open {location}: {error}") from None
