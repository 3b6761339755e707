"""The annotations that say where a worker's GPU metrics are."""

import json
import re
from urllib.parse import urlsplit

from hub.api.extensions.syntax import (
    is_ascii_word,
    is_dns_subdomain,
    is_http_url,
)

_LONGEST = 1000
_MATCHER = re.compile(
    r"""\s*(?P<label>[a-zA-Z_][a-zA-Z0-9_]*)\s*(?P<operator>=~|!~|!=|=)\s*"""
    r"""(?:(?P<quoted>"(?:[^"\\]|\\["\\])*"|'(?:[^'\\]|\\['\\])*')|(?P<bare>[\w.:/-]+))\s*(?:,|$)"""
)


def parse_address(text: str) -> str:
    """Without a slash at its end. No error repeats it, since a wrong one may hold a password."""
    address = text.strip().rstrip("/")
    advice = "must be an http or https URL, such as https://prometheus.example.com:9090"
    if len(address) > _LONGEST or not is_ascii_word(address):
        raise ValueError(f"{advice}, of at most {_LONGEST} ASCII characters and without spaces")
    if not is_http_url(address):
        raise ValueError(advice)
    url = urlsplit(address)
    if "@" in url.netloc:
        raise ValueError("must not hold credentials. Keep them in a Secret, named by federation.hub/prometheus-secret")
    if "?" in address or "#" in address:
        raise ValueError("must have no query or fragment. Labels go in federation.hub/prometheus-selector")
    if re.search("/api/v1(/query|/query_range)?$", url.path):
        raise ValueError("must end before /api/v1, which the hub adds")
    return address


def parse_selector(text: str) -> tuple[str, ...]:
    """PromQL's label matchers, each written anew, so that nothing else gets into the query."""
    if len(text) > _LONGEST:
        raise ValueError(f"must have at most {_LONGEST} characters")
    rest, matchers = text.strip(), list[str]()
    if rest.startswith("{") and rest.endswith("}"):
        rest = rest[1:-1].strip()
    while rest or not matchers:
        found = _MATCHER.match(rest)
        if found is None or found["label"] == "__name__":
            raise ValueError(f'{text[:100]!r} must be label matchers of PromQL, such as cluster="east",env=~"prod.*"')
        value = found["bare"] or re.sub(r"\\(.)", r"\1", found["quoted"][1:-1])
        matchers.append(found["label"] + found["operator"] + json.dumps(value, ensure_ascii=False))
        rest = rest[found.end() :]
    return tuple(matchers)


def parse_secret_name(text: str) -> str:
    name = text.strip()
    if not is_dns_subdomain(name):
        raise ValueError("must be the name of a Secret in the hub's namespace")
    return name
