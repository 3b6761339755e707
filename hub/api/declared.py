"""An object that an admin wrote, parsed with its model. One that cannot be parsed still exists."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from pydantic import ValidationError

from hub.api.meta import Meta
from hub.api.model import Json, Model

M = TypeVar("M", bound=Model, covariant=True)


@dataclass(frozen=True, slots=True)
class Declared(Generic[M]):
    meta: Meta
    spec: M | None
    """None exactly when there is a `problem`."""
    status: Json
    problem: str = ""


def declared(model: type[M], manifest: Json) -> Declared[M]:
    meta, status = Meta.of(manifest), manifest.get("status") or {}
    try:
        return Declared(meta, model.model_validate(manifest.get("spec") or {}), status)
    except ValidationError as error:
        first = error.errors()[0]
        return Declared(meta, None, status, f"spec.{'.'.join(map(str, first['loc']))}: {first['msg']}")
