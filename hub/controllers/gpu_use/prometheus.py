"""One query to a Prometheus, within limits of time and size."""

import asyncio
from datetime import datetime, timedelta
from http import HTTPStatus

import aiohttp

from hub.controllers.gpu_use.access import Access
from hub.kube.http.proxies import proxy_for
from hub.lifecycle.gpu_use.health import SamplingError, SamplingReason

LARGEST_ANSWER = 16 * 2**20
_CHUNK = 2**16
_CREDENTIALS = "Check the Secret that federation.hub/prometheus-secret names"
_SELECTOR = "Check federation.hub/prometheus-selector"
_ADVICE: dict[int, str] = {
    HTTPStatus.BAD_REQUEST: f"{_SELECTOR}, and whether the address should begin with https",
    HTTPStatus.UNAUTHORIZED: _CREDENTIALS,
    HTTPStatus.FORBIDDEN: _CREDENTIALS,
    HTTPStatus.NOT_FOUND: "Check the path in federation.hub/prometheus",
    HTTPStatus.UNPROCESSABLE_ENTITY: _SELECTOR,
    **dict.fromkeys(range(300, 400), "The hub follows no redirect, so give it the final address"),
}


async def ask(access: Access, query: str, at: datetime, time_limit: timedelta) -> bytes:
    """No error repeats one of aiohttp's, since those can quote the answer, or a proxy's password."""
    seconds = time_limit.total_seconds()
    try:
        async with asyncio.timeout(seconds):
            return await _get(access, {"query": query, "time": f"{at.timestamp():.3f}", "timeout": f"{seconds:.3f}"})
    except TimeoutError:
        raise SamplingError(SamplingReason.TIMED_OUT, f"Its Prometheus did not answer within {seconds:g} s") from None
    except aiohttp.ClientConnectorCertificateError:
        cause = 'its certificate is not valid for that name, or its authority is not in the Secret\'s "ca.crt"'
    except aiohttp.ClientSSLError:
        cause = "the TLS handshake failed"
    except aiohttp.ClientConnectorDNSError:
        cause = "its name is not found"
    except (aiohttp.ClientProxyConnectionError, aiohttp.ClientHttpProxyError):
        cause = "the proxy in HTTPS_PROXY is down or refuses"
    except aiohttp.ClientConnectorError:
        cause = "nothing accepts the connection"
    except (aiohttp.ClientError, OSError, ValueError) as error:
        cause = f"the call broke off ({type(error).__name__})"
    raise SamplingError(SamplingReason.UNREACHABLE, f"Its Prometheus cannot be reached: {cause}")


async def _get(access: Access, parameters: dict[str, str]) -> bytes:
    async with (
        aiohttp.ClientSession(timeout=aiohttp.ClientTimeout()) as session,
        session.get(
            f"{access.address}/api/v1/query",
            params=parameters,
            headers=access.headers,
            ssl=access.tls or True,
            proxy=proxy_for(access.address) if access.address.lower().startswith("https:") else None,
            allow_redirects=False,
        ) as response,
    ):
        if response.status != HTTPStatus.OK:
            parts = (f"Its Prometheus answered with HTTP status {response.status}", _ADVICE.get(response.status))
            raise SamplingError(SamplingReason.REFUSED, ". ".join(filter(None, parts)))
        body = bytearray()
        async for chunk in response.content.iter_chunked(_CHUNK):
            body += chunk
            if len(body) > LARGEST_ANSWER:
                problem = f"Its Prometheus answered with over {LARGEST_ANSWER // 2**20} MiB"
                raise SamplingError(SamplingReason.TOO_LARGE, f"{problem}. {_SELECTOR}")
        return bytes(body)
