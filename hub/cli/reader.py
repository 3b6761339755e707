"""How a command reads the hub's reports: through the manager, with the user's own kubeconfig."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import aclosing, contextmanager
from typing import TYPE_CHECKING, TypeVar

from hub.api.aggregated.reports import JOB_REPORTS, REPORTS
from hub.api.resources import Resource
from hub.api.text import is_dns_label
from hub.cli.remote import with_manager
from hub.cli.terminal.output import Report
from hub.errors import ClusterError, ConfigError, HubUnavailableError, RefusalKind
from hub.kube.credentials.user_config import user_config
from hub.kube.http.answers import object_in
from hub.kube.light_client import LightClient

if TYPE_CHECKING:
    from hub.kube.client import Cluster

T = TypeVar("T")
Query = dict[str, str]

_ANSWER_SECONDS = 65
_LAST_ANSWER_SECONDS = 5
PATIENCE_SECONDS = 6
"""For the API service, which is unavailable for a moment after the hub starts."""


class Reader:
    def __init__(self, kubeconfig: str | None, context: str | None, namespace: str | None = None) -> None:
        config = user_config(kubeconfig, context)
        self.kubeconfig, self.context = kubeconfig, context
        self.namespace = namespace or config.namespace
        if not is_dns_label(self.namespace):
            raise ConfigError(f"{self.namespace!r} is not the name of a namespace")
        self._light_client = LightClient.of(config)
        self.deadline: float | None = None
        """By `time.monotonic`. A request is hardly waited for past it."""

    def renew_credentials(self) -> None:
        """A command that lasts for days outlives its token."""
        self._light_client = LightClient.of(user_config(self.kubeconfig, self.context))

    def report(self, name: str, *, everywhere: bool, **query: object) -> Report:
        return self._object(REPORTS.path("" if everywhere else self.namespace, name), _query(query))

    def listed(self, resource: Resource, namespace: str = "", **query: object) -> list[Report]:
        """For kinds with few objects."""
        return list(self._object(resource.path(namespace), _query(query))["items"])

    def get(self, resource: Resource, name: str) -> Report:
        return self._object(resource.path(self.namespace, name), {})

    def on_job(self, job: str, subresource: str, **query: object) -> Report:
        return self._object(*self.job_request(job, subresource, **query))

    def job_request(self, job: str, subresource: str, **query: object) -> tuple[str, Query]:
        kind, _, name = job.rpartition("/")
        if not re.fullmatch(r"[a-z0-9][-a-z0-9.]*", name) or "/" in kind:
            raise ConfigError(f"{job!r} is not the name of a job; give NAME or KIND/NAME")
        return JOB_REPORTS.path(self.namespace, name, subresource), _query(query | {"kind": kind})

    def read(self, path: str, query: Query, write: Callable[[bytes], object]) -> None:
        left = None if self.deadline is None else max(self.deadline - time.monotonic(), _LAST_ANSWER_SECONDS)

        async def slowly(manager: "Cluster") -> None:
            import asyncio

            try:
                await asyncio.wait_for(relay(manager, path, query, write), left)
            except TimeoutError:
                raise ClusterError(f"{manager.server} did not answer in time") from None

        def once() -> None:
            if self._light_client is None:
                return with_manager(self.kubeconfig, self.context, slowly)
            with explained():
                for chunk in self._light_client.get(path, query, min(left or _ANSWER_SECONDS, _ANSWER_SECONDS)):
                    write(chunk)
            return None

        return patiently(once) if self.deadline is None else once()

    def _object(self, path: str, query: Query) -> Report:
        chunks: list[bytes] = []
        self.read(path, query, chunks.append)
        return object_in(b"".join(chunks))


def patiently(request: Callable[[], T]) -> T:
    """For one that is `explained`, and safe to repeat. Importing tenacity would slow every command down."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            return request()
        except HubUnavailableError:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.5)


async def relay(manager: "Cluster", path: str, query: Query, write: Callable[[bytes], object]) -> None:
    with explained():
        async with aclosing(await manager.stream(path, query)) as chunks:
            async for chunk in chunks:
                write(chunk)


@contextmanager
def explained() -> Iterator[None]:
    """No error leaves it as a `NotFoundError`, which other commands take to mean that there is no hub."""
    try:
        yield
    except ClusterError as error:
        message = str(error)
        if error.kind is RefusalKind.API_NOT_SERVED:
            message = "the cluster has no hub, or an older one; check the context, or run `hub install`"
        elif error.kind is RefusalKind.API_SERVICE_DOWN:
            raise HubUnavailableError(
                "the hub does not answer the manager's API server; see whether it runs", 503
            ) from None
        elif error.status == 401:
            message = "the manager does not accept your credentials; log in again"
        raise ClusterError(message, error.status) from None


def _query(values: dict[str, object]) -> Query:
    given = {name: value for name, value in values.items() if value is not None and value is not False and value != ""}
    return {name: "true" if value is True else str(value) for name, value in given.items()}
