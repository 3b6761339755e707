"""How much the hub reads of one request's body, and of all together. Anyone who reaches its port can send one."""

import asyncio

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

LARGEST_ORDER = 2**16
# An API server takes no object above 3 MiB, and a review holds two.
LARGEST_REVIEW = 8 * 2**20
LARGEST_PART = 8 * 2**20
# A conversion can hold a whole list.
LARGEST_CONVERSION = 256 * 2**20
ALL_BODIES = 256 * 2**20
ALWAYS_READ = 256 * 2**10
"""Of each body. It is enough for an ordinary job, so those are never refused for what others send."""
# The API server sends one for each of the user's groups.
MOST_HEADERS = 1200
_READ_SECONDS = 30


class _Budget:
    def __init__(self) -> None:
        self.free = ALL_BODIES


class _Claim:
    def __init__(self, budget: _Budget) -> None:
        self._budget = budget
        self._size = 0

    def set(self, size: int) -> None:
        if size - self._size > self._budget.free:
            why = f"the hub is already reading the {ALL_BODIES // 2**20} MiB of requests that it can hold; try again"
            raise web.HTTPTooManyRequests(text=why, headers={"Retry-After": "1"})
        self._budget.free -= size - self._size
        self._size = size


_CLAIM = web.RequestKey("claim", _Claim)


def sharing_a_budget() -> Middleware:
    """A body counts from its arrival until it is answered. Its declared size, which is cheap to send, does not."""
    budget = _Budget()

    @web.middleware
    async def middleware(request: web.Request, handler: Handler) -> web.StreamResponse:
        claim = request[_CLAIM] = _Claim(budget)
        try:
            return await handler(request)
        finally:
            claim.set(0)

    return middleware


async def body_of(request: web.Request, largest: int) -> bytearray:
    """A body that is declared too large is refused unread."""
    size, body = request.content_length or 0, bytearray()
    try:
        async with asyncio.timeout(_READ_SECONDS):
            while size <= largest and (chunk := await request.content.readany()):
                size = len(body) + len(chunk)
                request[_CLAIM].set(max(0, size - ALWAYS_READ))
                body += chunk
    except (TimeoutError, ConnectionError):
        raise web.HTTPRequestTimeout(text=f"the body did not arrive within {_READ_SECONDS} s") from None
    if size > largest:
        raise web.HTTPRequestEntityTooLarge(largest, size, text=f"the body is larger than the limit of {largest} bytes")
    return body
