"""The AdmissionReview protocol."""

import base64
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import jsonpatch
import orjson
from aiohttp import web
from aiohttp.typedefs import Handler

from hub.api.model import Json
from hub.api.validation.fields import Problem
from hub.errors import HubError
from hub.server.aggregated import json_response
from hub.server.limits import LARGEST_REVIEW, body_of

_MOST_PROBLEMS = 20


@dataclass
class Review:
    group: str
    version: str
    kind: str
    namespace: str
    user: str
    new: Json
    """A mutating webhook edits this in place."""
    old: Json | None
    warnings: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    """Any of these refuses the request."""
    field_manager: str = ""


def webhook(decide: Callable[[Review], Awaitable[None]]) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        try:
            asked = orjson.loads(await body_of(request, LARGEST_REVIEW))["request"]
            response: Json = {"uid": asked["uid"], "allowed": True}
            review = Review(
                group=asked["kind"].get("group", ""),
                version=asked["kind"].get("version", ""),
                kind=asked["kind"]["kind"],
                namespace=asked.get("namespace", ""),
                user=asked["userInfo"].get("username", ""),
                new=orjson.loads(orjson.dumps(asked["object"])),
                old=asked.get("oldObject"),
                field_manager=(asked.get("options") or {}).get("fieldManager", ""),
            )
        except (orjson.JSONDecodeError, KeyError, TypeError, AttributeError):
            raise web.HTTPBadRequest(
                text="the body is not an AdmissionReview, or its object is nested too deeply"
            ) from None
        try:
            await decide(review)
        except HubError as error:
            response |= _refusal(500, "InternalError", f"the hub cannot decide just now: {error}")
        if review.problems:
            response |= _refusal(403, "Forbidden", "; ".join(map(str, review.problems[:_MOST_PROBLEMS])))
        elif response["allowed"] and review.new != asked["object"]:
            patch = jsonpatch.make_patch(*_differing(asked["object"], review.new)).patch
            response |= {"patchType": "JSONPatch", "patch": base64.b64encode(orjson.dumps(patch)).decode()}
        response["warnings"] = review.warnings
        return json_response({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})

    return handle


def _differing(old: Json, new: Json) -> tuple[Json, Json]:
    """Both without the fields that they share, which the library would be slow to find equal."""
    before, after = dict(old), dict(new)
    for name in old.keys() & new.keys():
        if old[name] == new[name]:
            del before[name], after[name]
        elif isinstance(old[name], dict) and isinstance(new[name], dict):
            before[name], after[name] = _differing(old[name], new[name])
    return before, after


def _refusal(code: int, reason: str, message: str) -> Json:
    return {"allowed": False, "status": {"code": code, "reason": reason, "message": message}}
