"""Fields of a job that a worker did not store. An older API server or CRD drops what it does not know, in silence."""

from collections.abc import Iterator
from typing import Any

from hub.api.model import Json
from hub.jobs.job import Job

# The manager fills these in, and each says what a worker that does not know the field does anyway.
_AS_WITHOUT = (
    ("podReplacementPolicy", "TerminatingOrFailed"),
    ("completionMode", "NonIndexed"),
    ("manualSelector", False),
    ("restartStrategy", "Recreate"),
    ("startupPolicy", {"startupPolicyOrder": "AnyOrder"}),
    ("groupName", "default"),
    ("launcherCreationPolicy", "AtStartup"),
    ("numOfHosts", 1),
    ("submissionMode", "K8sJobMode"),
)


def dropped_fields(sent: Json, stored: Job) -> list[str]:
    # An operator that writes a job back leaves out zero values. Kubernetes sends them only where they mean something.
    empty: tuple[Any, ...] = (None, {}, [], "", *([0] if stored.kind.resource.is_custom else []))
    return list(_missing(sent["spec"], stored.manifest().get("spec") or {}, "spec", empty))


def _missing(sent: Any, stored: Any, path: str, empty: tuple[Any, ...]) -> Iterator[str]:
    if isinstance(sent, dict) and isinstance(stored, dict):
        for field, value in sent.items():
            if field in stored:
                yield from _missing(value, stored[field], f"{path}.{field}", empty)
            elif not (_says_nothing(value, empty) or (field, value) in _AS_WITHOUT):
                yield f"{path}.{field}"
    elif isinstance(sent, list) and isinstance(stored, list):
        for index, counterpart in _counterparts(sent, stored):
            yield from _missing(sent[index], counterpart, f"{path}[{index}]", empty)


def _says_nothing(value: Any, empty: tuple[Any, ...]) -> bool:
    return all(_says_nothing(each, empty) for each in value.values()) if isinstance(value, dict) else value in empty


def _counterparts(sent: list[Any], stored: list[Any]) -> Iterator[tuple[int, Any]]:
    """A policy may have added entries, such as a sidecar, so they are paired by name where that tells them apart."""
    names, theirs = (
        [str(each.get("name")) if isinstance(each, dict) else "" for each in side] for side in (sent, stored)
    )
    if names == theirs:
        yield from enumerate(stored)
    elif len(set(theirs)) == len(theirs) and len(set(names)) == len(names):
        by_name = dict(zip(theirs, stored, strict=True))
        yield from ((index, by_name[name]) for index, name in enumerate(names) if name in by_name)
