"""JSON merge patches."""

from hub.api.meta import Meta
from hub.api.model import Json


def replacing(old: Json, new: Json) -> Json:
    """The patch that turns `old` into `new`. What a merge patch does not name, it keeps."""
    patch: Json = dict.fromkeys(old.keys() - new.keys())
    for field, value in new.items():
        if value != old.get(field):
            nested = isinstance(value, dict) and isinstance(old.get(field), dict)
            patch[field] = replacing(old[field], value) if nested else value
    return patch


def without_finalizer(seen: Meta, finalizer: str) -> Json:
    return {"metadata": {"finalizers": [other for other in seen.finalizers if other != finalizer]}}


def patched(old: Json, patch: Json) -> Json:
    """What the server would make of `old`."""
    new = dict(old)
    for field, value in patch.items():
        if value is None:
            new.pop(field, None)
        else:
            new[field] = patched(old.get(field) or {}, value) if isinstance(value, dict) else value
    return new
