"""Bringing the API server's copies of the hub's authority up to date, and its opinion of whether the hub answers."""

import copy
from datetime import UTC, datetime

from hub.api import conditions, keys, resources
from hub.api.meta import Meta, key_of
from hub.api.model import Json
from hub.api.resources import Key, Resource
from hub.install.endpoint import Endpoint, leads_to_the_hub, trusting
from hub.install.webhooks import calls_to_the_hub
from hub.jobs.paths import find
from hub.kube.client import Cluster
from hub.kube.patches import replacing


def callers_in(resource: Resource, manifest: Json) -> list[Json]:
    """The parts of it that lead to the hub, and so need its authority."""
    if resource is resources.CRDS:
        found = [find(manifest, "spec.conversion.webhook.clientConfig", {})]
    elif resource is resources.API_SERVICES:
        found = [manifest["spec"]]
    else:
        found = [webhook["clientConfig"] for webhook in manifest.get("webhooks") or ()]
    return list(filter(leads_to_the_hub, found))


class Trust:
    def __init__(self, manager: Cluster, namespace: str) -> None:
        self._manager = manager
        expected = calls_to_the_hub(Endpoint(namespace), None)
        self._places: list[tuple[Resource, Key]] = [(r, key_of(each)) for r, each in expected if callers_in(r, each)]

    async def spread(self, authority: bytes) -> bool:
        """False if one is missing, as while the chart is still being applied."""
        is_whole = True
        for resource, key in self._places:
            if (found := await self._manager.get(resource, key)) is None:
                is_whole = False
                continue
            updated = copy.deepcopy(found)
            for caller in callers_in(resource, updated):
                caller.update(trusting(authority))
            if resource is resources.API_SERVICES:
                _have_it_tried_again(updated)
            if changes := replacing(found, updated):
                await self._manager.patch(resource, Meta.of(found), changes)
        return is_whole


def _have_it_tried_again(service: Json) -> None:
    """After a long outage the API server would wait up to 30 s with that, but any change makes it try at once."""
    if not conditions.is_true(find(service, "status.conditions", []), "Available"):
        service["metadata"].setdefault("annotations", {})[keys.ANSWERS_SINCE] = datetime.now(UTC).isoformat()
