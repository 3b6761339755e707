"""A kind's schema as its API server publishes it, to find misspelt fields and wrong types without a call for each."""

import re
from typing import Any, Self

from hub.api.model import Json
from hub.api.resources import Resource
from hub.errors import InvalidObjectError, NotFoundError
from hub.kube.client import Cluster

_TYPES: dict[str, tuple[type, ...]] = {
    "object": (dict,),
    "array": (list,),
    "string": (str,),
    "boolean": (bool,),
    "integer": (int,),
    "number": (int, float),
}
_WORDS = {"object": "a mapping", "array": "a list", "string": "text; put it in quotes", "integer": "a whole number"}


class _MismatchError(Exception):
    def __init__(self, message: str) -> None:
        self.path, self.message = "", message


class Schema:
    def __init__(self, resource: Resource, root: Json, definitions: Json) -> None:
        self.resource = resource
        self._root = root
        self._definitions = definitions
        self._open_choices: int | None = None
        """While a template is checked: how many of its fields with a list of choices hold a marker."""

    @classmethod
    async def of(cls, cluster: Cluster, api_version: str, kind: str) -> Self:
        group, _, version = api_version.rpartition("/")
        unknown = InvalidObjectError(f"the manager has no kind {kind} in {api_version}")
        if not re.fullmatch(r"([a-z0-9][-a-z0-9.]*/)?[a-z0-9]+", api_version):
            raise unknown
        root = Resource(group, version, kind, "").root
        try:
            listed = (await cluster.call("GET", root))["resources"]
        except NotFoundError:
            raise unknown from None
        plural = next((each["name"] for each in listed if each["kind"] == kind and "/" not in each["name"]), None)
        if plural is None:
            raise unknown
        try:
            definitions = (await cluster.call("GET", f"/openapi/v3{root}"))["components"]["schemas"]
        except NotFoundError:  # A new CRD's schema is published a little later.
            definitions = {}
        wanted = {"group": group, "version": version, "kind": kind}
        found = (each for each in definitions.values() if wanted in each.get("x-kubernetes-group-version-kind", ()))
        return cls(Resource(group, version, kind, plural, namespaced=True), next(found, {}), definitions)

    def check(self, manifest: Json) -> None:
        """Whether a field is required is left to the server, which fills in some that its schema requires."""
        try:
            self._check(manifest, self._root)
        except _MismatchError as mismatch:
            raise InvalidObjectError(f"{mismatch.path.lstrip('.')}: {mismatch.message}") from None

    def check_template(self, template: Json) -> bool:
        """Says whether every manifest fits that has other text in place of its markers, such as $(INDEX)."""
        self._open_choices = 0
        try:
            self.check(template)
            return self._open_choices == 0
        finally:
            self._open_choices = None

    def _check(self, value: Any, node: Json) -> None:
        if "type" not in node and (reference := node.get("allOf", [node])[0].get("$ref")):
            node.pop("allOf", None)
            node.pop("$ref", None)
            node.update(self._definitions[reference.rpartition("/")[2]])
        if value is None or (kind := node.get("type")) not in _TYPES:
            return
        is_marked = isinstance(value, str) and "$(" in value
        if type(value) not in _TYPES[kind] and not (kind == "integer" and type(value) is float and value.is_integer()):
            hint = ", and $(...) only ever gives text" if is_marked else ""
            raise _MismatchError(f"must be {_WORDS.get(kind, f'a {kind}')}{hint}")
        if kind == "object":
            self._check_fields(value, node)
        elif kind == "array":
            for index, item in enumerate(value):
                try:
                    self._check(item, node.get("items", {}))
                except _MismatchError as mismatch:
                    mismatch.path = f"[{index}]{mismatch.path}"
                    raise
        elif is_marked and "enum" in node and self._open_choices is not None:
            self._open_choices += 1
        elif value and "enum" in node and value not in node["enum"]:
            raise _MismatchError(f"must be one of {', '.join(map(str, node['enum']))}")

    def _check_fields(self, value: Json, node: Json) -> None:
        fields, others = node.get("properties", {}), node.get("additionalProperties")
        for name, inner in value.items():
            try:
                if isinstance(schema := fields.get(name, others), dict):
                    self._check(inner, schema)
                elif fields and not (others or node.get("x-kubernetes-preserve-unknown-fields")):
                    raise _MismatchError("there is no such field")
            except _MismatchError as mismatch:
                mismatch.path = f".{name}{mismatch.path}"
                raise
