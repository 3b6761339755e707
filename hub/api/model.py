"""The base of every typed kind, and the markers that carry Kubernetes' schema extensions.

A model is the single source of a kind's shape: the hub parses with it, and `hub.api.crds.schema`
turns it into the schema that the API server enforces.
"""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema
from pydantic.alias_generators import to_camel

from hub.api import quantity

Json = dict[str, Any]

DNS_LABEL = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"
DNS_SUBDOMAIN = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$"
QUALIFIED_NAME = rf"^({DNS_SUBDOMAIN[1:-1]}/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$"


class Model(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        frozen=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    def to_json(self) -> Json:
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)


def rule(expression: str, message: str, field: str = "") -> Json:
    """A CEL rule. The API server answers 422 with `message`, at `field` below the rule's place."""
    return {"rule": expression, "message": message} | ({"fieldPath": field} if field else {})


def unchanged(path: str) -> str:
    """CEL: an optional field is as it was. The shorter `?.` form has no cost bound, so the server refuses it."""
    new, old = f"self.{path}", f"oldSelf.{path}"
    return f"(has({new}) ? has({old}) && {new} == {old} : !has({old}))"


def object_rules(*rules: Json) -> ConfigDict:
    return ConfigDict(json_schema_extra={"x-kubernetes-validations": list(rules)})


def field_rules(*rules: Json) -> Any:
    return Field(json_schema_extra={"x-kubernetes-validations": list(rules)})


def keyed_by(*keys: str) -> Any:
    """Marks a list whose items are unique by `keys`, so that several writers can share it."""
    extra: Json = {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": list(keys)}
    return Field(json_schema_extra=extra)


UNIQUE = Field(json_schema_extra={"x-kubernetes-list-type": "set"})
ATOMIC = Field(json_schema_extra={"x-kubernetes-map-type": "atomic"})
"""Server-side apply replaces the whole value, where it would otherwise merge two writers' entries.

The server then also tracks one owner for all of it, which makes each write of the object cheaper.
"""
IMMUTABLE = field_rules(rule("self == oldSelf", "field is immutable"))

Label = Annotated[str, Field(max_length=63, pattern=DNS_LABEL)]
Name = Annotated[str, Field(max_length=253, pattern=DNS_SUBDOMAIN)]
Int32 = Annotated[int, Field(ge=-(2**31), le=2**31 - 1, json_schema_extra={"format": "int32"})]
Int64 = Annotated[int, Field(json_schema_extra={"format": "int64"})]
Count = Annotated[Int32, Field(ge=0)]
Time = Annotated[str, WithJsonSchema({"type": "string", "format": "date-time"})]
Opaque = Annotated[Json, WithJsonSchema({"type": "object", "x-kubernetes-preserve-unknown-fields": True})]
Quantity = Annotated[
    int | str,
    WithJsonSchema(
        {
            "anyOf": [{"type": "integer"}, {"type": "string"}],
            "pattern": quantity.PATTERN,
            "x-kubernetes-int-or-string": True,
        }
    ),
]
