"""Edits to a job whose copy is running on a worker: which of them reach the copy, and how.

A copy has an annotation with a digest of each value that may change. So an edit on the manager is told from
what a policy on the worker has changed, which stays as it is.
"""

import zlib
from collections.abc import Mapping
from typing import Any

import orjson
from pydantic import TypeAdapter, ValidationError

from hub.api import keys
from hub.api.model import Json
from hub.jobs.job import Job
from hub.jobs.kind import JobKind
from hub.jobs.paths import descend, find, put
from hub.jobs.remote.carried_metadata import carried

_Values = dict[str, dict[str, Any]]
"""Under `fields` by path, and under `labels` and `annotations` by key."""

_DIGESTS = TypeAdapter(dict[str, dict[str, int]])
# The hub acts on the first two on the manager, and the third is a record of the manager's own object.
_STAY_BEHIND = (f"{keys.KUEUE}/", f"{keys.HUB}/", keys.LAST_APPLIED)


def live_values(kind: JobKind, manifest: Json) -> _Values:
    def forwarded(entries: Mapping[str, str]) -> dict[str, str]:
        return {key: value for key, value in carried(entries).items() if not key.startswith(_STAY_BEHIND)}

    fields = {path: value for path in kind.live_fields if (value := find(manifest, path)) is not None}
    metadata = {part: forwarded(manifest["metadata"].get(part) or {}) for part in ("labels", "annotations")}
    return {"fields": fields, **metadata}


def _digests(values: _Values) -> dict[str, dict[str, int]]:
    return {
        part: {name: zlib.crc32(orjson.dumps(value)) for name, value in entries.items()}
        for part, entries in values.items()
        if entries
    }


def record_of(values: _Values) -> str:
    return orjson.dumps(_digests(values), option=orjson.OPT_SORT_KEYS).decode()


def edit_patch(job: Job, remote: Job) -> Json | None:
    """What the copy lacks of the edits to the manager's job."""
    wanted = live_values(job.kind, job.manifest())
    if (record := record_of(wanted)) == remote.meta.annotations.get(keys.AS_SENT):
        return None
    new, old = _digests(wanted), _as_sent(remote, wanted)
    patch: Json = {}
    for part, entries in wanted.items():
        for name in differing(new.get(part, {}), old.get(part, {})):
            if part == "fields" and name in job.kind.live_fields:
                put(patch, name, entries.get(name))
            elif part != "fields" and not name.startswith(_STAY_BEHIND):
                descend(patch, f"metadata.{part}")[name] = entries.get(name)
    if not patch:
        return None
    descend(patch, "metadata.annotations")[keys.AS_SENT] = record
    return patch


def _as_sent(remote: Job, wanted: _Values) -> dict[str, dict[str, int]]:
    """A copy that an earlier release made has no record. Nothing is then removed from it."""
    try:
        return _DIGESTS.validate_json(remote.meta.annotations.get(keys.AS_SENT, ""))
    except ValidationError:
        there = live_values(remote.kind, remote.manifest())
        return _digests({part: {n: v for n, v in there[part].items() if n in wanted[part]} for part in wanted})


def differing(new: Mapping[str, Any], old: Mapping[str, Any]) -> list[str]:
    return sorted(name for name in new.keys() | old.keys() if new.get(name) != old.get(name))
