"""The AdmissionReview protocol."""

import base64
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field

import orjson
import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

from hub.api.model import Json
from hub.api.validation.fields import Problem
from hub.errors import HubError, InvalidObjectError
from hub.jobs.paths import find
from hub.server.aggregated import json_response
from hub.server.limits import LARGEST_REVIEW, body_of

log = structlog.get_logger()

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
    subresource: str = ""
    groups: tuple[str, ...] = ()

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}".removeprefix("/")

    @property
    def is_from_the_control_plane(self) -> bool:
        trusted = ("system:masters", "system:serviceaccounts:kube-system")
        return self.user == "system:kube-controller-manager" or any(group in trusted for group in self.groups)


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
                subresource=asked.get("subResource", ""),
                groups=tuple(asked["userInfo"].get("groups") or ()),
            )
        except (orjson.JSONDecodeError, KeyError, TypeError, AttributeError):
            raise web.HTTPBadRequest(
                text="the body is not an AdmissionReview, or its object is nested too deeply"
            ) from None
        try:
            await decide(review)
        except InvalidObjectError as error:
            review.problems.append(Problem(review.kind, str(error)))
        except HubError as error:
            response |= _refusal(500, "InternalError", f"the hub cannot decide just now: {error}")
        except Exception as error:
            log.exception("cannot review an object", kind=review.kind, namespace=review.namespace)
            if not _only_lets_it_go(review.old, asked["object"]):
                response |= _refusal(403, "Forbidden", f"the hub cannot read this {review.kind}: {error!r:.300}")
        if review.problems:
            response |= _refusal(403, "Forbidden", "; ".join(map(str, review.problems[:_MOST_PROBLEMS])))
        elif response["allowed"] and review.new != asked["object"]:
            patch = list(_json_patch(asked["object"], review.new))
            response |= {"patchType": "JSONPatch", "patch": base64.b64encode(orjson.dumps(patch)).decode()}
        response["warnings"] = review.warnings
        return json_response({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})

    return handle


def _only_lets_it_go(old: Json | None, new: Json) -> bool:
    """A deletion may end with an update that removes a finalizer."""
    said = ("spec", "metadata.labels", "metadata.annotations")
    return bool(find(old, "metadata.deletionTimestamp")) and all(find(old, path) == find(new, path) for path in said)


def _json_patch(old: Json, new: Json, parent: str = "") -> Iterator[Json]:
    """A list is replaced whole. The shortest patch would take time that grows with the square of its length."""
    for name in old | new:
        path = f"{parent}/{name.replace('~', '~0').replace('/', '~1')}"
        if name not in new:
            yield {"op": "remove", "path": path}
        elif name in old and old[name] == new[name]:
            continue
        elif isinstance(old.get(name), dict) and isinstance(new[name], dict):
            yield from _json_patch(old[name], new[name], path)
        else:
            yield {"op": "add", "path": path, "value": new[name]}


def _refusal(code: int, reason: str, message: str) -> Json:
    return {"allowed": False, "status": {"code": code, "reason": reason, "message": message}}
