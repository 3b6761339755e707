"""Jobs that are on the manager and have no record: whether the leader is about to make one, or never will."""

import asyncio
from typing import NamedTuple

from aiohttp import web

from hub.api import keys
from hub.api.meta import Meta
from hub.api.model import Json
from hub.api.resources import Key
from hub.controllers.state.config_cache import ConfigCache
from hub.jobs.kind import JobKind
from hub.jobs.kinds.pod import POD
from hub.kube.client import Cluster
from hub.kube.jobs.ancestors import queued_ancestors
from hub.server.aggregated import failure
from hub.server.user_request import UserRequest
from hub.store.queries.rows import Scope


class _Found(NamedTuple):
    uid: str
    why_not_queued: str | None


class NewJobs:
    def __init__(self, config_cache: ConfigCache, manager: Cluster) -> None:
        self._config_cache = config_cache
        self._manager = manager

    async def has_one(self, request: UserRequest, scope: Scope, known: list[Json]) -> bool:
        """Whether the manager has a queued job of that name, of a kind that the user may list, which is not known.

        It raises if the job that is meant asks for a queue in vain, since nobody could wait for that.
        """
        key, said = Key(request.namespace, request.text("name")), request.text("kind").lower()
        all_kinds, uids = self._config_cache.kinds, {each["sourceUid"] for each in known}
        kinds = [kind for kind in all_kinds if scope.kinds is None or kind.name in scope.kinds]
        kinds = [kind for kind in kinds if not said or all_kinds.is_called(kind.name, said)]
        # The usual case takes one call.
        latest = [kind for kind in kinds if known and kind.name == known[0]["jobKind"]]
        if latest and (found := await self._asking(latest[0], key)):
            if found.uid not in uids and found.why_not_queued:
                raise _not_queued(key, found)
            return found.uid not in uids
        others = (self._asking(kind, key) for kind in kinds if kind not in latest and not (known and kind is POD))
        new = [found for found in await asyncio.gather(*others) if found and found.uid not in uids]
        is_coming = any(found.why_not_queued is None for found in new)
        # A known job of another kind is the one that is meant: a RayJob's Job has its name, and may outlast it.
        if new and not is_coming and not known:
            raise _not_queued(key, new[0])
        return is_coming

    async def _asking(self, kind: JobKind, key: Key) -> _Found | None:
        """The job of that name, if it asks for a queue."""
        job = await self._manager.metadata(kind.resource, key)
        if job is None or job.deleting:
            return None
        if keys.QUEUE_NAME not in job.labels and not self._config_cache.config.manage_jobs_without_queue_name:
            return None
        return _Found(job.uid, await self._why_not_queued(kind, job))

    async def _why_not_queued(self, kind: JobKind, job: Meta) -> str | None:
        """The tests of the leader's observer, made without its caches."""
        cache = self._config_cache
        await cache.fetch_namespace(job.namespace)
        if not cache.manages(job.namespace):
            return f"the hub does not manage namespace {job.namespace}"
        manifest = kind.exemption and await self._manager.get(kind.resource, job.key)
        if manifest and kind.exemption and (exemption := kind.exemption(manifest)):
            return exemption
        if await queued_ancestors(self._manager, cache.kinds, cache.config, job.namespace, job.controller):
            return "it runs on the quota of the job that owns it; wait for that one"
        if kind is POD and keys.MANAGED not in job.labels:
            return "the hub did not take this Pod when it was created"
        return None


def _not_queued(job: Key, found: _Found) -> web.HTTPException:
    return failure(web.HTTPNotFound, f'the job "{job.name}" is not queued: {found.why_not_queued}')
