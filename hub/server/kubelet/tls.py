"""The kubelet port's certificate, and the authority whose clients it admits: the one that a kubelet would trust.

It is a port of its own because the HTTPS port believes whatever a client with a certificate says of its user.
"""

import asyncio
import base64
import ssl
from typing import Any

import structlog

from hub.api.model import Json
from hub.api.resources import CONFIG_MAPS, KUBE_SYSTEM, SECRETS, Resource
from hub.install.endpoint import NAME
from hub.install.serving_certificate import SECRET_NAME
from hub.kube.client import Cluster
from hub.kube.informer import Informer
from hub.server.tls import AUTHENTICATION, server_context, use_certificate

log = structlog.get_logger()

KUBELET_SECRET = f"{NAME}-kubelet-tls"
"""An admin makes it if the API server verifies its kubelets. Without it, the port has the hub's own certificate."""


class KubeletTls:
    def __init__(self, manager: Cluster, namespace: str) -> None:
        def watch(resource: Resource, where: str, name: str) -> Informer[Json]:
            return Informer(manager, resource, _data, self._load, namespace=where, fields=f"metadata.name={name}")

        self._secrets = [watch(SECRETS, namespace, name) for name in (KUBELET_SECRET, SECRET_NAME)]
        self._authentication = watch(CONFIG_MAPS, KUBE_SYSTEM.name, AUTHENTICATION)
        self.context = server_context(ssl.CERT_REQUIRED)
        self.context.sni_callback = self._use_current
        self._current = self.context

    async def open(self) -> None:
        for informer in (*self._secrets, self._authentication):
            await informer.open()

    async def keep_current(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for informer in (*self._secrets, self._authentication):
                tasks.create_task(informer.follow_forever())

    def _use_current(self, connection: Any, name: str | None, context: object) -> None:
        connection.context = self._current

    def _load(self, old: object, new: object) -> None:
        """A damaged Secret leaves the certificate as it was."""
        secret = next((data for informer in self._secrets for data in informer), None)
        authentication = self._authentication.named(AUTHENTICATION)
        if secret is None or authentication is None:
            return
        context = server_context(ssl.CERT_REQUIRED)
        try:
            use_certificate(context, *(base64.b64decode(secret[key]) for key in ("tls.crt", "tls.key")))
            context.load_verify_locations(cadata=authentication["client-ca-file"])
        except KeyError as error:
            log.warning(f"the kubelet port lacks {error}", secret=KUBELET_SECRET, config_map=AUTHENTICATION)
        except ssl.SSLError as error:
            log.warning("the kubelet port cannot use its certificate", secret=KUBELET_SECRET, error=str(error))
        else:
            self._current = context


def _data(manifest: Json) -> Json:
    return manifest.get("data") or {}
