"""The AdmissionReview protocol."""

import base64
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import jsonpatch
import orjson
from aiohttp import web
from aiohttp.typedefs import Handler

from hub.api.model import Json
from hub.errors import HubError


@dataclass
class Review:
    kind: str
    namespace: str
    user: str
    new: Json
    """A mutating webhook edits this in place."""
    old: Json | None
    warnings: list[str] = field(default_factory=list)


def webhook(decide: Callable[[Review], Awaitable[None]]) -> Handler:
    """`decide` refuses the request by raising a `HubError`."""

    async def handle(request: web.Request) -> web.Response:
        try:
            asked = orjson.loads(await request.read())["request"]
            response: Json = {"uid": asked["uid"], "allowed": True}
            review = Review(
                kind=asked["kind"]["kind"],
                namespace=asked.get("namespace", ""),
                user=asked["userInfo"].get("username", ""),
                new=orjson.loads(orjson.dumps(asked["object"])),
                old=asked.get("oldObject"),
            )
        except (orjson.JSONDecodeError, KeyError, TypeError, AttributeError):
            raise web.HTTPBadRequest(text="the body is not an AdmissionReview") from None
        try:
            await decide(review)
        except HubError as error:
            response |= {
                "allowed": False,
                "status": {"code": 403, "reason": "Forbidden", "message": str(error)},
            }
        else:
            if review.new != asked["object"]:
                patch = jsonpatch.make_patch(asked["object"], review.new).patch
                response |= {
                    "patchType": "JSONPatch",
                    "patch": base64.b64encode(orjson.dumps(patch)).decode(),
                }
        response["warnings"] = review.warnings
        body = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
        return web.Response(body=orjson.dumps(body), content_type="application/json")

    return handle
