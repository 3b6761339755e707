"""Running a credential program, by Kubernetes' ExecCredential protocol.

Errors end up in logs, status and tables, so they quote nothing that the program wrote. Its stderr is
not even read: a debug flag or a shell's trace puts secrets there that the hub could not recognise.
"""

import asyncio
import os
import signal
from contextlib import closing, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from subprocess import DEVNULL

import orjson
from cryptography import x509

from hub.api.model import Json
from hub.config import AccessProvider
from hub.errors import CredentialError

RUN_SECONDS = 30
_LONGEST_OUTPUT = 2**20
_DATABASE_VARIABLES = ("HUB_DATABASE_URL", "PG")


@dataclass(frozen=True, slots=True)
class Credential:
    token: str = field(repr=False)
    certificate: bytes = field(repr=False)
    key: bytes = field(repr=False)
    obtained_at: datetime
    expires_at: datetime | None

    def is_valid(self, now: datetime) -> bool:
        return self.expires_at is None or now < self.expires_at


class _Output(asyncio.SubprocessProtocol):
    def __init__(self) -> None:
        self.content = bytearray()
        self.ended = asyncio.Event()
        self.exited = asyncio.Event()

    @property
    def too_long(self) -> bool:
        return len(self.content) > _LONGEST_OUTPUT

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if not self.too_long:
            self.content += data
        if self.too_long:
            self.ended.set()

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self.ended.set()

    def process_exited(self) -> None:
        self.exited.set()


class CredentialProgram:
    def __init__(self, provider: AccessProvider, cluster: Json) -> None:
        """`cluster` is what a program with provideClusterInfo is told."""
        self._name = provider.name
        self._config = provider.exec_config
        self._cluster = cluster

    def failure(self, what: str) -> CredentialError:
        return CredentialError(f"the credential program of provider {self._name!r} {what}")

    async def run(self) -> Credential:
        credential = self._parse(await self._output())
        if not credential.is_valid(credential.obtained_at):
            raise self.failure("returned a credential that has expired; check its cache and the hub's clock")
        return credential

    def _environment(self) -> dict[str, str]:
        spec = {"interactive": False} | ({"cluster": self._cluster} if self._config.provide_cluster_info else {})
        request = {"apiVersion": self._config.api_version, "kind": "ExecCredential", "spec": spec}
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(_DATABASE_VARIABLES)}
        configured = {variable.name: variable.value for variable in self._config.env}
        return inherited | configured | {"KUBERNETES_EXEC_INFO": orjson.dumps(request).decode()}

    async def _start(self) -> tuple[asyncio.SubprocessTransport, _Output]:
        try:
            return await asyncio.get_running_loop().subprocess_exec(
                _Output,
                self._config.command,
                *self._config.args,
                stdin=DEVNULL,
                stderr=DEVNULL,
                env=self._environment(),
                start_new_session=True,
            )
        except OSError as error:
            hint = " ".join(self._config.install_hint.split()) if isinstance(error, FileNotFoundError) else ""
            cause = f"cannot be started: {self._config.command}: {error.strerror}"
            raise self.failure(f"{cause}. {hint}" if hint else cause) from None

    async def _output(self) -> bytes:
        process, output = await self._start()
        with closing(process):
            try:
                async with asyncio.timeout(RUN_SECONDS):
                    await output.ended.wait()
                    if output.too_long:
                        raise self.failure("wrote more than 1 MiB")
                    await output.exited.wait()
            except BaseException as error:
                # The whole group, since many such programs are scripts around another.
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.get_pid(), signal.SIGKILL)
                with suppress(TimeoutError):
                    await asyncio.wait_for(output.exited.wait(), 1)
                if isinstance(error, TimeoutError):
                    raise self.failure(f"did not finish in {RUN_SECONDS} s") from None
                raise
            status = process.get_returncode()
        if status:
            ending = f"exited with status {status}" if status > 0 else f"was ended by signal {-status}"
            raise self.failure(f"{ending}; run it by hand to see why")
        return bytes(output.content)

    def _parse(self, output: bytes) -> Credential:
        try:
            answer = orjson.loads(output)
        except orjson.JSONDecodeError:
            answer = None
        if not isinstance(answer, dict) or answer.get("kind") != "ExecCredential":
            raise self.failure("did not print an ExecCredential as JSON")
        if answer.get("apiVersion") != self._config.api_version:
            raise self.failure(f"did not answer in the configured apiVersion {self._config.api_version}")
        status = answer["status"] if isinstance(answer.get("status"), dict) else {}
        token, certificate, key, expiry = (
            self._text(status, name)
            for name in ("token", "clientCertificateData", "clientKeyData", "expirationTimestamp")
        )
        if bool(certificate) != bool(key) or not (token or certificate):
            raise self.failure("must return a token, or a client certificate together with its key")
        if not (token.isascii() and token.isprintable()):
            raise self.failure("returned a token that is not one line of text")
        ends = [self._time(expiry)] if expiry else []
        if certificate:
            ends.append(self._end_of(certificate))
        return Credential(token, certificate.encode(), key.encode(), datetime.now(UTC), min(ends, default=None))

    def _text(self, status: Json, name: str) -> str:
        value = status.get(name) or ""
        if not isinstance(value, str):
            raise self.failure(f"returned a status.{name} that is not text")
        return value.strip()

    def _time(self, text: str) -> datetime:
        with suppress(ValueError):
            if (moment := datetime.fromisoformat(text)).tzinfo:
                return moment
        raise self.failure("returned an expirationTimestamp that is not an RFC 3339 time")

    def _end_of(self, certificate: str) -> datetime:
        try:
            return x509.load_pem_x509_certificate(certificate.encode()).not_valid_after_utc
        except (ValueError, x509.InvalidVersion):
            raise self.failure("returned a client certificate that is not PEM") from None
