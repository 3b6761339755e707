"""A client whose credential comes from a program, and is replaced while calls and watches go on.

One run of the program serves all callers, and they wait for it only when they have nothing valid
to call with. An API server checks a credential when a request begins, so open watches outlive it.
"""

import asyncio
import math
from collections import deque
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import aiohttp
import structlog
from kubernetes.aio.client.configuration import Configuration

from hub.errors import ClusterError, CredentialError, KubeconfigError
from hub.kube.client import WATCH_SECONDS, Cluster
from hub.kube.credentials.credential_program import Credential, CredentialProgram
from hub.kube.credentials.kubeconfig import presenting
from hub.kube.http.connection import CALL_SECONDS
from hub.kube.http.transport import HttpTransport, Transport
from hub.lifecycle.workers.backoff import delay_after

log = structlog.get_logger()

PAUSE_SECONDS = 1.0
"""Between two runs, so that a server that keeps saying 401 cannot keep the hub starting programs."""
_UNAUTHORIZED = 401
_RENEWAL_AGE = 2 / 3


@dataclass
class Login:
    """Outlives a client, so that the next one starts with the credential that is still valid."""

    program: CredentialProgram
    credential: Credential | None = None


class RenewingCluster(Cluster):
    def __init__(self, configuration: Configuration, login: Login) -> None:
        super().__init__(configuration)
        self._login = login
        self._certificate = b""
        self._retired: deque[tuple[float, Transport]] = deque()
        self._renewal: asyncio.Task[CredentialError | None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._failures = 0
        self._last_run = -math.inf
        if login.credential and login.credential.is_valid(datetime.now(UTC)):
            self._adopt(login.credential)

    async def close(self) -> None:
        self._closed = True
        if self._timer:
            self._timer.cancel()
        try:
            if self._renewal:
                self._renewal.cancel()
                await asyncio.wait([self._renewal])
        finally:
            await self._close_retired(math.inf)
            await super().close()

    async def _send(self, *request: Any, **options: Any) -> aiohttp.ClientResponse:
        if not (self._login.credential and self._login.credential.is_valid(datetime.now(UTC))):
            await self._renewed()
        used = self._login.credential
        try:
            return await super()._send(*request, **options)
        except ClusterError as error:
            if error.status != _UNAUTHORIZED:
                raise
        # A request that was not authenticated had no effect, so even a create can be repeated.
        if self._login.credential is used:
            await self._renewed()
        return await super()._send(*request, **options)

    async def _renewed(self) -> None:
        if self._closed:
            return
        renewal = self._start_renewal()
        # Unlike a plain await, this leaves the run to the other callers when one is cancelled.
        await asyncio.wait([renewal])
        if not renewal.cancelled() and (failure := renewal.result()):
            raise CredentialError(str(failure))

    def _start_renewal(self) -> asyncio.Task[CredentialError | None]:
        if self._renewal is None or self._renewal.done():
            self._renewal = asyncio.create_task(self._renew())
        return self._renewal

    async def _renew(self) -> CredentialError | None:
        clock = asyncio.get_running_loop().time
        await asyncio.sleep(max(0, self._last_run + PAUSE_SECONDS - clock()))
        await self._close_retired(clock())
        try:
            self._adopt(await self._login.program.run())
        except CredentialError as failure:
            self._try_again(failure)
            return failure
        finally:
            self._last_run = clock()
        return None

    def _try_again(self, failure: CredentialError) -> None:
        held, now = self._login.credential, datetime.now(UTC)
        if held and held.expires_at and held.is_valid(now):
            self._failures += 1
            left = held.expires_at - now
            log.warning(
                "credential not renewed", server=self.server, error=str(failure), seconds_left=int(left.total_seconds())
            )
            self._renew_in(min(delay_after(self._failures), left / 2).total_seconds())

    def _adopt(self, credential: Credential) -> None:
        if credential.certificate != self._certificate:
            self._present(credential)
        self._configuration.api_key["BearerToken"] = credential.token and f"Bearer {credential.token}"
        self._login.credential = credential
        self._failures = 0
        if self._timer:
            self._timer.cancel()
        if credential.expires_at:
            life, age = credential.expires_at - credential.obtained_at, datetime.now(UTC) - credential.obtained_at
            self._renew_in((life * _RENEWAL_AGE - age).total_seconds())

    def _present(self, credential: Credential) -> None:
        """A connection keeps its certificate, so new requests get a new pool while the old one's run out."""
        try:
            with presenting(self._configuration, credential.certificate, credential.key):
                transport = HttpTransport(self._configuration)
        except (KubeconfigError, OSError) as error:
            raise self._login.program.failure(f"returned a certificate that cannot be loaded: {error}") from None
        idle_at = asyncio.get_running_loop().time() + WATCH_SECONDS + CALL_SECONDS
        self._retired.append((idle_at, self._transport))
        self._transport, self._certificate = transport, credential.certificate

    def _renew_in(self, seconds: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(max(0, seconds), self._start_renewal)

    async def _close_retired(self, now: float) -> None:
        while self._retired and self._retired[0][0] <= now:
            await self._retired.popleft()[1].close()
