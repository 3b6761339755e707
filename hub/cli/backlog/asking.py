"""One call of the backlog's API, which takes a `spec` and answers with a `status`."""

import orjson
from tenacity import AsyncRetrying, retry_if_exception, stop_after_delay, wait_fixed

from hub.api.model import Json
from hub.api.resources import Resource
from hub.cli.reader import explained
from hub.errors import ClusterError
from hub.kube.client import Cluster

# The client library would encode a body again if its type said JSON.
_ENCODED = "application/octet-stream"
_ANSWER_SECONDS = 55


async def ask(manager: Cluster, resource: Resource, namespace: str, spec: Json, patience: float = 0) -> Json:
    """It tries again for `patience` seconds. A change has none, since a repeat would not count what the first did."""
    body = orjson.dumps({"apiVersion": resource.api_version, "kind": resource.kind, "spec": spec})
    retrying = AsyncRetrying(
        retry=retry_if_exception(lambda e: isinstance(e, ClusterError) and (not e.status or e.status >= 429)),
        stop=stop_after_delay(patience),
        wait=wait_fixed(1),
        reraise=True,
    )
    with explained():
        answer: Json = await retrying(
            manager.call_once, "POST", resource.path(namespace), body, content_type=_ENCODED, seconds=_ANSWER_SECONDS
        )
    return dict(answer["status"])
