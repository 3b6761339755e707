"""Whether a CRD on the manager has a field. The API server drops any other, after all webhooks and without a word."""

from hub.api.model import Json
from hub.api.resources import CRDS, Key, Resource
from hub.jobs.paths import find
from hub.kube.client import Cluster


class CrdFields:
    def __init__(self, manager: Cluster) -> None:
        self._manager = manager
        self._known: dict[tuple[Resource, str], tuple[str, bool]] = {}

    async def keeps(self, resource: Resource, path: str) -> bool:
        """Such a CRD can be megabytes, so it is read only when it has changed."""
        key = Key("", f"{resource.plural}.{resource.group}")
        if (meta := await self._manager.metadata(CRDS, key)) is None:
            return True  # An aggregated API.
        version, answer = self._known.get((resource, path), ("", True))
        if version != meta.resource_version:
            answer = _has(await self._manager.get(CRDS, key) or {}, resource.version, path)
            self._known[resource, path] = (meta.resource_version, answer)
        return answer


def _has(crd: Json, version: str, path: str) -> bool:
    served: Json = next((each for each in find(crd, "spec.versions", ()) if each["name"] == version), {})
    schema = find(served, "schema.openAPIV3Schema", {})
    for field in path.split("."):
        if field not in schema.get("properties", ()):
            return bool(schema.get("x-kubernetes-preserve-unknown-fields"))
        schema = schema["properties"][field]
    return True
