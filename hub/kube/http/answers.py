"""From an API server's bytes to an object, or to one of the hub's errors."""

import re
from typing import Any

import orjson

from hub.api import keys
from hub.api.encoding import decode
from hub.api.text import LONGEST_MESSAGE, one_line
from hub.errors import ClusterError, ConflictError, ForbiddenError, NotFoundError, RefusalKind, TooLargeError

# The API server passes these on as its own failure, although trying again cannot help.
_PAST_ETCDS_LIMIT = re.compile("etcdserver: request is too large|message larger than max")
# For these the API server gives neither a reason of their own nor details, so its words are all there is to go by.
_KINDS = (
    (403, re.compile("exceeded quota"), RefusalKind.QUOTA_EXCEEDED),
    # The second is what an older hub says of a path that it lacks.
    (
        404,
        re.compile("404 page not found|^404: Not Found$|could not find the requested resource"),
        RefusalKind.API_NOT_SERVED,
    ),
    (500, re.compile(f"failed calling webhook.*{re.escape(keys.HUB)}"), RefusalKind.HUB_WEBHOOK_DOWN),
    (
        503,
        re.compile("service unavailable|unable to handle the request|error trying to reach service"),
        RefusalKind.API_SERVICE_DOWN,
    ),
)


def too_large(what: str, limit: int) -> TooLargeError:
    return TooLargeError(f"the server sent {what} larger than the limit of {limit // 2**20} MiB")


def object_in(content: bytes) -> dict[str, Any]:
    try:
        value: Any = decode(content)
    except orjson.JSONDecodeError:
        value = None
    if not isinstance(value, dict):
        raise ClusterError("the server's answer is not a Kubernetes object")
    return value


def refusal(code: int, status: dict[str, Any]) -> ClusterError:
    """The one place where an API server's words are read. Callers decide by the error's class, status and kind."""
    message = one_line(status.get("message")) or f"HTTP status {code}"
    if code == 500 and _PAST_ETCDS_LIMIT.search(message):
        code = 413
    kind = next((kind for its_code, words, kind in _KINDS if code == its_code and words.search(message)), None)
    return {403: ForbiddenError, 404: NotFoundError, 409: ConflictError}.get(code, ClusterError)(message, code, kind)


def refusal_in(code: int, content: bytes) -> ClusterError:
    try:
        return refusal(code, object_in(content))
    except ClusterError:
        return refusal(code, {"message": content[:LONGEST_MESSAGE].decode(errors="replace")})
