"""Rules for the annotation by which controllers keep a job or a Workload out of its queue."""

import re

from hub.api import keys
from hub.api.model import Json
from hub.api.validation import fields
from hub.api.validation.fields import Problem, Problems

_PATH = f"metadata.annotations[{keys.ADMISSION_GATED_BY}]"
_URL_PATH = re.compile(r"[A-Za-z0-9/\-._~%!$&'()*+,;=:]+")
_LONGEST_GATE = 63


def _gates(manifest: Json) -> list[str]:
    listed = (manifest["metadata"].get("annotations") or {}).get(keys.ADMISSION_GATED_BY)
    return [gate.strip() for gate in listed.split(",")] if listed else []


def names(manifest: Json) -> Problems:
    gates = _gates(manifest)
    for gate in gates:
        domain, _, path = gate.partition("/")
        if len(gate) > _LONGEST_GATE or any(fields.subdomain(domain, _PATH)) or not _URL_PATH.fullmatch(path):
            rule = f"a domain and a path, such as example.com/gate, of at most {_LONGEST_GATE} characters"
            yield Problem(_PATH, f"{gate[:100]!r} must be {rule}")
    if len(set(gates)) < len(gates):
        yield Problem(_PATH, "must not name a gate twice")


def changes(new: Json, old: Json) -> Problems:
    if not set(_gates(new)) <= set(_gates(old)):
        yield Problem(_PATH, "gates can be removed after creation, but not added")
