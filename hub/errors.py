"""The hub's own errors. Their messages are written for users and never hold credentials."""

from enum import Enum, auto


class HubError(Exception):
    """Something that a user can understand and mend. Commands print it without a traceback."""


class ConfigError(HubError):
    """A flag, an environment variable or the configuration file is wrong."""


class InvalidObjectError(HubError):
    """A Kubernetes object holds a value that the hub cannot work with."""


class SandboxError(HubError):
    """The local fleet could not be started, found or stopped."""


class DatabaseError(HubError):
    """Postgres could not be reached, or refused a statement. Whether a commit landed is unknown."""


class RowRefusedError(HubError):
    """Postgres will not store a value. Nothing of that transaction has landed, and the database is in order."""


class LockedError(DatabaseError):
    """A statement gave up waiting for a lock."""

    def __init__(self, message: str, holders: str = "") -> None:
        super().__init__(message)
        self.holders = holders


class SchemaLockedError(DatabaseError):
    """A migration gave up waiting for a lock, and changed nothing."""


class LeaseLostError(HubError):
    """Another replica leads now."""


class RivalError(HubError):
    """Kueue runs on the manager, or something that it has left keeps the hub from leading."""


class RewoundError(HubError):
    """The manager has gone back to an earlier state, as after a restore."""


class StaleCacheError(HubError):
    """What a standby has seen of the manager may be older than what the database says."""


class RefusalKind(Enum):
    """What an API server's refusal is about, where its HTTP status does not tell."""

    QUOTA_EXCEEDED = auto()
    """The namespace's ResourceQuota is used up for now."""
    HUB_WEBHOOK_DOWN = auto()
    API_NOT_SERVED = auto()
    API_SERVICE_DOWN = auto()


class ClusterError(HubError):
    """A call to an API server failed. `status` is the HTTP status, or 0 when no answer came."""

    def __init__(self, message: str, status: int = 0, kind: RefusalKind | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.kind = kind
        self.retry_after = 0.0
        """The seconds for which a server that answered 429 asked to be left alone."""

    @property
    def names_an_address(self) -> bool:
        """Of a worker or a node, which is not a tenant's to see."""
        return "://" in str(self)

    @property
    def is_throttling(self) -> bool:
        return self.status == 429

    @property
    def refused(self) -> bool:
        """The server understood the request and said no, so repeating it will not help."""
        return self.status in (400, 403, 404, 405, 413, 422)

    @property
    def is_rejection(self) -> bool:
        """Refused, and not just because the object has gone."""
        return self.refused and self.status != 404


class ForbiddenError(ClusterError):
    """RBAC or an admission policy does not allow it."""


class NotFoundError(ClusterError):
    """The object, its namespace or its kind does not exist."""


class ConflictError(ClusterError):
    """The object exists already, or is no longer the one that the caller saw."""


class CredentialError(ClusterError):
    """A credential program gave nothing to call with."""


class HubUnavailableError(ClusterError):
    """The manager's API server could not pass a request on to the hub."""


class WatchCutError(ClusterError):
    """The connection of an open watch was closed, as load balancers do with idle ones."""


class TooLargeError(ClusterError):
    """An answer is larger than the hub will read."""


class KubeconfigError(HubError):
    """A kubeconfig yields no client."""


class MissingKubeconfigError(KubeconfigError):
    """The Secret or file that should hold a worker's kubeconfig cannot be read."""


class InsecureKubeconfigError(KubeconfigError):
    """A worker's kubeconfig would make the hub run a program, read a file or skip TLS."""


class ProfileError(KubeconfigError):
    """A worker's ClusterProfile cannot be read, or names none of the configured providers."""


class ProfileEntryError(KubeconfigError):
    """The cluster entry in a ClusterProfile is unsafe or yields no client."""


class ProfilesDisabledError(KubeconfigError):
    """A worker names a ClusterProfile, and the configuration switches those off."""


def first_of(error: BaseException) -> BaseException:
    """The error that stopped a group of tasks."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
