"""Type-checks a pod template against the client library's models.

A Workload's template is opaque to the API server, so that fields of newer clusters pass through.
But one value of the wrong type would make every list of Workloads unreadable for typed Go clients.
"""

import re
from collections.abc import Iterator
from functools import cache

from kubernetes.aio.client import models

from hub.api.validation.fields import Problem, non_negative

_SCALARS = {"str": str, "datetime": str, "int": int, "bool": bool}
# The models call a quantity a string.
_QUANTITIES = re.compile(r"\.(requests\[.*\]|limits\[.*\]|overhead\[.*\]|sizeLimit|divisor)$")


@cache
def _fields(model_name: str) -> dict[str, str]:
    model = getattr(models, model_name)
    return {model.attribute_map[name]: type_ for name, type_ in model.openapi_types.items()}


def type_problems(value: object, path: str, type_: str = "V1PodTemplateSpec") -> Iterator[Problem]:
    container = re.fullmatch(r"(?i)list\[(.+)\]|dict[\[(]str, (.+)[\])]", type_)
    if value is None or type_ == "object":
        return
    if type_ == "str" and _QUANTITIES.search(path):
        yield from non_negative(str(value), path)
    elif type_ in _SCALARS:
        if type(value) is not _SCALARS[type_]:
            yield Problem(path, f"must be of type {_SCALARS[type_].__name__}")
    elif container and container[1]:
        if not isinstance(value, list):
            yield Problem(path, "must be a list")
        for index, item in enumerate(value) if isinstance(value, list) else ():
            yield from type_problems(item, f"{path}[{index}]", container[1])
    elif not isinstance(value, dict):
        yield Problem(path, "must be an object")
    else:
        for field, inner in value.items():
            if container:
                yield from type_problems(inner, f"{path}[{field}]", container[2])
            elif field in _fields(type_):
                yield from type_problems(inner, f"{path}.{field}", _fields(type_)[field])
