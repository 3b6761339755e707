"""The hub's HTTPS certificate, kept with its authority in a Secret that every replica reads."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Self

from hub.api.meta import new_object
from hub.api.model import Json
from hub.api.resources import SECRETS
from hub.errors import ConfigError
from hub.install.certificates import Identity, issue, new_authority
from hub.install.endpoint import NAME

SECRET_NAME = f"{NAME}-tls"
_AUTHORITY_NAME = f"{NAME} authority"
_AUTHORITY_LIFETIME = timedelta(days=3650)
_LIFETIME = timedelta(days=365)


@dataclass(frozen=True)
class ServingCertificate:
    authority: Identity
    server: Identity

    @classmethod
    def of(cls, secret: Json) -> Self:
        try:
            data = {key: base64.b64decode(value) for key, value in secret["data"].items()}
            found = cls(Identity(data["ca.crt"], data["ca.key"]), Identity(data["tls.crt"], data["tls.key"]))
            found.authority.private_key()
            found.server.parsed.verify_directly_issued_by(found.authority.parsed)
        except Exception:
            raise ConfigError(f"the Secret {SECRET_NAME} is damaged; delete it, and the hub makes another") from None
        return found

    @classmethod
    def covering(cls, hosts: Sequence[str], existing: Self | None) -> Self:
        """Keeps the authority, so that replicas which still serve the old certificate stay trusted."""
        if existing and set(hosts) <= set(existing.server.hosts):
            return existing.renewed(datetime.now(UTC))
        authority = existing.authority if existing else new_authority(_AUTHORITY_NAME, _AUTHORITY_LIFETIME)
        return cls(authority, issue(authority, NAME, _LIFETIME, hosts))

    def renewed(self, now: datetime) -> Self:
        """With whatever is in the last third of its life replaced.

        A renewed authority keeps its name and key. Old and new certificates then verify under either
        copy of it, so replicas and the API server can change over in any order.
        """
        authority, server = self.authority, self.server
        if authority.parsed.not_valid_after_utc - now < _AUTHORITY_LIFETIME / 3:
            authority = new_authority(_AUTHORITY_NAME, _AUTHORITY_LIFETIME, authority)
        if server.parsed.not_valid_after_utc - now < _LIFETIME / 3:
            server = issue(authority, NAME, _LIFETIME, server.hosts)
        return type(self)(authority, server)

    def secret(self, namespace: str) -> Json:
        data = {
            "ca.crt": self.authority.certificate,
            "ca.key": self.authority.key,
            "tls.crt": self.server.certificate,
            "tls.key": self.server.key,
        }
        encoded = {key: base64.b64encode(value).decode() for key, value in data.items()}
        return new_object(SECRETS, SECRET_NAME, namespace, type="kubernetes.io/tls", data=encoded)
