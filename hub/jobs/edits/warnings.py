"""What a user is told of an edit that will not reach the job's running copy."""

from collections.abc import Iterator
from typing import Any

from hub.api import keys
from hub.api.extensions import annotations
from hub.api.model import Json
from hub.errors import InvalidObjectError
from hub.jobs import elastic
from hub.jobs.edits.forwarding import differing, live_values
from hub.jobs.job import Job
from hub.jobs.kind import JobKind
from hub.jobs.paths import drop
from hub.jobs.remote.remote_job import remote_job

_MOST_NAMED = 5


def edit_warnings(kind: JobKind, new: Json, old: Json) -> Iterator[str]:
    after, before = Job.of(kind, new), Job.of(kind, old)
    runs_on_a_worker = before.running_attempt and before.managed_by == keys.MULTIKUEUE and not before.result
    if not runs_on_a_worker or before.suspended or after.suspended:
        return
    is_resized = after.sizes() != before.sizes() and not kind.runtimes
    if is_resized and not (elastic.is_elastic(after) and after.sizes().keys() == before.sizes().keys()):
        return  # It is queued again, and then runs as edited.
    if fixed := _edited_fixed(after, before):
        yield _warning(fixed, f"the hub does not change that in a running {kind.resource.kind}")
    if affinity := _edited_affinity(after, before):
        yield _warning(affinity, "the hub does not move a running job")
    if before.meta.annotations.get(keys.NO_EDITS) == before.running_attempt and (live := _edited_live(kind, new, old)):
        yield _warning(live, f"the hub may not patch {kind.resource.plural} there")


def _warning(paths: list[str], why: str) -> str:
    named = ", ".join(paths[:_MOST_NAMED]) + (" and more" if len(paths) > _MOST_NAMED else "")
    return f"the edit of {named} does not reach the worker until the job is suspended and resumed: {why}"


def _edited_affinity(after: Job, before: Job) -> list[str]:
    edited = differing(after.meta.annotations, before.meta.annotations)
    return [f"metadata.annotations[{wish.key}]" for wish in annotations.ON_JOBS if wish.key in edited]


def _edited_live(kind: JobKind, new: Json, old: Json) -> list[str]:
    after, before = live_values(kind, new), live_values(kind, old)
    return [
        name if part == "fields" else f"metadata.{part}[{name}]"
        for part in after
        for name in differing(after[part], before[part])
    ]


def _edited_fixed(after: Job, before: Job) -> list[str]:
    """It compares copies, since these lack what the manager itself acts on, such as a time to live."""
    try:
        new, old = (remote_job(job, "", "", {}) for job in (after, before))
    except InvalidObjectError:
        new, old = after.manifest(), before.manifest()
    if after.kind.elasticity and after.sizes() != before.sizes():
        for copy in (new, old):  # The new size does reach the worker.
            after.kind.elasticity.resize(copy, after.manifest(), after.sizes())
    for copy in (new, old):
        drop(copy, *after.kind.live_fields)
    return list(_changed_paths(new["spec"], old["spec"], "spec"))


def _changed_paths(new: Any, old: Any, path: str) -> Iterator[str]:
    if isinstance(new, dict) and isinstance(old, dict):
        for name in differing(new, old):
            yield from _changed_paths(new.get(name), old.get(name), f"{path}.{name}")
    elif isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        for index, (after, before) in enumerate(zip(new, old, strict=True)):
            yield from _changed_paths(after, before, f"{path}[{index}]")
    elif new != old:
        yield path
