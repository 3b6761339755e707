"""One HTTP request to a receiver.

The client's errors quote the address, and a receiver's answer may. So neither is passed on: an `Answer` has only the
status, and words of the hub's own.
"""

import ssl
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from functools import lru_cache
from html import escape
from http import HTTPStatus

import aiohttp
import orjson
from yarl import URL

from hub import clock
from hub.api import keys
from hub.api.extensions.receivers import Address, Answer, Format
from hub.api.meta import timestamp
from hub.kube.http.proxies import proxy_for
from hub.kube.http.tls import trusting
from hub.store.notifications.outbox import Notification

_FAILURES: tuple[tuple[type[Exception], str], ...] = (
    (
        aiohttp.ClientConnectorCertificateError,
        "Its certificate is not trusted; ca.crt in its Secret sets the authority",
    ),
    (aiohttp.ClientSSLError, "The TLS handshake with it failed"),
    (aiohttp.ClientConnectorDNSError, "The name of its server was not found"),
    (aiohttp.ClientProxyConnectionError, "The hub cannot connect to its proxy"),
    (aiohttp.ClientHttpProxyError, "The proxy refused to connect to it"),
    (aiohttp.ClientConnectorError, "The hub cannot connect to it"),
    (aiohttp.ClientConnectionError, "It closed the connection without an answer"),
    (aiohttp.ClientResponseError, "Its answer is not HTTP, or has too large a header"),
    (ssl.SSLError, "ca.crt in its Secret has no certificate in PEM"),
    (TypeError, "ca.crt in its Secret must have only ASCII around its certificates"),
    (ValueError, "The url, headers and ca.crt in its Secret do not make a valid request"),
)

_trusting = lru_cache(maxsize=64)(trusting)


def body_of(notification: Notification, form: Format) -> bytes:
    if form is Format.SLACK:
        # Slack reads mentions and links only between < and >, and asks that just these two and & be escaped.
        plain = {"mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
        return orjson.dumps({"text": escape(notification.text, quote=False), **plain})
    head = {"id": notification.id, "event": notification.event, "time": timestamp(notification.at)}
    return orjson.dumps(head | {"text": notification.text} | notification.details)


async def post(address: Address, notification_id: str, body: bytes) -> Answer:
    """It raises nothing, and the caller limits its time. The answer's body is never read, however large."""
    own = {"Content-Type": "application/json", "User-Agent": keys.FIELD_MANAGER, "Idempotency-Key": notification_id}
    try:
        # Encoded anew, an address that carries a signature could become another.
        url = URL(address.url, encoded=True)
        async with (
            aiohttp.ClientSession(headers=own, timeout=aiohttp.ClientTimeout()) as session,
            session.post(
                url,
                data=body,
                headers=address.headers,
                allow_redirects=False,
                ssl=_trusting(address.authority) if address.authority else True,
                proxy=proxy_for(address.url) if url.scheme == "https" else None,
            ) as response,
        ):
            return Answer(response.status, _summary(response.status), _seconds(response.headers.get("Retry-After", "")))
    except Exception as error:
        known = (words for kind, words in _FAILURES if isinstance(error, kind))
        return Answer(None, next(known, f"The request to it failed with {type(error).__name__}"))


def _summary(status: int) -> str:
    words = f"It answered {status}"
    with suppress(ValueError):
        words += f" {HTTPStatus(status).phrase}"
    return f"{words}, and the hub follows no redirect" if 300 <= status < 400 else words


def _seconds(retry_after: str) -> float:
    if retry_after.isdecimal():
        return float(retry_after)
    with suppress(ValueError, OverflowError):
        until = parsedate_to_datetime(retry_after)
        return (until.replace(tzinfo=until.tzinfo or UTC) - clock.now()).total_seconds()
    return 0
