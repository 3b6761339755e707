"""The conversion webhook. A review can hold a whole list, so its objects are read and converted one at a time."""

import asyncio

import msgspec
import orjson
from aiohttp import web

from hub.api.crds.conversion import convert
from hub.api.encoding import decode, shallow
from hub.pacing import Pace
from hub.server.limits import LARGEST_CONVERSION, LARGEST_REVIEW, body_of

# Even unread, each object of the list takes about 60 bytes. A real list of the largest size has fewer values.
_MOST_VALUES = 12_000_000
_SLICE = 2**22


class _Request(msgspec.Struct):
    uid: str
    desired_version: str = msgspec.field(name="desiredAPIVersion")
    objects: list[msgspec.Raw]


class _Review(msgspec.Struct):
    request: _Request


async def conversion(request: web.Request) -> web.StreamResponse:
    body = await body_of(request, LARGEST_CONVERSION)
    if (values := await _values_in(body)) > _MOST_VALUES:
        raise web.HTTPRequestEntityTooLarge(_MOST_VALUES, values, text=f"the body has over {_MOST_VALUES} values")
    try:
        asked = await _read(body)
        converted = await _converted(asked.objects, asked.desired_version.rpartition("/")[2])
    except (msgspec.DecodeError, ValueError, LookupError, TypeError, AttributeError):
        raise web.HTTPBadRequest(text="the body is not a ConversionReview") from None
    result = {"uid": asked.uid, "result": {"status": "Success"}, "convertedObjects": []}
    empty = orjson.dumps({"apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview", "response": result})
    before, bracket, after = empty.rpartition(b"]")
    converted[:0] = before
    converted += bracket + after
    return await _answer(request, converted)


async def _answer(request: web.Request, body: bytearray) -> web.StreamResponse:
    """A long one goes in slices, so that TLS needs no second copy of it. Nearly all hold one object."""
    if len(body) <= _SLICE:
        return web.Response(body=body, content_type="application/json")
    response = web.StreamResponse(headers={"Content-Type": "application/json"})
    await response.prepare(request)
    for first in range(0, len(body), _SLICE):
        await response.write(body[first : first + _SLICE])
    return response


async def _values_in(body: bytearray) -> int:
    count, pace = 0, Pace()
    for first in range(0, len(body), _SLICE):
        count += body.count(b",", first, first + _SLICE)
        await pace.keep()
    return count


async def _read(body: bytearray) -> _Request:
    try:
        return msgspec.json.decode(body, type=_Review).request
    except RecursionError:
        return msgspec.json.decode(await asyncio.to_thread(shallow, bytes(body)), type=_Review).request


async def _converted(objects: list[msgspec.Raw], version: str) -> bytearray:
    """With commas between them."""
    converted, pace = bytearray(), Pace()
    for raw in objects:
        if len(raw) > LARGEST_REVIEW or len(converted) > LARGEST_CONVERSION:
            raise web.HTTPRequestEntityTooLarge(LARGEST_REVIEW, len(raw), text="an object, or the result, is too large")
        converted += b"," if converted else b""
        try:
            converted += orjson.dumps(convert(decode(bytes(raw)), version))
        except orjson.JSONEncodeError:
            converted += orjson.dumps(convert(decode(shallow(bytes(raw))), version))
        await pace.keep()
    return converted
