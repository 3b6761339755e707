"""Turns a model into the structural schema that a CRD needs: no references, no nulls, no titles."""

from collections.abc import Iterator
from functools import cache

from hub.api.model import Json, Model


@cache
def structural_schema(model: type[Model]) -> Json:
    """The caller must not change it."""
    schema = model.model_json_schema(by_alias=True)
    root = _structural(schema, schema.pop("$defs", {}))
    root["properties"] = {
        "apiVersion": {"type": "string", "description": "The group and version of this object."},
        "kind": {"type": "string", "description": "The kind of this object."},
        "metadata": {"type": "object"},
        **root["properties"],
    }
    return root


def _without_nulls(value: object) -> object:
    if not isinstance(value, dict):
        return value
    return {key: _without_nulls(inner) for key, inner in value.items() if inner is not None}


def _structural(node: Json, definitions: Json) -> Json:
    node = {key: value for key, value in node.items() if key != "title" and value is not None}
    options = node.get("anyOf", [])
    if {"type": "null"} in options:
        del node["anyOf"]
        return _structural(options[0] | node, definitions)
    if reference := node.pop("$ref", None):
        return _structural(definitions[reference.rpartition("/")[2]] | node, definitions)
    if "default" in node:
        node["default"] = _without_nulls(node["default"])
    if "description" in node:
        node["description"] = " ".join(node["description"].split())
    if "properties" in node:
        node["properties"] = {name: _structural(p, definitions) for name, p in node["properties"].items()}
    for child in ("items", "additionalProperties"):
        if child in node:
            node[child] = _structural(node[child], definitions)
    return node


def unknown_fields(model: type[Model], manifest: Json) -> list[str]:
    """The paths of those that an API server with the model's schema would drop."""
    return list(dict.fromkeys(_unknown(structural_schema(model), manifest, "")))


def _unknown(schema: Json, value: object, path: str) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _unknown(schema.get("items", {}), item, path)
    elif isinstance(value, dict) and "properties" in schema:
        for name, inner in value.items():
            if name in schema["properties"]:
                yield from _unknown(schema["properties"][name], inner, f"{path}{name}.")
            elif not schema.get("x-kubernetes-preserve-unknown-fields"):
                yield f"{path}{name}"
