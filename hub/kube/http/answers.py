"""From an API server's bytes to an object, or to one of the hub's errors."""

import re
from typing import Any

import orjson

from hub.api.encoding import decode
from hub.api.text import LONGEST_MESSAGE, one_line
from hub.errors import ClusterError, ConflictError, ForbiddenError, NotFoundError, TooLargeError

# The API server passes these on as its own failure, although trying again cannot help.
_PAST_ETCDS_LIMIT = re.compile("etcdserver: request is too large|message larger than max")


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
    message = one_line(status.get("message")) or f"HTTP status {code}"
    if code == 500 and _PAST_ETCDS_LIMIT.search(message):
        code = 413
    return {403: ForbiddenError, 404: NotFoundError, 409: ConflictError}.get(code, ClusterError)(message, code)


def refusal_in(code: int, content: bytes) -> ClusterError:
    try:
        return refusal(code, object_in(content))
    except ClusterError:
        return refusal(code, {"message": content[:LONGEST_MESSAGE].decode(errors="replace")})
