"""Who is answered. Other sites' pages and other users of the machine can reach the port too.

So a report or an action needs a secret that only the printed address has, in a header that no other origin may set,
under a Host that no foreign name can have. No other site may frame the page, and so have it clicked.
"""

import secrets

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from hub.errors import ClusterError, HubError

LOOPBACK = "127.0.0.1"
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def guard(secret: str) -> Middleware:
    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        host = request.headers.get("Host", "")
        if host.partition(":")[0] not in (LOOPBACK, "localhost"):
            return refusal(403, "this page answers only as 127.0.0.1 or localhost")
        if request.path.startswith("/api/"):
            # A browser leaves the Origin out only when a page reads from its own.
            origin = request.headers.get("Origin", f"http://{host}" if request.method == "GET" else "")
            if origin != f"http://{host}":
                return refusal(403, "this page does not answer other sites")
            key = request.headers.get("X-Hub-Key", "")
            if not secrets.compare_digest(key.encode(errors="replace"), secret.encode()):
                return refusal(403, "this tab has no valid key; open the address that `hub ui` printed")
        return await handler(request)

    return check


async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


@web.middleware
async def errors_as_refusals(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except ClusterError as error:
        return refusal(error.status if error.status >= 400 else 502, str(error))
    except HubError as error:
        return refusal(400, str(error))


def refusal(status: int, message: str) -> web.Response:
    return web.json_response({"message": message}, status=status)
