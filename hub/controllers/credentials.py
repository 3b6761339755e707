"""Reading a worker's kubeconfig from the place that its MultiKueueCluster names."""

import base64
from collections.abc import Callable
from pathlib import Path

from hub.api.declared import Declared
from hub.api.model import Json
from hub.api.resources import SECRETS
from hub.api.v1beta2.multikueue import MultiKueueClusterSpec
from hub.config import Config
from hub.errors import MissingKubeconfigError
from hub.kube.client import Cluster
from hub.kube.informer import Informer

_KEY = "kubeconfig"


def _kubeconfig_in(secret: Json) -> bytes:
    return base64.b64decode(secret.get("data", {}).get(_KEY, ""))


class Credentials:
    def __init__(self, manager: Cluster, config: Config, on_change: Callable[[], None]) -> None:
        self._namespace = config.namespace
        self._directory = config.multi_kueue.kubeconfig_directory
        self.secrets = Informer(
            manager, SECRETS, _kubeconfig_in, lambda old, new: on_change(), namespace=config.namespace
        )

    def read(self, worker: Declared[MultiKueueClusterSpec]) -> bytes:
        if worker.spec is None:
            raise MissingKubeconfigError(worker.problem)
        source = worker.spec.cluster_source.kube_config
        if source is None:
            raise MissingKubeconfigError("clusterProfileRef is not supported; use kubeConfig")
        return self._file(source.location) if source.location_type == "Path" else self._secret(source.location)

    def _secret(self, name: str) -> bytes:
        kubeconfig = self.secrets.named(name)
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
            return path.read_bytes()
        except (OSError, ValueError, RuntimeError) as error:
            raise MissingKubeconfigError(f"open {location}: {error}") from None
