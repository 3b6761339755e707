"""What every aggregated API needs: who is asking, whether the manager allows it, and errors as a Status."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from urllib.parse import unquote

import orjson
import structlog
from aiohttp import web

from hub.api.model import Json
from hub.errors import ClusterError, DatabaseError, RowRefusedError
from hub.kube.client import Cluster
from hub.kube.reviews import is_allowed
from hub.server.tls import FrontProxy, Tls

log = structlog.get_logger()

_REASONS = {
    400: "BadRequest",
    401: "Unauthorized",
    403: "Forbidden",
    404: "NotFound",
    409: "Conflict",
    429: "TooManyRequests",
    502: "InternalError",
    503: "ServiceUnavailable",
}


def json_response(body: Json) -> web.Response:
    return web.Response(body=orjson.dumps(body), content_type="application/json")


def discovery(version: str, resources: Iterable[tuple[str, str, bool, list[str]]]) -> web.Response:
    """From each resource's name, its kind, whether it has a namespace, and its verbs."""
    listed = [
        {"name": name, "singularName": "", "namespaced": namespaced, "kind": kind, "verbs": verbs}
        for name, kind, namespaced, verbs in resources
    ]
    return json_response({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": version, "resources": listed})


def failure(error: type[web.HTTPError], message: str) -> web.HTTPError:
    code = error.status_code
    status = {"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": _REASONS[code], "code": code}
    return error(text=orjson.dumps(status | {"message": message}).decode(), content_type="application/json")


@contextmanager
def unavailable_on_failure(request: web.Request) -> Iterator[None]:
    """The cause names the hub's own servers, so only the log gets it."""
    try:
        yield
    except RowRefusedError as error:
        raise failure(web.HTTPBadRequest, str(error)) from None
    except (ClusterError, DatabaseError) as error:
        log.warning("cannot answer a request", path=request.path, error=str(error))
        what = "its database" if isinstance(error, DatabaseError) else "the manager"
        raise failure(web.HTTPServiceUnavailable, f"the hub got no answer from {what}") from None


class Authorizer:
    def __init__(self, manager: Cluster, tls: Tls) -> None:
        self._manager = manager
        self._tls = tls

    async def require(self, request: web.Request, attributes: Json) -> str:
        """The caller's name, if the manager's own authorization lets them do what `attributes` describe."""
        caller = self.caller(request)
        if not await self.allows(caller, attributes):
            what = f"{attributes['verb']} {attributes['resource']}/{attributes.get('subresource', '')}".rstrip("/")
            raise failure(web.HTTPForbidden, f'User "{caller["user"]}" cannot {what} in {attributes["group"]}')
        return str(caller["user"])

    def caller(self, request: web.Request) -> Json:
        return _caller(request, self._tls.front_proxy)

    async def allows(self, caller: Json, attributes: Json) -> bool:
        return await is_allowed(self._manager, caller, attributes)


def _caller(request: web.Request, proxy: FrontProxy) -> Json:
    """Anyone can send these headers. TLS has checked that a client certificate is from the proxy's authority."""
    certificate = request.get_extra_info("peercert")
    subject = (certificate or {}).get("subject", ())
    names = {value for part in subject for key, value in part if key == "commonName"}
    user = next(filter(None, map(request.headers.get, proxy.user_headers)), None)
    if not certificate or not user or (proxy.names and names.isdisjoint(proxy.names)):
        raise failure(web.HTTPUnauthorized, "this API can be reached only through the manager's API server")
    extra: dict[str, list[str]] = {}
    for header, value in request.headers.items():
        for prefix in proxy.extra_prefixes:
            if header.lower().startswith(prefix.lower()):
                extra.setdefault(unquote(header[len(prefix) :].lower()), []).append(value)
    groups = [group for header in proxy.group_headers for group in request.headers.getall(header, ())]
    return {"user": user, "groups": groups, "extra": extra}
