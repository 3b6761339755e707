"""The manager's client. It counts refused status writes itself, so that no writer can leave them out."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from hub import metrics
from hub.api.meta import Meta
from hub.api.model import Json
from hub.api.resources import Resource
from hub.errors import ClusterError
from hub.kube.client import Cluster


class Manager(Cluster):
    async def patch(
        self, resource: Resource, seen: Meta, changes: Json, subresource: str = "", *, if_unchanged: bool = True
    ) -> Json:
        with _counting_refusals(resource) if subresource == "status" else nullcontext():
            return await super().patch(resource, seen, changes, subresource, if_unchanged=if_unchanged)

    async def replace_status(self, resource: Resource, seen: Meta, status: Json) -> Json:
        with _counting_refusals(resource):
            return await super().replace_status(resource, seen, status)


@contextmanager
def _counting_refusals(resource: Resource) -> Iterator[None]:
    try:
        yield
    except ClusterError as error:
        if error.is_rejection:
            metrics.REFUSED_STATUS_WRITES.labels(resource.kind).inc()
        raise
