"""What the caller may see. Any user may call the API, and it shows what they could have read on the manager."""

import asyncio
from contextlib import AbstractAsyncContextManager

import orjson
from aiohttp import web
from cachetools import TTLCache

from hub.api.model import Json
from hub.api.resources import WORKLOADS, Resource
from hub.jobs.registry import JobKinds
from hub.server.aggregated import Authorizer, failure
from hub.store.queries.rows import Scope
from hub.turns import Turns

# A page asks the same every few seconds.
_REMEMBER_SECONDS = 5
_MOST_REMEMBERED = 10_000
# All users share ten connections to the database.
_REQUESTS_PER_USER = 4
_REQUESTS_IN_ALL = 100


class Viewers:
    def __init__(self, authorizer: Authorizer, kinds: JobKinds) -> None:
        self.kinds = kinds
        self.turns = Turns(_REQUESTS_IN_ALL, _REQUESTS_PER_USER)
        self._authorizer = authorizer
        self._verdicts: TTLCache[bytes, bool] = TTLCache(_MOST_REMEMBERED, _REMEMBER_SECONDS)

    def of(self, request: web.Request) -> "Viewer":
        return Viewer(self, self._authorizer.caller(request))

    async def allows(self, caller: Json, attributes: Json) -> bool:
        question = orjson.dumps([caller, attributes])
        if (verdict := self._verdicts.get(question)) is None:
            verdict = self._verdicts[question] = await self._authorizer.allows(caller, attributes)
        return verdict


class Viewer:
    def __init__(self, viewers: Viewers, caller: Json) -> None:
        self.name: str = caller["user"]
        self._viewers = viewers
        self.caller = caller

    def turn(self) -> AbstractAsyncContextManager[None]:
        """A user's further requests wait for their earlier ones, and other users' do not."""
        return self._viewers.turns.taken(self.name)

    async def may(self, verb: str, resource: Resource, namespace: str = "", name: str = "") -> bool:
        plural, _, subresource = resource.plural.partition("/")
        attributes = {"verb": verb, "group": resource.group, "resource": plural, "subresource": subresource}
        return await self._viewers.allows(self.caller, attributes | {"namespace": namespace, "name": name})

    async def require(self, verb: str, resource: Resource, namespace: str = "") -> None:
        if not await self.may(verb, resource, namespace):
            where = _where(namespace) if resource.namespaced else ""
            raise failure(web.HTTPForbidden, f'User "{self.name}" cannot {verb} {resource.plural}{where}')

    async def scope(self, namespace: str) -> Scope | None:
        """The workloads that they may list: all, or those of the kinds of job that they may."""
        if await self.may("list", WORKLOADS, namespace):
            return Scope(namespace or None)
        names = await self._kinds_allowed("list", namespace)
        return Scope(namespace or None, names) if names else None

    async def scope_by_name(self, namespace: str, name: str) -> Scope | None:
        """For one who may list nothing: the kinds of job of which they may get the one with that name."""
        names = await self._kinds_allowed("get", namespace, name)
        return Scope(namespace, names) if names else None

    async def required_scope(self, namespace: str) -> Scope:
        if scope := await self.scope(namespace):
            return scope
        raise failure(web.HTTPForbidden, f'User "{self.name}" cannot list jobs or workloads{_where(namespace)}')

    async def _kinds_allowed(self, verb: str, namespace: str, name: str = "") -> tuple[str, ...]:
        kinds = list(self._viewers.kinds)
        allowed = await asyncio.gather(*(self.may(verb, kind.resource, namespace, name) for kind in kinds))
        return tuple(kind.name for kind, is_allowed in zip(kinds, allowed, strict=True) if is_allowed)


def _where(namespace: str) -> str:
    return f' in the namespace "{namespace}"' if namespace else " in all namespaces"
