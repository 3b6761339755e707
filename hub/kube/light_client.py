"""A plain GET with the user's kubeconfig, for commands that only read.

Importing the full client takes longer than all the rest of such a command. This shortcut knows tokens,
client certificates and credential programs, and leaves every other kubeconfig to the full client.
"""

import http.client
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing
from http import HTTPStatus
from pathlib import Path
from typing import Self
from urllib.parse import urlencode, urlsplit

from hub.api.keys import FIELD_MANAGER
from hub.errors import ClusterError, ConfigError
from hub.kube.credentials.user_config import UserConfig, content_of, impersonation
from hub.kube.credentials.user_program import run_program
from hub.kube.http.answers import refusal_in
from hub.kube.http.tls import trusting

_CLUSTER_KEYS = {"server", "certificate-authority", "certificate-authority-data", "extensions"}
_USER_KEYS = {"token", "tokenFile", "exec", "extensions", "as", "as-uid", "as-groups", "as-user-extra"}
_USER_KEYS |= {"client-certificate", "client-certificate-data", "client-key", "client-key-data"}


class LightClient:
    def __init__(self, config: UserConfig) -> None:
        cluster, user = config.cluster, config.user
        self.server: str = cluster["server"].rstrip("/")
        self._url = urlsplit(self.server)
        self._address = (self._url.hostname or "", self._url.port or 443)
        authority = content_of(cluster, "certificate-authority").decode()
        self._tls = trusting(authority or None)
        made = run_program(config) if user.get("exec") else {}
        certificate = made.get("clientCertificateData", "").encode() or content_of(user, "client-certificate")
        if certificate:
            key = made.get("clientKeyData", "").encode() or content_of(user, "client-key")
            with tempfile.NamedTemporaryFile() as file:
                file.write(certificate + b"\n" + key)
                file.flush()
                self._tls.load_cert_chain(file.name, password="")
        token = made.get("token") or user.get("token")
        if not token and user.get("tokenFile"):
            token = Path(user["tokenFile"]).read_text()
        self._headers = [("User-Agent", FIELD_MANAGER), ("Accept", "application/json, */*"), *impersonation(user)]
        self._headers += [("Authorization", f"Bearer {token.strip()}")] if token else []

    @classmethod
    def of(cls, config: UserConfig) -> Self | None:
        cluster, user = ({key for key, value in entry.items() if value} for entry in (config.cluster, config.user))
        try:
            if cluster - _CLUSTER_KEYS or user - _USER_KEYS or not _is_direct(config.cluster["server"]):
                return None
            return cls(config)
        except (OSError, LookupError, TypeError, AttributeError, ValueError):
            return None

    def get(self, path: str, query: Mapping[str, str], seconds: float) -> Iterator[bytes]:
        """`seconds` is for each part of the answer."""
        try:
            with closing(http.client.HTTPSConnection(*self._address, timeout=seconds, context=self._tls)) as connection:
                connection.putrequest("GET", f"{self._url.path}{path}?{urlencode(query)}")
                for header in self._headers:
                    connection.putheader(*header)
                connection.endheaders()
                with connection.getresponse() as response:
                    if response.status != HTTPStatus.OK:
                        raise refusal_in(response.status, response.read())
                    yield from iter(response.read1, b"")
        except http.client.IncompleteRead:
            raise ClusterError("the answer broke off before its end") from None
        except (OSError, http.client.HTTPException) as error:
            raise ClusterError(f"cannot reach {self.server}: {error}") from None
        except ValueError:  # Its text would quote the token.
            raise ConfigError("the kubeconfig's user has a value that cannot be sent as a header") from None


def _is_direct(server: str) -> bool:
    if not any(os.environ.get(name) for name in ("https_proxy", "HTTPS_PROXY")):
        return server.startswith("https://")
    from hub.kube.http.proxies import proxy_for

    return server.startswith("https://") and not proxy_for(server)
