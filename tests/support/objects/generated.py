"""Objects generated from a CRD's schema, and the pruning that an API server does by it."""

from hypothesis import strategies as st

_WORDS = st.sampled_from(["a", "b", "c1", "team-x"])


def objects_of(schema):
    if "enum" in schema:
        return st.sampled_from(schema["enum"])
    if schema.get("x-kubernetes-int-or-string"):
        return st.sampled_from([0, 7, "500m", "16Gi", "1e30"])
    if schema.get("x-kubernetes-preserve-unknown-fields"):
        return st.just({"spec": {"containers": [{"name": "c", "future": [1.5, True]}]}})
    match schema["type"]:
        case "object" if "properties" in schema:
            fields = {name: objects_of(inner) for name, inner in schema["properties"].items()}
            required = {name: fields.pop(name) for name in schema.get("required", ())}
            # Half of the objects have every field, so that the deep ones are reached.
            return st.fixed_dictionaries(required | fields) | st.fixed_dictionaries(required, optional=fields)
        case "object":
            values = schema.get("additionalProperties")
            return st.dictionaries(_WORDS, objects_of(values), max_size=2) if values else st.just({"name": "x"})
        case "array":
            return st.lists(objects_of(schema["items"]), min_size=1, max_size=2)
        case "integer":
            return st.integers(1, 2)
        case "boolean":
            return st.booleans()
    return st.just("2026-01-01T00:00:00Z") if schema.get("format") == "date-time" else _WORDS


def pruned(value, schema):
    if isinstance(value, list):
        return [pruned(item, schema["items"]) for item in value]
    if isinstance(value, dict) and "properties" in schema:
        known = schema["properties"]
        return {name: pruned(inner, known[name]) for name, inner in value.items() if name in known}
    return value
