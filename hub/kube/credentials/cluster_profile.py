"""Clients from ClusterProfiles.

A profile is written by someone else's controller. It says where a worker is and picks a provider by
name; what is run comes from the hub's configuration alone.
"""

import hashlib
from collections.abc import Sequence

import orjson
import structlog

from hub.api.encoding import decode, encode
from hub.api.model import Json
from hub.api.resources import Resource
from hub.config import AccessProvider
from hub.errors import KubeconfigError, ProfileEntryError, ProfileError
from hub.kube.client import Cluster
from hub.kube.credentials.credential_program import CredentialProgram
from hub.kube.credentials.kubeconfig import configuration_for, presenting, require_safe
from hub.kube.credentials.renewal import Login, RenewingCluster

log = structlog.get_logger()

CLUSTER_PROFILES = Resource("multicluster.x-k8s.io", "v1alpha1", "ClusterProfile", "clusterprofiles", namespaced=True)

_TOLD_TO_PROGRAMS = ("server", "tls-server-name", "certificate-authority-data", "proxy-url", "disable-compression")
_PROGRAM_INPUT = "client.authentication.k8s.io/exec"
_ADDITIONS = (
    "clusterprofiles.multicluster.x-k8s.io/exec/additional-args",
    "clusterprofiles.multicluster.x-k8s.io/exec/additional-envs",
)
_LONGEST_LISTING = 200

Entries = dict[str, bytes]
"""A profile's cluster entries as JSON, by provider. One that is nested too deeply is empty."""


def entries_of(profile: Json) -> Entries:
    status = profile["status"] if isinstance(profile.get("status"), dict) else {}
    named = _by_name(status.get("credentialProviders"), "cluster") | _by_name(status.get("accessProviders"), "cluster")
    return {name: _encoded(entry if isinstance(entry, dict) else {}) for name, entry in named.items()}


def _encoded(entry: Json) -> bytes:
    try:
        return encode(entry)
    except orjson.JSONEncodeError:
        return b""


def _by_name(listed: object, field: str) -> dict[str, object]:
    items = listed if isinstance(listed, list) else []
    return {i["name"]: i.get(field) for i in items if isinstance(i, dict) and isinstance(i.get("name"), str)}


class ProfileAccess:
    def __init__(self, name: str, entries: Entries, providers: Sequence[AccessProvider]) -> None:
        provider = next((provider for provider in providers if provider.name in entries), None)
        if provider is None:
            raise ProfileError(f'ClusterProfile "{name}" {_mismatch(entries, providers)}')
        if not (entry := entries[provider.name]):
            raise ProfileEntryError(f'ClusterProfile "{name}": the cluster entry is nested too deeply')
        self.fingerprint = hashlib.sha256(provider.model_dump_json().encode() + entry).hexdigest()
        self._name = name
        self._provider = provider.name
        self._cluster: Json = decode(entry)
        self._extensions = _by_name(self._cluster.get("extensions"), "extension")
        told = {field: self._cluster[field] for field in _TOLD_TO_PROGRAMS if self._cluster.get(field)}
        if (config := self._extensions.get(_PROGRAM_INPUT)) is not None:
            told["config"] = config
        self._login = Login(CredentialProgram(provider, told))

    def connect(self) -> Cluster:
        """The program first runs when the client is used."""
        try:
            require_safe("cluster", self._provider, self._cluster)
            configuration = configuration_for(self._cluster)
            with presenting(configuration):
                cluster = RenewingCluster(configuration, self._login)
        except KubeconfigError as error:
            raise ProfileEntryError(f'ClusterProfile "{self._name}": {error}') from None
        for extension in self._extensions.keys() & _ADDITIONS:
            log.warning("a ClusterProfile cannot add to a program's command", profile=self._name, ignored=extension)
        return cluster


def _mismatch(entries: Entries, providers: Sequence[AccessProvider]) -> str:
    if not entries:
        return "has no status.accessProviders yet"
    offered = ", ".join(map(repr, entries))[:_LONGEST_LISTING]
    configured = ", ".join(repr(provider.name) for provider in providers) or "none"
    return f"offers the providers {offered}, but multiKueue.clusterProfile.accessProviders has {configured}"
