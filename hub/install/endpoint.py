"""How the manager's API server reaches the hub: through a Service, or at a URL outside the cluster."""

import base64
import re
from dataclasses import dataclass, replace
from typing import Self
from urllib.parse import urlsplit

from hub.api.model import DNS_SUBDOMAIN, Json
from hub.config import VirtualNodeSettings
from hub.controllers.virtual_nodes.node import SERVICE_PORT
from hub.errors import ConfigError

NAME = "federation-hub"
HTTPS_PORT = 9443


def trusting(authority: bytes | None) -> Json:
    """Without an authority, the hub fills it in once it has made one."""
    return {"caBundle": base64.b64encode(authority).decode()} if authority else {}


def leads_to_the_hub(caller: Json) -> bool:
    """Of a webhook's clientConfig or an APIService's spec. Kueue's have the same places, and name its Service."""
    return bool(caller["service"]["name"] == NAME if caller.get("service") else caller.get("url"))


@dataclass(frozen=True)
class Endpoint:
    namespace: str
    host: str | None = None
    port: int = 443
    kubelet_port: int | None = None
    """Of the virtual Nodes, if there are any."""

    @classmethod
    def of(cls, namespace: str, url: str | None) -> Self:
        if url is None:
            return cls(namespace)
        try:
            parts = urlsplit(url)
            bare = not (parts.path.strip("/") or parts.query or parts.fragment or parts.username)
            if parts.scheme == "https" and parts.hostname and re.fullmatch(DNS_SUBDOMAIN, parts.hostname) and bare:
                return cls(namespace, parts.hostname, parts.port or 443)
        except ValueError:
            pass
        raise ConfigError(
            f"--url must have the form https://HOST:PORT, with a DNS name or an IPv4 address, not {url!r}"
        )

    def with_virtual_nodes(self, settings: VirtualNodeSettings) -> Self:
        listening_at = self.port if self.host else HTTPS_PORT
        return replace(self, kubelet_port=settings.port_beside(listening_at) if settings.enable else None)

    @property
    def hosts(self) -> list[str]:
        """The names that the hub's certificate must cover."""
        return [f"{NAME}.{self.namespace}.svc", *filter(None, [self.host])]

    @property
    def service(self) -> Json:
        return {"namespace": self.namespace, "name": NAME, "port": self.port}

    @property
    def service_spec(self) -> Json:
        """An aggregated API is reached only through a Service, so a hub outside gets one that names its host."""
        port = {"name": "https", "port": self.port}
        kubelet = [{"name": SERVICE_PORT, "port": self.kubelet_port}] if self.kubelet_port else []
        if self.host:
            return {"type": "ExternalName", "externalName": self.host, "ports": [port, *kubelet]}
        selector = {"app.kubernetes.io/name": NAME}
        return {"type": "ClusterIP", "selector": selector, "ports": [port | {"targetPort": HTTPS_PORT}, *kubelet]}

    def client_config(self, path: str, authority: bytes | None) -> Json:
        trust = trusting(authority)
        if self.host:
            return trust | {"url": f"https://{self.host}:{self.port}{path}"}
        return trust | {"service": self.service | {"path": path}}
