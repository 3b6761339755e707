"""How the manager's API server reaches the hub: through a Service, or at a URL outside the cluster."""

import base64
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlsplit

from hub.api.model import Json
from hub.errors import ConfigError

NAME = "federation-hub"
HTTPS_PORT = 9443


@dataclass(frozen=True)
class Endpoint:
    namespace: str
    host: str | None = None
    port: int = 443

    @classmethod
    def of(cls, namespace: str, url: str | None) -> Self:
        if url is None:
            return cls(namespace)
        try:
            parts = urlsplit(url)
            bare = not (parts.path.strip("/") or parts.query or parts.fragment or parts.username)
            if parts.scheme == "https" and parts.hostname and parts.hostname.isascii() and bare:
                return cls(namespace, parts.hostname, parts.port or 443)
        except ValueError:
            pass
        raise ConfigError(f"--url must have the form https://HOST:PORT, not {url!r}")

    @property
    def hosts(self) -> list[str]:
        """The names that the hub's certificate must cover."""
        return [f"{NAME}.{self.namespace}.svc", *filter(None, [self.host])]

    def client_config(self, path: str, authority: bytes) -> Json:
        trust = {"caBundle": base64.b64encode(authority).decode()}
        if self.host is None:
            return trust | {"service": {"namespace": self.namespace, "name": NAME, "path": path, "port": self.port}}
        host = f"[{self.host}]" if ":" in self.host else self.host
        return trust | {"url": f"https://{host}:{self.port}{path}"}
