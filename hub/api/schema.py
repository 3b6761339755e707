"""Turns a model into the structural schema that a CRD needs: no references, no nulls, no titles."""

from hub.api.model import Json, Model


def structural_schema(model: type[Model]) -> Json:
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
