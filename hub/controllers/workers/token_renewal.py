"""Renews the token in a worker's kubeconfig, where `hub cluster add` was granted a shorter one than it asked for.

The token asks for its own successor. The worker is then connected anew, as after any change to its Secret.
"""

import asyncio
import base64
import re
from datetime import timedelta
from functools import partial
from typing import Annotated

import structlog
from pydantic import BaseModel, Field

from hub import clock
from hub.api import keys
from hub.api.meta import Meta
from hub.api.model import Json
from hub.api.resources import SECRETS, Key
from hub.controllers.runtime.controller import Context, Controller
from hub.errors import ClusterError, KubeconfigError
from hub.kube.client import Cluster
from hub.kube.credentials.account_tokens import request_token
from hub.kube.credentials.expiry import claims_of
from hub.kube.credentials.kubeconfig import connect_worker, current_entries, kubeconfig_in

log = structlog.get_logger()

LOOK_SECONDS = 300
RENEWAL_AGE = 1 / 3
"""Of its lifetime. The rest is for as long as the hub or the worker may be down."""


class TokenRenewal(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        queue = context.work_queue("looking for tokens to renew", self._renew_in, 1)
        queue.add(self._config.namespace)
        context.periodic.every(LOOK_SECONDS, partial(queue.add, self._config.namespace))

    async def _renew_in(self, namespace: str) -> None:
        secrets = await self._manager.listed(SECRETS, namespace, {"labelSelector": keys.ADDED_BY})
        await asyncio.gather(*(_keep(self._manager, secret) for secret in secrets))


async def _keep(manager: Cluster, secret: Json) -> None:
    meta = Meta.of(secret)
    if keys.TOKEN_SECONDS not in meta.annotations:
        return
    try:
        if renewed := await _renewed(
            kubeconfig_in(secret), timedelta(seconds=int(meta.annotations[keys.TOKEN_SECONDS]))
        ):
            await manager.patch(SECRETS, meta, {"data": {"kubeconfig": base64.b64encode(renewed).decode()}})
            log.info("renewed a worker's token", secret=meta.name)
    except (ClusterError, KubeconfigError) as error:
        log.warning("cannot renew a worker's token", secret=meta.name, error=str(error))
    except (ValueError, OverflowError):
        log.warning("cannot renew a worker's token", secret=meta.name, error="it is not as `hub cluster add` made it")


class _Claims(BaseModel):
    iat: float
    exp: float
    sub: Annotated[str, Field(pattern="^system:serviceaccount:[^:]+:[^:]+$")]


async def _renewed(kubeconfig: bytes, lifetime: timedelta) -> bytes | None:
    token = str(current_entries(kubeconfig)[1].get("token"))
    claims = _Claims.model_validate(claims_of(token))
    if clock.now().timestamp() < claims.iat + RENEWAL_AGE * (claims.exp - claims.iat):
        return None
    worker = connect_worker(kubeconfig)
    try:
        successor = await request_token(worker, Key(*claims.sub.split(":")[2:]), lifetime)
    finally:
        await worker.close()
    # The worker's answer goes into YAML, where it must not be able to set other fields.
    if not re.fullmatch(r"[-\w.]+", successor):
        raise ClusterError("the worker's answer is not a token")
    return kubeconfig.replace(token.encode(), successor.encode())
