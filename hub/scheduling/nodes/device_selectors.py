"""Whether a device passes the CEL selectors of a DeviceClass or a request.

This only predicts room, and the worker's scheduler has the last word. So a selector that cannot be evaluated here
excludes no device: the other choice would keep jobs waiting for ever beside free devices.
"""

import logging
import re
from collections.abc import Callable, Iterable
from fractions import Fraction
from functools import lru_cache
from typing import TYPE_CHECKING

from hub.api import quantity
from hub.api.model import Json

if TYPE_CHECKING:
    import cel

# Tenants write selectors, and the library has no limit on cost. Without these, the cost follows the length.
_LONGEST = 2048
_COSTLY_IN_A_PATTERN = re.compile(r"[{\\]")
_LOOP = re.compile(r"\b(all|exists|exists_one|existsOne|map|filter)\b")
_DOMAIN = re.compile(r"""\[\s*["']([^"']+)["']\s*\]""")
_VERSION = re.compile(r"(\d+)\.(\d+)\.(\d+)(\+.*)?")

# It warns of each failed call, so one faulty selector would be logged once for every device.
logging.getLogger("cel").setLevel(logging.ERROR)


def passes(selectors: Iterable[str], driver: str, device: Json) -> bool:
    """`device` is an entry of a ResourceSlice."""
    return all(_passes(expression, driver, device) for expression in selectors)


def _passes(expression: str, driver: str, device: Json) -> bool:
    if len(expression) > _LONGEST or (program := _compiled(expression)) is None:
        return True
    domains = _DOMAIN.findall(expression)
    try:
        variable = {
            "driver": driver,
            "attributes": _by_domain(device.get("attributes"), driver, domains, _attribute),
            "capacity": _by_domain(device.get("capacity"), driver, domains, lambda each: _quantity(each["value"])),
            "allowMultipleAllocations": bool(device.get("allowMultipleAllocations")),
        }
        return program.execute({"device": variable, **_FUNCTIONS}) is not False
    except Exception:  # The library raises errors of many built-in types.
        return True


@lru_cache(maxsize=256)
def _compiled(expression: str) -> "cel.Program | None":
    import cel  # It brings its own command line along, which a hub without devices need not load.

    if _LOOP.search(expression) or ("matches" in expression and _COSTLY_IN_A_PATTERN.search(expression)):
        return None
    try:
        return cel.compile(expression)
    except ValueError:
        return None


def _by_domain(entries: Json | None, driver: str, domains: Iterable[str], read: Callable[[Json], object]) -> Json:
    """A name without a domain is the driver's. A domain that the device lacks is empty, and no error."""
    grouped: Json = {domain: {} for domain in domains}
    for qualified, entry in (entries or {}).items():
        domain, _, name = qualified.rpartition("/")
        grouped.setdefault(domain or driver, {})[name] = read(entry)
    return grouped


def _attribute(entry: Json) -> object:
    return _semver(entry["version"]) if "version" in entry else next(iter(entry.values()), None)


def _quantity(text: str) -> Json:
    return {"quantity": str(quantity.parse(text))}


def _semver(text: str) -> Json:
    return {"semver": text}


def _rank(value: Json) -> tuple[Fraction, ...]:
    if "quantity" in value:
        return (Fraction(value["quantity"]),)
    if version := _VERSION.fullmatch(value["semver"]):
        return tuple(map(Fraction, version.groups()[:3]))
    raise ValueError("pre-releases are not compared")


def _compare(first: Json, second: Json) -> int:
    return (_rank(first) > _rank(second)) - (_rank(first) < _rank(second))


_FUNCTIONS: dict[str, Callable[..., object]] = {
    "quantity": _quantity,
    "semver": _semver,
    "compareTo": _compare,
    "isGreaterThan": lambda first, second: _compare(first, second) > 0,
    "isLessThan": lambda first, second: _compare(first, second) < 0,
    "lowerAscii": str.lower,
    "upperAscii": str.upper,
}
