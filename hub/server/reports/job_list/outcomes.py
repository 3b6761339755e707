"""What `hub wait` asks, again and again: whether a job or a submission is over, and how it went."""

import asyncio

from aiohttp import web

from hub.api import keys
from hub.api.meta import Meta
from hub.api.model import Json
from hub.api.resources import PODS, Key
from hub.jobs.kind import JobKind
from hub.jobs.kinds.pod import POD
from hub.jobs.registry import JobKinds
from hub.kube.client import Cluster
from hub.lifecycle.status.dead_ends import is_dead_end
from hub.server.reports.job_list.pages import NO_EXIT_CODE, unknown_submission
from hub.server.reports.lookup import Lookup
from hub.server.user_request import STATEMENT_SECONDS, UserRequest
from hub.store.db.database import Database
from hub.store.queries import fleet
from hub.store.queries.job_list import outcomes
from hub.store.queries.rows import Scope

_SHOWN = ("id", "name", "jobKind", "jobName", "state", "reason", "message", "worker", "attempts", "startedAt")
_REFUSED = "RefusedInBacklog"


class Outcomes:
    def __init__(self, database: Database, kinds: JobKinds, lookup: Lookup, manager: Cluster) -> None:
        self._database = database
        self._kinds = kinds
        self._lookup = lookup
        self._manager = manager

    async def of_job(self, request: UserRequest) -> Json:
        """`job` is null while the one that is meant is on the manager, but has no record yet.

        With `uid`, that is the job with this UID. Once `id` names its record, the manager is not asked again.
        """
        scope, uid = await request.viewer.required_scope(request.namespace), request.text("uid")
        try:
            known = await self._lookup.namesakes(request, scope)
        except web.HTTPNotFound:
            if request.text("id") or not await self._has_new_job(request, scope, []):
                raise
            return {"job": None}
        # A refused job never ends, and would hide all later ones of its name.
        latest = max(known, key=lambda each: each["submittedAt"]) if known[0]["reason"] == _REFUSED else known[0]
        meant = next((each for each in known if uid and each["sourceUid"] == uid), latest)
        is_certain = request.text("id") or (uid and meant["sourceUid"] == uid) or meant["jobKind"] == POD.name
        is_uncreated = meant["sourceUid"] is None and not meant["endedAt"] and meant["reason"] != _REFUSED
        if not (is_certain or (is_uncreated and not uid)) and await self._has_new_job(request, scope, known):
            return {"job": None}
        return await self._outcome(request, meant)

    async def of_submission(self, request: UserRequest) -> Json:
        """`counts` is null while any of its jobs can still get on by itself."""
        scope, name = await request.viewer.required_scope(request.namespace), request.text("submission")
        async with self._database.aside(STATEMENT_SECONDS) as transaction:
            is_led = await fleet.has_leader(transaction)
            found = await outcomes.of_submission(transaction, scope, name, with_counts=False)
            if found["known"] and _is_over(found):
                found = await outcomes.of_submission(transaction, scope, name, with_counts=True)
        if not found["known"]:
            raise unknown_submission(request)
        counts = found["counts"] if _is_over(found) else None
        return {"unfinished": found["unfinished"], "counts": counts, "leading": is_led}

    async def _outcome(self, request: UserRequest, workload: Json) -> Json:
        async with self._database.aside(STATEMENT_SECONDS) as transaction:
            is_led = await fleet.has_leader(transaction)
            result = await outcomes.of_workload(transaction, workload["id"])
        job = {name: workload[name] for name in _SHOWN} | (result or {})
        if result is None or not await request.viewer.may("list", PODS, request.namespace):
            job |= {"settled": True, **NO_EXIT_CODE}
        job |= {"state": "refused"} if job["reason"] == _REFUSED else {}
        return {"job": job | {"deadEnd": is_dead_end(job["state"], job["reason"])}, "leading": is_led}

    async def _has_new_job(self, request: UserRequest, scope: Scope, known: list[Json]) -> bool:
        """Whether the manager has a queued job of that name, of a kind that the user may list, which is not known."""
        key, said = Key(request.namespace, request.text("name")), request.text("kind").lower()
        kinds = [kind for kind in self._kinds if scope.kinds is None or kind.name in scope.kinds]
        kinds = [kind for kind in kinds if not said or self._kinds.is_called(kind.name, said)]
        uids = {each["sourceUid"] for each in known}
        # The usual case takes one call.
        latest = [kind for kind in kinds if known and kind.name == known[0]["jobKind"]]
        if latest and (found := await self._queued(latest[0], key)):
            return found.uid not in uids
        others = (self._queued(kind, key) for kind in kinds if kind not in latest and not (known and kind is POD))
        return any(found and found.uid not in uids for found in await asyncio.gather(*others))

    async def _queued(self, kind: JobKind, key: Key) -> Meta | None:
        """A child runs on its parent's quota, and never gets a record."""
        found = await self._manager.metadata(kind.resource, key)
        is_queued = found and keys.QUEUE_NAME in found.labels and not self._kinds.of(found.controller)
        return found if found and is_queued and not found.deleting else None


def _is_over(submission: Json) -> bool:
    return all(is_dead_end(group["state"], group["reason"]) for group in submission["unfinished"])
