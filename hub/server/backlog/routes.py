"""The paths of the API, and its errors."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import msgspec
from aiohttp import web
from pydantic import ValidationError

from hub.api.aggregated.backlog import CHANGES, JOB_CHANGES, KEPT_MANIFESTS, PARTS, RERUN_PLANS
from hub.api.model import Json, Model
from hub.api.resources import Resource
from hub.controllers.state.config_cache import ConfigCache
from hub.server.aggregated import Authorizer, discovery, failure, json_response, unavailable_on_failure
from hub.server.backlog.change_requests import LARGEST_JOB_CHANGE, ChangeRequest, JobChangeRequest
from hub.server.backlog.changes import Changes
from hub.server.backlog.kept_manifests import KeptManifests, ManifestRequest
from hub.server.backlog.part import Part
from hub.server.backlog.parts import Parts
from hub.server.backlog.rerun_plans import PlanRequest, RerunPlans
from hub.server.limits import LARGEST_ORDER, LARGEST_PART, body_of
from hub.server.user_request import UserRequest
from hub.server.viewer import Viewers
from hub.store.db.database import Database

M = TypeVar("M", bound=Model)


def routes(config_cache: ConfigCache, database: Database, authorizer: Authorizer) -> list[web.RouteDef]:
    viewers = Viewers(authorizer, config_cache.kinds)
    changes = Changes(config_cache, database)

    def route(
        resource: Resource, model: type[M], largest: int, create: Callable[[UserRequest, M], Awaitable[Json]]
    ) -> list[web.RouteDef]:
        async def handle(http: web.Request) -> web.Response:
            request = UserRequest(http, viewers.of(http))
            if "dryRun" in http.query:
                raise failure(web.HTTPBadRequest, f"a {resource.kind} has no dry run")
            spec = _spec(model, await body_of(http, largest))
            await config_cache.opened.wait()
            with unavailable_on_failure(http):
                status = await create(request, spec)
            return json_response({"apiVersion": resource.api_version, "kind": resource.kind, "status": status})

        # A role that is bound in one namespace allows only a path in that namespace.
        places = ["/namespaces/{namespace}"] if resource.namespaced else ["", "/namespaces/{namespace}"]
        return [web.post(f"{resource.root}{place}/{resource.plural}", handle) for place in places]

    return [
        web.get(PARTS.root, _discovery),
        *route(PARTS, Part, LARGEST_PART, Parts(config_cache, database).take),
        *route(RERUN_PLANS, PlanRequest, LARGEST_PART, RerunPlans(config_cache.kinds, database).page),
        *route(KEPT_MANIFESTS, ManifestRequest, LARGEST_ORDER, KeptManifests(config_cache.kinds, database).read),
        *route(CHANGES, ChangeRequest, LARGEST_ORDER, changes.make),
        *route(JOB_CHANGES, JobChangeRequest, LARGEST_JOB_CHANGE, changes.make_to_jobs),
    ]


class _Body(msgspec.Struct):
    spec: object


def _spec(model: type[M], body: bytearray) -> M:
    try:
        return model.model_validate(msgspec.json.decode(body, type=_Body).spec)
    except ValidationError as error:
        first = error.errors()[0]
        raise failure(web.HTTPBadRequest, f"{'.'.join(map(str, ('spec', *first['loc'])))}: {first['msg']}") from None
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError):
        raise failure(web.HTTPBadRequest, "the body must be a JSON object with a spec") from None


async def _discovery(request: web.Request) -> web.Response:
    served = (PARTS, CHANGES, JOB_CHANGES, RERUN_PLANS, KEPT_MANIFESTS)
    return discovery(PARTS.api_version, [(each.plural, each.kind, each.namespaced, ["create"]) for each in served])
