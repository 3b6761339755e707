"""The HTTPS server's certificate, and the one client that it believes: the API server's front proxy.

Both can change while the hub runs. Each new connection gets the current ones, and open connections
go on undisturbed. Every replica renews, so renewal needs neither Postgres nor the lease.
"""

import asyncio
import json
import ssl
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NoReturn, Self

import structlog

from hub.api.meta import Meta
from hub.api.model import Json
from hub.api.resources import CONFIG_MAPS, SECRETS, SERVICES, Key
from hub.errors import ConfigError, ConflictError, HubError
from hub.install.endpoint import NAME, Endpoint
from hub.install.serving_certificate import SECRET_NAME, ServingCertificate
from hub.install.trust import Trust
from hub.kube.client import Cluster
from hub.kube.informer import Informer

log = structlog.get_logger()

AUTHENTICATION = "extension-apiserver-authentication"
# A GitOps agent that replaces a webhook configuration takes the authority out of it.
_CHECK_SECONDS = 60
_RETRY_SECONDS = 5
_CONFLICT_SECONDS = 1
# Webhook calls bring no certificate. One that is shown must be the front proxy's.
_IF_SHOWN = ssl.CERT_OPTIONAL


@dataclass(frozen=True)
class FrontProxy:
    """How the API server says who is asking, as it publishes it."""

    authority: str = ""
    names: tuple[str, ...] = ()
    """Empty allows every name."""
    user_headers: tuple[str, ...] = ()
    group_headers: tuple[str, ...] = ()
    extra_prefixes: tuple[str, ...] = ()

    @classmethod
    def of(cls, config_map: Json) -> Self:
        data = config_map.get("data", {})
        settings = ("allowed-names", "username-headers", "group-headers", "extra-headers-prefix")
        lists = (tuple(json.loads(data.get(f"requestheader-{name}") or "[]") or ()) for name in settings)
        return cls(data.get("requestheader-client-ca-file", ""), *lists)


class Tls:
    def __init__(self, manager: Cluster, namespace: str) -> None:
        self._manager = manager
        self._namespace = namespace
        self._changed = asyncio.Event()
        self._secret: Informer[Json] = Informer(
            manager, SECRETS, dict, self._notice, namespace=namespace, fields=f"metadata.name={SECRET_NAME}"
        )
        self._proxy = Informer(
            manager,
            CONFIG_MAPS,
            FrontProxy.of,
            self._notice,
            namespace="kube-system",
            fields=f"metadata.name={AUTHENTICATION}",
        )
        self._trust = Trust(manager, namespace)
        self.announced = asyncio.Event()
        """Set once the API server has been given the authority, as far as this replica is able to."""
        self.front_proxy = FrontProxy()
        self.context = server_context(_IF_SHOWN)
        self.context.sni_callback = self._use_current
        self._current = self.context

    async def open(self) -> None:
        await self._secret.open()
        await self._proxy.open()
        await self._make_if_missing()
        self._load()

    async def keep_current(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._secret.follow_forever())
            tasks.create_task(self._proxy.follow_forever())
            tasks.create_task(self._maintain())

    def _notice(self, old: object, new: object) -> None:
        self._changed.set()

    def _use_current(self, connection: Any, name: str | None, context: object) -> None:
        connection.context = self._current

    async def _make_if_missing(self) -> None:
        """The chart has no certificate, so that it renders the same each time. Of several replicas, the first wins."""
        if self._secret.named(SECRET_NAME):
            return
        service = await self._manager.get(SERVICES, Key(self._namespace, NAME))
        if service is None:
            raise ConfigError(f"the manager has no Service {self._namespace}/{NAME}; run `hub install` first")
        hosts = Endpoint(self._namespace, service["spec"].get("externalName")).hosts
        try:
            made = await self._manager.create(SECRETS, ServingCertificate.covering(hosts, None).secret(self._namespace))
            log.info("made a certificate")
        except ConflictError:
            made = await self._manager.call("GET", SECRETS.path(self._namespace, SECRET_NAME))
        self._secret.wrote(made)

    def _load(self) -> tuple[Meta, ServingCertificate]:
        secret = self._secret.named(SECRET_NAME)
        if secret is None:
            raise ConfigError(f"the manager has no Secret {self._namespace}/{SECRET_NAME}")
        certificate, context = ServingCertificate.of(secret), server_context(_IF_SHOWN)
        proxy = self._proxy.named(AUTHENTICATION) or FrontProxy()
        try:
            use_certificate(context, certificate.server.certificate, certificate.server.key)
            if proxy.authority:
                context.load_verify_locations(cadata=proxy.authority)
        except ssl.SSLError as error:
            raise ConfigError(
                f"cannot use the Secret {SECRET_NAME} or the ConfigMap {AUTHENTICATION}: {error}"
            ) from None
        self._current, self.front_proxy = context, proxy
        return Meta.of(secret), certificate

    async def _maintain(self) -> NoReturn:
        while True:
            self._changed.clear()
            seconds = _CHECK_SECONDS
            try:
                await self._make_if_missing()
                secret, certificate = self._load()
                await self._renew(secret, certificate)
                if not self._changed.is_set():
                    if not await self._trust.spread(certificate.authority.certificate):
                        seconds = _RETRY_SECONDS
                    self.announced.set()
            except ConflictError:  # Another replica was first, or an API service's status has just changed.
                seconds = _CONFLICT_SECONDS
            except HubError as error:
                seconds = _RETRY_SECONDS
                log.warning("cannot keep the certificate current", error=str(error))
                self.announced.set()
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._changed.wait()

    async def _renew(self, secret: Meta, certificate: ServingCertificate) -> None:
        renewed = certificate.renewed(datetime.now(UTC))
        if renewed != certificate:
            changes = {"data": renewed.secret(self._namespace)["data"]}
            self._secret.wrote(await self._manager.patch(SECRETS, secret, changes))
            log.info("renewed the certificate", until=renewed.server.parsed.not_valid_after_utc.isoformat())


def use_certificate(context: ssl.SSLContext, certificate: bytes, key: bytes) -> None:
    """OpenSSL takes one only from a file."""
    with tempfile.TemporaryDirectory() as directory:
        pem = Path(directory, "server.pem")
        pem.write_bytes(certificate + b"\n" + key)
        # With no password given, OpenSSL would ask the terminal for that of an encrypted key.
        context.load_cert_chain(pem, password="")


def server_context(client_certificate: ssl.VerifyMode) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.verify_mode = client_certificate
    # Kubernetes trusts whatever is in the file, also an intermediate authority without its root.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    # A resumed session would skip that check.
    context.num_tickets = 0
    context.options |= ssl.OP_NO_TICKET
    return context
