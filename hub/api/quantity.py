"""Kubernetes quantities, read exactly.

Inside the hub an amount is a Python integer of thousandths, whatever the resource. Integers do
not overflow or round, so neither do sums of amounts.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from fractions import Fraction
from functools import lru_cache

from hub.errors import InvalidObjectError

Amounts = Mapping[str, int]
"""Thousandths, by resource name."""

UNIT = 1000
PATTERN = r"^([+-]?)([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$"

_SYNTAX = re.compile(PATTERN)
_BINARY = {f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", 1)}
_EXPONENTS = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_NANO = 10**9
_LARGEST_BINARY = 2**63 - 1
# Without these bounds, "1e999999999" would take minutes and gigabytes to evaluate.
_LONGEST = 128
_LARGEST_EXPONENT = 128


def parse(quantity: str | int) -> Fraction:
    """The value as Kubernetes reads it: rounded away from zero to billionths, binary forms capped."""
    return _parsed(str(quantity).strip())


@lru_cache(maxsize=4096)
def _parsed(text: str) -> Fraction:
    match = _SYNTAX.fullmatch(text) if len(text) <= _LONGEST else None
    if not match:
        raise InvalidObjectError(f"{text[:_LONGEST]!r} is not a quantity, such as 2, 500m or 16Gi")
    sign, digits, suffix = match.groups("")
    if suffix in _BINARY:
        value = min(Fraction(digits) * _BINARY[suffix], Fraction(_LARGEST_BINARY))
    else:
        exponent = _EXPONENTS[suffix] if suffix in _EXPONENTS else int(suffix[1:])
        if exponent > _LARGEST_EXPONENT:
            raise InvalidObjectError(f"quantity {text!r} has an exponent above {_LARGEST_EXPONENT}")
        value = Fraction(digits) * Fraction(10) ** max(exponent, -2 * _LONGEST)
    return Fraction(math.ceil(value * _NANO), _NANO) * (-1 if sign == "-" else 1)


def round_up(resource: str, value: Fraction) -> int:
    """The amount that is charged: whole millicores for cpu, whole units for all else."""
    return math.ceil(value * UNIT) if resource == "cpu" else math.ceil(value) * UNIT


def round_down(resource: str, value: Fraction) -> int:
    return -round_up(resource, -value)


def counts_bytes(resource: str) -> bool:
    return resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-")


def amount(resource: str, quantity: str | int) -> int:
    return round_up(resource, parse(quantity))


def amounts(quantities: Mapping[str, str | int]) -> dict[str, int]:
    return {resource: amount(resource, quantity) for resource, quantity in quantities.items()}


def plus(first: tuple[tuple[str, int], ...], second: tuple[tuple[str, int], ...]) -> tuple[tuple[str, int], ...]:
    return tuple(sorted((Counter(dict(first)) + Counter(dict(second))).items())) if second else first


def listing(amounts: Iterable[tuple[str, int]]) -> str:
    """Such as "cpu 500m, memory 1Gi"."""
    return ", ".join(f"{resource} {text(resource, amount)}" for resource, amount in amounts)


def in_units(resource: str, thousandths: int) -> float:
    """As the reports give numbers: cores, devices, or GiB for bytes."""
    return thousandths / UNIT / (_BINARY["Gi"] if counts_bytes(resource) else 1)


def exact_units(resource: str, thousandths: int) -> Fraction:
    return Fraction(thousandths, UNIT * (_BINARY["Gi"] if counts_bytes(resource) else 1))


def readable(resource: str, thousandths: int, *, down: bool = False) -> str:
    """For people, who compare it with others: 287.91Gi and not 294812Mi, 1.5 and not 1500m, 5000 and not 5k.

    Bytes are rounded up, or `down` for what there is, so that what does not fit never looks as if it did.
    """
    if counts_bytes(resource) and thousandths >= UNIT * _BINARY["Mi"]:
        suffix = "Gi" if thousandths >= UNIT * _BINARY["Gi"] else "Mi"
        hundredths = (math.floor if down else math.ceil)(Fraction(100 * thousandths, UNIT * _BINARY[suffix]))
        return _decimal(hundredths * 10) + suffix
    return text(resource, thousandths) if counts_bytes(resource) or thousandths < UNIT else _decimal(thousandths)


def _decimal(thousandths: int) -> str:
    return f"{thousandths // UNIT}.{thousandths % UNIT:03}".rstrip("0").removesuffix(".")


def text(resource: str, thousandths: int) -> str:
    """The shortest exact spelling, with binary suffixes for resources that count bytes."""
    units, rest = divmod(thousandths, UNIT)
    if rest:
        return f"{thousandths}m"
    if counts_bytes(resource) and 0 < abs(units) <= _LARGEST_BINARY:
        for suffix, size in reversed(_BINARY.items()):
            if units % size == 0:
                return f"{units // size}{suffix}"
    for suffix in "EPTGMk":
        size = 10 ** _EXPONENTS[suffix]
        if units and units % size == 0:
            return f"{units // size}{suffix}"
    return str(units)
