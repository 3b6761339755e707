"""Which proxy the environment names for a server."""

import ipaddress
import urllib.request
from contextlib import suppress
from urllib.parse import urlsplit


def proxy_for(server: str) -> str | None:
    proxies, url = urllib.request.getproxies(), urlsplit(server)
    networks = proxies.get("no", "").split(",")
    is_direct = urllib.request.proxy_bypass(url.netloc) or any(_holds(each, url.hostname or "") for each in networks)
    return None if is_direct else proxies.get("https")


def _holds(network: str, host: str) -> bool:
    """Python reads NO_PROXY as a list of names. Kubernetes' own clients also take networks, such as 10.96.0.0/12."""
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(network.strip(), strict=False)
    return False
