"""Workloads on which the hub has met an error that it did not expect, so that the error costs nobody else anything.

One that has not started waits as inadmissible, without quota. One that runs is left running. Either shows the error
as its reason, until its job or its Workload is edited, or the time comes to try again.
"""

import asyncio
from dataclasses import replace
from typing import NamedTuple

import structlog

from hub.api.resources import Key
from hub.api.text import one_line
from hub.controllers.state.dirty_set import DirtySet
from hub.controllers.state.manager_jobs import ManagerJobs
from hub.errors import HubError
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.records import State
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.transitions.observation import Observation

log = structlog.get_logger()

# The cause may lie outside the workload, and pass.
_RETRY_SECONDS = 300
_LONGEST_DETAIL = 300


class _Entry(NamedTuple):
    cause: Cause
    version: object
    retry: asyncio.TimerHandle


class Quarantine:
    def __init__(self, manager_jobs: ManagerJobs, dirty_set: DirtySet) -> None:
        self._manager_jobs = manager_jobs
        self._dirty_set = dirty_set
        self._entries: dict[Key, _Entry] = {}

    def add(self, key: Key, error: Exception) -> Cause:
        """Its first error stays its reason."""
        if cause := self.cause_for(key):
            return cause
        job, is_explained = self._manager_jobs.job(key), isinstance(error, HubError)
        detail = one_line(str(error) if is_explained else f"{type(error).__name__}: {error}", _LONGEST_DETAIL)
        named = {"workload": str(key), "job": job and job.meta.name}
        log.error("a workload is set aside", **named, error=detail, exc_info=None if is_explained else error)
        cause = Cause(Reason.INTERNAL_ERROR, f"The hub has set it aside, and tries again when it is edited: {detail}")
        retry = asyncio.get_running_loop().call_later(_RETRY_SECONDS, self._try_again, key)
        self._entries[key] = _Entry(cause, self._version(key), retry)
        return cause

    def cause_for(self, key: Key) -> Cause | None:
        if (entry := self._entries.get(key)) is None:
            return None
        if entry.version == self._version(key):
            return entry.cause
        self._entries.pop(key).retry.cancel()
        return None

    def _try_again(self, key: Key) -> None:
        del self._entries[key]
        self._dirty_set.workload_changed(key)

    def _version(self, key: Key) -> object:
        """It leaves out the status, which the hub itself writes in order to give the reason."""
        job, seen = self._manager_jobs.job(key), self._manager_jobs.objects.get(key)
        return [replace(meta, resource_version="") for meta in (job and job.meta, seen and seen.meta) if meta]


def kept_from_starting(workload: Workload, seen: Observation, cause: Cause) -> Observation:
    has_only_quota = workload.state is State.RESERVED or (workload.state is State.ADMITTED and workload.job_kind)
    return replace(seen, route=replace(seen.route, obstacle=cause, drain=cause if has_only_quota else seen.route.drain))
