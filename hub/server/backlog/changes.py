"""Cancelling, reprioritizing and retrying. It takes the right to do the same to the job itself."""

from typing import Literal

from aiohttp import web

from hub.api.aggregated.backlog import Action
from hub.api.model import Json, Model, Name
from hub.api.resources import Resource
from hub.controllers.backlog.amendments import AMENDMENT, subject_of
from hub.controllers.state.config_cache import ConfigCache
from hub.lifecycle.model.records import PriorityClass
from hub.server.aggregated import failure
from hub.server.operations import result_of
from hub.server.user_request import STATEMENT_SECONDS, UserRequest
from hub.server.user_shares import Shares
from hub.store.backlog import receiving
from hub.store.backlog.changing import Selection
from hub.store.backlog.sweeping import sweep
from hub.store.backlog.tables import Phase
from hub.store.db.database import Database
from hub.store.leader import orders
from hub.store.queries import backlog

_ANYTHING = Resource("*", "*", "*", "*", namespaced=True)
CHANGES_PER_USER = 4
_CHANGES_IN_ALL = 100


class ChangeRequest(Model):
    action: Action
    submission: Name | Literal[""] = ""
    job: Name | Literal[""] = ""
    priority_class: Name | Literal[""] = ""


class Changes:
    def __init__(self, config_cache: ConfigCache, database: Database) -> None:
        self._config_cache = config_cache
        self._database = database
        self._shares = Shares("changes to the backlog under way", CHANGES_PER_USER, _CHANGES_IN_ALL)

    async def make(self, request: UserRequest, change: ChangeRequest) -> Json:
        with self._shares.one_of(request.viewer.name):
            return await self._cancel_upload(request, change) or await self._order(request, change)

    async def _cancel_upload(self, request: UserRequest, change: ChangeRequest) -> Json | None:
        """One that broke off is not the leader's yet, and counts against its submitter's limit."""
        if change.action is not Action.CANCEL or change.job or not change.submission:
            return None
        async with self._database.aside(STATEMENT_SECONDS) as transaction:
            identity = receiving.Identity(change.submission, request.viewer.name, request.namespace)
            found = await receiving.find(transaction, identity)
            if found is None or found.phase != Phase.RECEIVING:
                return None
            await receiving.abandon(transaction, found)
            await sweep(transaction, None)
        return {"jobs": found.received, "created": []}

    async def _order(self, request: UserRequest, change: ChangeRequest) -> Json:
        if not (change.submission or change.job):
            raise failure(web.HTTPBadRequest, "name a submission or a job")
        namespace, viewer = request.namespace, request.viewer
        verb = "delete" if change.action is Action.CANCEL else "patch"
        scope = await viewer.required_scope(namespace)
        async with self._database.aside(STATEMENT_SECONDS) as transaction:
            names = await backlog.kinds_in(transaction, scope, change.submission, change.job)
        if not names:
            what = f'job "{change.job}"' if change.job else f'submission "{change.submission}"'
            raise failure(web.HTTPNotFound, f'the backlog has no {what} in the namespace "{namespace}"')
        kinds = [kind for kind in map(self._config_cache.kinds.get, names) if kind]
        # Jobs of a kind that the hub no longer queues are for whoever may do that to all jobs.
        for resource in [kind.resource for kind in kinds] + [_ANYTHING] * (len(kinds) < len(names)):
            await viewer.require(verb, resource, namespace)
        chosen = Selection(namespace, names, change.submission, change.job)
        subject = subject_of(change.action, chosen, change.priority_class, self._priority(change))
        async with self._database.transaction() as transaction:
            order = await orders.place(transaction, AMENDMENT, subject, viewer.name)
        return await result_of(self._database, order)

    def _priority(self, change: ChangeRequest) -> int:
        if change.action is not Action.PRIORITIZE:
            return 0
        value = self._config_cache.priorities.values.get(PriorityClass("WorkloadPriorityClass", change.priority_class))
        if value is None:
            raise failure(web.HTTPBadRequest, f'there is no WorkloadPriorityClass "{change.priority_class}"')
        return value
