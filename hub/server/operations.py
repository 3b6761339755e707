"""The aggregated API for operators' orders. It passes each to the leader through the database, and waits."""

import asyncio

from aiohttp import web
from pydantic import BaseModel, ValidationError

from hub.api.aggregated.operations import FORGET_ATTEMPT, FORGET_WORKER, GROUP, OPERATIONS, VERSION
from hub.api.model import Json
from hub.api.resources import Resource
from hub.api.validation.fields import subdomain
from hub.server.aggregated import Authorizer, discovery, failure, json_response, unavailable_on_failure
from hub.server.limits import LARGEST_ORDER, body_of
from hub.store.db.database import Database
from hub.store.leader import orders
from hub.store.queries import fleet

_POLL_SECONDS = 0.2
_ANSWER_SECONDS = 40
_SUBJECTS = {
    FORGET_WORKER: {"worker": "a MultiKueueCluster"},
    FORGET_ATTEMPT: {"namespace": "a namespace", "job": "a job"},
}


class Operations:
    def __init__(self, database: Database, authorizer: Authorizer) -> None:
        self._database = database
        self._authorizer = authorizer

    def routes(self) -> list[web.RouteDef]:
        root = f"/apis/{GROUP}/{VERSION}"
        return [web.get(root, _discovery), web.post(f"{root}/{{plural:{'|'.join(OPERATIONS)}}}", self._create)]

    async def _create(self, request: web.Request) -> web.Response:
        resource = OPERATIONS[request.match_info["plural"]]
        with unavailable_on_failure(request):
            user = await self._authorizer.require(
                request, {"verb": "create", "group": GROUP, "resource": resource.plural}
            )
            if "dryRun" in request.query:
                raise failure(web.HTTPBadRequest, "an order has no dry run; a GarbageReview changes nothing")
            subject = await _subject(resource, request)
            async with self._database.transaction() as transaction:
                order = await orders.place(transaction, resource.plural, subject, user)
            result = await result_of(self._database, order)
        return json_response(
            {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": {}, "status": result}
        )


async def result_of(database: Database, order: str) -> Json:
    for _ in range(int(_ANSWER_SECONDS / _POLL_SECONDS)):
        await asyncio.sleep(_POLL_SECONDS)
        async with database.transaction() as transaction:
            expired, result = await orders.progress(transaction, order)
            is_led = expired and await fleet.has_leader(transaction)
        if result is not None and (refusal := result.get("refusal")):
            raise failure(web.HTTPConflict, refusal)
        if result is not None:
            return result
        if expired:
            why = "the leader did not get to it in time" if is_led else "no replica of the hub is leading"
            raise failure(web.HTTPServiceUnavailable, f"{why}, so nothing was done")
    raise failure(web.HTTPServiceUnavailable, "the leader took the order and did not answer; it may have been done")


async def _subject(resource: Resource, request: web.Request) -> str:
    if (fields := _SUBJECTS.get(resource)) is None:
        return ""
    body = await body_of(request, LARGEST_ORDER)
    return "/".join(_name_in(body, field, what) for field, what in fields.items())


class _Body(BaseModel):
    spec: dict[str, object]


def _name_in(body: bytearray, field: str, what: str) -> str:
    try:
        name = _Body.model_validate_json(body).spec.get(field)
    except ValidationError:
        name = None
    if not isinstance(name, str) or any(subdomain(name, "")):
        raise failure(web.HTTPBadRequest, f"spec.{field} must be the name of {what}")
    return name


async def _discovery(request: web.Request) -> web.Response:
    listed = [(each.plural, each.kind, False, ["create"]) for each in OPERATIONS.values()]
    return discovery(f"{GROUP}/{VERSION}", listed)
