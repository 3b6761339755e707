"""A manifest that is applied again must not undo what the hub changed in order to start its job.

Manifests written for Kueue often say `suspend: true`. An apply that repeats it would stop the run for good,
although nobody means that. A patch or an edit does mean it.
"""

from copy import deepcopy
from typing import Any

import orjson

from hub.api import keys
from hub.api.model import Json
from hub.jobs import elastic
from hub.jobs.kind import JobKind
from hub.jobs.manifest import annotation
from hub.jobs.paths import descend, find
from hub.jobs.start import take_back

BY_SERVER_SIDE_APPLY = "server-side-apply"
_CLIENT_SIDE_APPLIERS = ("kubectl-client-side-apply", "helm")


def note_suspension(manifest: Json) -> None:
    """For a new job whose own manifest has it suspended."""
    is_applied = any(entry.get("operation") == "Apply" for entry in _managers(manifest))
    descend(manifest, "metadata.annotations")[keys.CREATED_SUSPENDED] = BY_SERVER_SIDE_APPLY if is_applied else "true"


def keep_started(kind: JobKind, new: Json, old: Json, field_manager: str) -> bool:
    """Takes out of an apply what only repeats the job as it was submitted, and says whether to warn of that."""
    if kind.is_suspended(old) or not annotation(old, keys.ATTEMPT) or not _is_apply(kind, new, field_manager):
        return False
    submitted, asked = deepcopy(old), deepcopy(new["spec"])
    take_back(kind, submitted)
    kind.suspending(_said_suspend(kind, old), submitted)
    # To resize a RayCluster, an apply has to repeat its groups, and so would always be told that their gates stay.
    is_worth_telling = kind.is_suspended(new) or not elastic.is_asked_for(new)
    new["spec"] = _as_started(new["spec"], submitted["spec"], old["spec"])
    return bool(new["spec"] != asked and is_worth_telling)


def _as_started(new: Any, submitted: Any, started: Any) -> Any:
    versions = (new, submitted, started)
    if submitted == started:
        return new
    # Taking back a template's labels leaves an empty `metadata`, which the manifest did not have.
    if new == submitted or (new is None and submitted == {}):
        return started
    if all(isinstance(each, dict) for each in versions):
        fields = {name: _as_started(*(each.get(name) for each in versions)) for name in {**new, **started}}
        return {name: value for name, value in fields.items() if value is not None or name in new}
    if all(isinstance(each, list) and len(each) == len(new) for each in versions):
        return list(map(_as_started, *versions))
    return new


def _said_suspend(kind: JobKind, job: Json) -> bool:
    """By the manifest that was applied last, where a client has recorded that."""
    try:
        return kind.is_suspended(orjson.loads(annotation(job, keys.LAST_APPLIED) or ""))
    except orjson.JSONDecodeError:
        return annotation(job, keys.CREATED_SUSPENDED) is not None


def _is_apply(kind: JobKind, new: Json, field_manager: str) -> bool:
    """A webhook sees every write as an update, but the record of field managers already includes this one."""
    own = [entry for entry in _managers(new) if entry.get("manager") == field_manager]
    updated = [entry.get("fieldsV1") for entry in own if entry.get("operation") == "Update"]
    if any(entry.get("operation") == "Apply" for entry in own):
        suspend = ".".join(f"f:{field}" for field in kind.suspend.split("."))
        return all(find(fields, suspend) is None for fields in updated)
    recorded = (find(fields, "f:metadata.f:annotations", {}) for fields in updated)
    return field_manager in _CLIENT_SIDE_APPLIERS or any(f"f:{keys.LAST_APPLIED}" in each for each in recorded)


def _managers(manifest: Json) -> list[Json]:
    return manifest["metadata"].get("managedFields") or []
