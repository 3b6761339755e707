"""The forms that several settings share: names, lists and URLs."""

import re
from urllib.parse import urlsplit

from hub.api.model import DNS_SUBDOMAIN

_SUBDOMAIN = re.compile(DNS_SUBDOMAIN)
_LONGEST_SUBDOMAIN = 253


def is_dns_subdomain(name: str) -> bool:
    """As the name of most objects must be."""
    return len(name) <= _LONGEST_SUBDOMAIN and _SUBDOMAIN.fullmatch(name) is not None


def between_commas(text: str) -> list[str]:
    """Without the spaces around them, and without empty ones."""
    return [entry.strip() for entry in text.split(",") if entry.strip()]


def between_commas_or_lines(text: str) -> list[str]:
    """So that a YAML block can have one on each line."""
    return between_commas(text.replace("\n", ","))


def is_ascii_word(text: str) -> bool:
    """Printable, and without spaces."""
    return re.fullmatch("[!-~]+", text) is not None


def is_http_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        return url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False
