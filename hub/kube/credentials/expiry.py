"""When a kubeconfig's own credentials end. Nothing is verified, so this is only good for a warning."""

import base64
from contextlib import suppress
from datetime import UTC, datetime

import orjson
from cryptography import x509
from kubernetes.aio.client.configuration import Configuration

from hub.api.model import Json
from hub.kube.client import Cluster


class ExpiringCluster(Cluster):
    """A client whose credentials end, and which nothing in the hub renews."""

    def __init__(self, configuration: Configuration, expires_at: datetime) -> None:
        super().__init__(configuration)
        self.expires_at = expires_at


def claims_of(token: str) -> Json:
    """Empty unless it is a JWT."""
    try:
        _, payload, _ = token.split(".")
        claims = orjson.loads(base64.urlsafe_b64decode(payload + "=="))
    except ValueError:
        return {}
    return claims if isinstance(claims, dict) else {}


def expiry_of(token: str, certificate: bytes = b"") -> datetime | None:
    """The earlier, if both name an end."""
    ends = []
    with suppress(KeyError, TypeError, ValueError, OverflowError, OSError):
        ends.append(datetime.fromtimestamp(claims_of(token)["exp"], UTC))
    with suppress(ValueError, x509.InvalidVersion):
        ends.append(x509.load_pem_x509_certificate(certificate).not_valid_after_utc)
    return min(ends, default=None)
