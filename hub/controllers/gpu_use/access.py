"""How to call a worker's Prometheus, from the Secret that its MultiKueueCluster names."""

import base64
import ssl
from dataclasses import dataclass, field
from typing import Self

from hub.api.extensions.secrets import texts_in
from hub.api.extensions.syntax import (
    is_ascii_word,
)
from hub.api.model import Json
from hub.kube.http.tls import trusting
from hub.lifecycle.gpu_use.health import SamplingError, SamplingReason

_KEYS = ("address", "token", "username", "password", "tenant", "ca.crt")


@dataclass(frozen=True)
class Access:
    address: str
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    tls: ssl.SSLContext | None = None
    """None for the system's authorities."""

    @classmethod
    def of(cls, address: str, secret: Json) -> Self:
        """The Secret must name the address too, or whoever may edit a worker could have any token sent anywhere."""
        name = secret["metadata"]["name"]
        try:
            values = texts_in(secret, _KEYS)
            if empty := [key for key, value in values.items() if not value]:
                raise ValueError(f'its key "{empty[0]}" is empty')
            if values.get("address", "").rstrip("/") != address:
                raise ValueError(f'its key "address" must be {address}, to allow its use there')
            if len(values) == 1:
                raise ValueError(f"it has none of the keys {', '.join(_KEYS[1:])}")
            return cls(address, _headers(values), _trusting(values["ca.crt"]) if "ca.crt" in values else None)
        except ValueError as error:
            raise SamplingError(SamplingReason.BAD_CONFIG, f'Secret "{name}" cannot be used: {error}') from None


def _headers(values: dict[str, str]) -> dict[str, str]:
    if ("username" in values) != ("password" in values) or {"token", "username"} <= values.keys():
        raise ValueError('it must have either "token", or both "username" and "password"')
    for key in ("token", "tenant"):
        if key in values and not is_ascii_word(values[key]):
            raise ValueError(f'its key "{key}" must be one word of ASCII characters')
    headers = {"X-Scope-OrgID": values["tenant"]} if "tenant" in values else {}
    if "token" in values:
        headers["Authorization"] = f"Bearer {values['token']}"
    elif "username" in values:
        pair = f"{values['username']}:{values['password']}"
        headers["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
    return headers


def _trusting(authorities: str) -> ssl.SSLContext:
    try:
        return trusting(authorities)
    except (ssl.SSLError, TypeError, ValueError):
        raise ValueError('its key "ca.crt" must be certificates in PEM, with only ASCII around them') from None
