"""Cancelling, holding, releasing, reprioritizing, capping and retrying.

In the backlog it takes the right to do the same to the job itself. Jobs on the manager are only named in the answer.
"""

import asyncio

from aiohttp import web

from hub.api.aggregated.backlog import Action, Why
from hub.api.model import Json
from hub.api.resources import Resource
from hub.controllers.backlog.amendments import order_of
from hub.controllers.backlog.changes.amendment import Amendment
from hub.controllers.state.config_cache import ConfigCache
from hub.lifecycle.model.records import PriorityClass
from hub.server.aggregated import failure
from hub.server.backlog.change_requests import ChangeRequest, JobChangeRequest
from hub.server.operations import result_of
from hub.server.user_request import STATEMENT_SECONDS, UserRequest
from hub.server.user_shares import Shares
from hub.store.backlog import changing, receiving
from hub.store.backlog.choosing import Selection
from hub.store.backlog.sweeping import sweep
from hub.store.backlog.tables import Phase
from hub.store.db.database import Database
from hub.store.leader import orders
from hub.store.queries import backlog

_ANYTHING = Resource("*", "*", "*", "*", namespaced=True)
CHANGES_PER_USER = 4
_CHANGES_IN_ALL = 100


class Changes:
    def __init__(self, config_cache: ConfigCache, database: Database) -> None:
        self._config_cache = config_cache
        self._database = database
        self._shares = Shares("changes to the backlog under way", CHANGES_PER_USER, _CHANGES_IN_ALL)

    async def make(self, request: UserRequest, change: ChangeRequest) -> Json:
        """A BacklogChange reaches only jobs from `hub submit`, and is refused whole or not at all."""
        if not (change.submission or change.job):
            raise failure(web.HTTPBadRequest, "name a submission or a job")
        with self._shares.one_of(request.viewer.name):
            if not change.job and (dropped := await self._cancel_upload(request, change.action, change.submission)):
                return dropped
            kinds = await self._kinds_in(request, change.submission, change.job)
            for kind in kinds:
                await request.viewer.require(_verb(change.action), self._resource(kind), request.namespace)
            chosen = Selection(request.namespace, kinds, change.submission, change.job)
            answer = await self._order(request, Amendment(change.action, chosen, change.priority_class))
        for remark in answer.get("remarks", ()):
            if remark["why"] == Why.CLASS_NOT_ALLOWED and not answer["jobs"]:
                raise failure(web.HTTPForbidden, remark["detail"])
        return answer

    async def make_to_jobs(self, request: UserRequest, change: JobChangeRequest) -> Json:
        with self._shares.one_of(request.viewer.name):
            is_whole = not (change.jobs or change.selector)
            if is_whole and (dropped := await self._cancel_upload(request, change.action, change.submission)):
                return dropped
            in_backlog = await self._kinds_in(request, change.submission, "")
            if change.action is Action.LIMIT:
                await self._require_rights_on_all_of(request, change.submission)
            scope = await request.viewer.required_scope(request.namespace)
            kinds = sorted({*(scope.kinds or (kind.name for kind in self._config_cache.kinds)), *in_backlog})
            may = (request.viewer.may(_verb(change.action), self._resource(k), request.namespace) for k in in_backlog)
            allowed = await asyncio.gather(*may)
            only_listed = tuple(kind for kind, is_allowed in zip(in_backlog, allowed, strict=True) if not is_allowed)
            narrowed = Selection(
                request.namespace, kinds, change.submission, jobs=change.jobs, selector=change.selector
            )
            chosen = narrowed._replace(workload_id=change.id, only_submitted=False)
            amendment = Amendment(change.action, chosen, change.priority_class, 0, change.max_running, change.start)
            return await self._order(request, amendment._replace(only_listed=only_listed))

    async def _cancel_upload(self, request: UserRequest, action: Action, submission: str) -> Json | None:
        """One that broke off is not the leader's yet, and counts against its submitter's limit."""
        if action is not Action.CANCEL:
            return None
        async with self._database.aside(STATEMENT_SECONDS) as transaction:
            identity = receiving.Identity(submission, request.viewer.name, request.namespace)
            found = await receiving.find(transaction, identity)
            if found is None or found.phase != Phase.RECEIVING:
                return None
            await receiving.abandon(transaction, found)
            await sweep(transaction, None)
        return {"jobs": found.received, "created": []}

    async def _kinds_in(self, request: UserRequest, submission: str, job: str) -> list[str]:
        scope = await request.viewer.required_scope(request.namespace)
        async with self._database.aside(STATEMENT_SECONDS) as transaction:
            kinds = await backlog.kinds_in(transaction, scope, submission, job)
        if not kinds and (job or submission):
            what = f'job "{job}"' if job else f'submission "{submission}"'
            raise failure(web.HTTPNotFound, f'the backlog has no {what} in the namespace "{request.namespace}"')
        return kinds

    async def _require_rights_on_all_of(self, request: UserRequest, submission: str) -> None:
        async with self._database.aside(STATEMENT_SECONDS) as transaction:
            places = await changing.under_the_cap(transaction, request.namespace, submission)
        for namespace, kind in places:
            if namespace == request.namespace:
                await request.viewer.require("patch", self._resource(kind), namespace)
            elif not await request.viewer.may("patch", self._resource(kind), namespace):
                why = "its cap also covers jobs in another namespace, which you may not patch"
                raise failure(web.HTTPForbidden, f'cannot limit the submission "{submission}": {why}')

    async def _order(self, request: UserRequest, amendment: Amendment) -> Json:
        name, subject = order_of(amendment._replace(priority=self._priority(amendment)))
        async with self._database.transaction() as transaction:
            order = await orders.place(transaction, name, subject, request.viewer.name)
        return await result_of(self._database, order)

    def _resource(self, kind: str) -> Resource:
        """Jobs of a kind that the hub no longer queues are for whoever may do that to all jobs."""
        found = self._config_cache.kinds.get(kind)
        return found.resource if found else _ANYTHING

    def _priority(self, amendment: Amendment) -> int:
        if amendment.action is not Action.PRIORITIZE:
            return 0
        name = amendment.priority_class
        value = self._config_cache.priorities.values.get(PriorityClass("WorkloadPriorityClass", name))
        if value is None:
            raise failure(web.HTTPBadRequest, f'there is no WorkloadPriorityClass "{name}"')
        return value


def _verb(action: Action) -> str:
    return "delete" if action is Action.CANCEL else "patch"
