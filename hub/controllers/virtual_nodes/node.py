"""The Node that stands for a worker, and the address at which the API server finds its kubelet."""

import hashlib
import ipaddress
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple, Self

from hub.api import conditions, keys
from hub.api.conditions import Verdict
from hub.api.meta import Meta, new_object, timestamp
from hub.api.model import Json
from hub.api.resources import LEASES, NODES
from hub.config import VirtualNodeSettings
from hub.errors import ConfigError

SUFFIX = f".{keys.HUB}"
"""Names that end so are the hub's, so the guard can tell such a Node by its name alone."""
TAINT = {"key": keys.VIRTUAL_NODE, "effect": "NoSchedule"}
SERVICE_PORT = "kubelet"
LEASE_NAMESPACE = "kube-node-lease"
LABELS = {
    keys.VIRTUAL_NODE: "true",
    "node-role.kubernetes.io/federation-worker": "",
    # Many DaemonSets keep off nodes with this label, and most others ask for kubernetes.io/os, which it lacks.
    "type": "virtual-kubelet",
    # Lost workers must not make the manager think that its own zone is down.
    "node.kubernetes.io/exclude-disruption": "true",
    "node.kubernetes.io/exclude-from-external-load-balancers": "true",
}
# With room for no pod, the scheduler neither chooses it nor preempts on it, whatever a pod tolerates.
_NO_ROOM = {"cpu": "0", "memory": "0", "pods": "0"}
_LONGEST_NAME = 253
_LEASE_SECONDS = 40


def node_name(worker: str) -> str:
    if len(worker) + len(SUFFIX) <= _LONGEST_NAME:
        return worker + SUFFIX
    return f"{worker[:200].rstrip('.-')}-{hashlib.sha256(worker.encode()).hexdigest()[:8]}{SUFFIX}"


def is_virtual(node: str | None) -> bool:
    return bool(node and node.endswith(SUFFIX))


class KubeletAddress(NamedTuple):
    host: str
    port: int

    @classmethod
    def of(cls, settings: VirtualNodeSettings, service: Json) -> Self:
        """That of the hub's Service, so that any replica can answer."""
        spec = service.get("spec") or {}
        ports = {each.get("name"): each["port"] for each in spec.get("ports") or ()}
        outside = spec.get("externalName")
        port = ports.get(SERVICE_PORT) or (settings.port_beside(ports["https"]) if outside else None)
        host = settings.address or outside or spec.get("clusterIP")
        if not (host and port):
            raise ConfigError(
                f"the hub's Service has no port named {SERVICE_PORT}; "
                "run `hub install` with this configuration, or upgrade the chart with it"
            )
        return cls(host, port)

    @property
    def entries(self) -> list[Json]:
        try:
            ipaddress.ip_address(self.host)
        except ValueError:
            return [{"type": type_, "address": self.host} for type_ in ("Hostname", "InternalDNS")]
        return [{"type": "InternalIP", "address": self.host}]


@dataclass(frozen=True)
class Node:
    meta: Meta
    taints: list[Json]
    status: Json

    @classmethod
    def of(cls, manifest: Json) -> Self:
        return cls(Meta.of(manifest), (manifest.get("spec") or {}).get("taints") or [], manifest.get("status") or {})

    def status_changes(self, address: KubeletAddress, version: str, is_connected: bool, now: datetime) -> Json:
        """A merge patch, which is empty if there is no news."""
        ready = (
            Verdict(True, "WorkerConnected", "The hub is connected to this worker")
            if is_connected
            else Verdict(
                False, "WorkerNotConnected", "The hub cannot reach this worker; its MultiKueueCluster says why"
            )
        )
        shown = conditions.find(self.status.get("conditions") or (), "Ready") or {}
        wanted = {
            "addresses": address.entries,
            "daemonEndpoints": {"kubeletEndpoint": {"Port": address.port}},
            "capacity": _NO_ROOM,
            "allocatable": _NO_ROOM,
            # Tools that upgrade a cluster refuse a Node whose version they cannot read.
            "nodeInfo": self.status.get("nodeInfo", {}) | {"kubeletVersion": version},
        }
        changes: Json = {field: value for field, value in wanted.items() if self.status.get(field) != value}
        if shown.get("reason") != ready.reason:
            # The others are those that the node controller adds when the hub is away.
            (condition,) = conditions.with_condition([], "Ready", ready, now)
            changes["conditions"] = [condition | {"lastHeartbeatTime": timestamp(now)}]
        return changes


def new_node(worker: str) -> Json:
    manifest = new_object(NODES, node_name(worker), spec={"taints": [TAINT]})
    manifest["metadata"] |= {"labels": LABELS, "annotations": {keys.VIRTUAL_NODE: worker}}
    return manifest


def heartbeat(node: Meta, now: datetime) -> Json:
    """The Lease that a kubelet would renew. It goes with its Node."""
    spec = {
        "holderIdentity": node.name,
        "leaseDurationSeconds": _LEASE_SECONDS,
        "renewTime": now.isoformat(timespec="microseconds"),
    }
    lease = new_object(LEASES, node.name, LEASE_NAMESPACE, spec=spec)
    lease["metadata"]["ownerReferences"] = [{"apiVersion": "v1", "kind": "Node", "name": node.name, "uid": node.uid}]
    return lease
