"""Rules for Reservations that need no other object."""

from hub.api.extensions import periods
from hub.api.model import Json
from hub.api.validation import fields
from hub.api.validation.fields import Problem, Problems


def reservation(manifest: Json) -> Problems:
    spec = manifest["spec"]
    for field, parse in (("start", periods.start_of), ("duration", periods.length_of)):
        try:
            parse(spec[field])
        except ValueError as error:
            yield Problem(f"spec.{field}", str(error))
    for resource, amount in spec["resources"].items():
        path = f"spec.resources[{resource[:100]}]"
        yield from fields.qualified_name(resource, "spec.resources")
        if (value := fields.value_of(amount)) is None:
            yield from fields.non_negative(amount, path)
        elif value <= 0:
            yield Problem(path, "must be more than 0")
