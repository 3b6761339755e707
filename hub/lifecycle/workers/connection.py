"""The state of the hub's connection to one worker.

The next attempt is a stored time and not a timer, so a restart continues the count and the wait.
"""

import hashlib
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum

from hub.errors import (
    InsecureKubeconfigError,
    KubeconfigError,
    MissingKubeconfigError,
    ProfileEntryError,
    ProfileError,
    ProfilesDisabledError,
)
from hub.lifecycle.workers.backoff import delay_after


class WorkerKind(StrEnum):
    PLAIN = "Plain"
    QUEUED = "Queued"


class ConnectionReason(StrEnum):
    CONNECTING = "Connecting"
    ACTIVE = "Active"
    FAILED = "ClientConnectionFailed"
    BAD_CONFIG = "BadConfig"
    INSECURE = "InsecureKubeConfig"
    BAD_PROFILE = "BadClusterProfile"
    BAD_PROFILE_ENTRY = "BadRestConfig"
    PROFILES_DISABLED = "MultiKueueClusterProfileFeatureDisabled"
    SWAPPED = "IdentityChanged"


_LOAD_FAILURES: dict[type[KubeconfigError], ConnectionReason] = {
    MissingKubeconfigError: ConnectionReason.BAD_CONFIG,
    InsecureKubeconfigError: ConnectionReason.INSECURE,
    ProfileError: ConnectionReason.BAD_PROFILE,
    ProfileEntryError: ConnectionReason.BAD_PROFILE_ENTRY,
    ProfilesDisabledError: ConnectionReason.PROFILES_DISABLED,
}


def fingerprint_of(kubeconfig: bytes) -> str:
    return hashlib.sha256(kubeconfig).hexdigest()


def as_shown(fingerprint: str) -> str:
    """Enough to tell one kubeconfig from the next, and too little to confirm a guess at its token."""
    return fingerprint[:8]


@dataclass(frozen=True, slots=True)
class Connection:
    worker: str
    reason: ConnectionReason = ConnectionReason.CONNECTING
    message: str = "Not tried yet"
    fingerprint: str | None = None
    """A digest of the kubeconfig or profile that the state is about."""
    kind: WorkerKind | None = None
    failed_attempts: int = 0
    next_attempt_at: datetime | None = None
    identity: str | None = None
    """The UID of kube-system in the cluster last connected to, or the fingerprint if that could not be read."""

    @property
    def active(self) -> bool:
        return self.reason is ConnectionReason.ACTIVE

    def is_due(self, fingerprint: str, now: datetime) -> bool:
        """Only new credentials cut a wait short."""
        return fingerprint != self.fingerprint or self.next_attempt_at is None or self.next_attempt_at <= now

    def connected(self, fingerprint: str, kind: WorkerKind, identity: str | None = None) -> "Connection":
        return Connection(self.worker, ConnectionReason.ACTIVE, "Connected", fingerprint, kind, identity=identity)

    def swapped(self, fingerprint: str, now: datetime) -> "Connection":
        message = (
            "the credentials lead to another cluster than the one that has this worker's running jobs. "
            f"Restore them, or give those jobs up with `hub cluster forget {self.worker}`"
        )
        return replace(self.failed(fingerprint, message, now), reason=ConnectionReason.SWAPPED)

    def failed(self, fingerprint: str, message: str, now: datetime) -> "Connection":
        failures = 1 + (self.failed_attempts if fingerprint == self.fingerprint else 0)
        return replace(
            self,
            reason=ConnectionReason.FAILED,
            message=message,
            fingerprint=fingerprint,
            failed_attempts=failures,
            next_attempt_at=now + delay_after(failures),
        )

    def unusable(self, fingerprint: str | None, reason: ConnectionReason, message: str) -> "Connection":
        """The kubeconfig itself is at fault, so trying it again is pointless."""
        return Connection(self.worker, reason, message, fingerprint, self.kind, identity=self.identity)

    def not_loaded(self, fingerprint: str | None, error: KubeconfigError) -> "Connection":
        if reason := _LOAD_FAILURES.get(type(error)):
            return self.unusable(fingerprint, reason, f"load client config failed: {error}")
        return self.unusable(fingerprint, ConnectionReason.FAILED, str(error))
