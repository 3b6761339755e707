"""How much of a request's body the hub reads."""

from aiohttp import web

LARGEST_ORDER = 2**16
# An API server takes no object above 3 MiB, and a review holds two.
LARGEST_REVIEW = 8 * 2**20
LARGEST_PART = 8 * 2**20
# A conversion can hold a whole list.
LARGEST_CONVERSION = 256 * 2**20


async def body_of(request: web.Request, largest: int) -> bytes:
    """A body that is declared too large is refused unread."""
    size, chunks = request.content_length or 0, []
    if size <= largest:
        size = 0
        while size <= largest and (chunk := await request.content.readany()):
            chunks.append(chunk)
            size += len(chunk)
    if size > largest:
        raise web.HTTPRequestEntityTooLarge(largest, size, text=f"the body is larger than the limit of {largest} bytes")
    return b"".join(chunks)
