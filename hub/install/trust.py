"""Bringing the API server's copies of the hub's authority up to date, without touching anything beside them."""

import copy
from collections.abc import Iterator
from typing import Any

from hub.api.meta import Meta, key_of
from hub.api.model import Json
from hub.install.endpoint import Endpoint, bundle
from hub.install.webhooks import calls_to_the_hub
from hub.kube.client import Cluster
from hub.kube.patches import replacing


def _holders(value: Any) -> Iterator[Json]:
    if isinstance(value, dict) and "caBundle" in value:
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _holders(inner)


async def spread_trust(manager: Cluster, namespace: str, authority: bytes) -> None:
    for resource, expected in calls_to_the_hub(Endpoint(namespace), authority):
        found = await manager.get(resource, key_of(expected)) if any(_holders(expected)) else None
        if found is None:
            continue
        updated = copy.deepcopy(found)
        for holder in _holders(updated):
            holder["caBundle"] = bundle(authority)
        if changes := replacing(found, updated):
            await manager.patch(resource, Meta.of(found), changes)
