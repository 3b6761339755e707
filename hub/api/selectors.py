"""Tests on labels, as label selectors and node affinity write them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from hub.api.model import Json

_KEY, _VALUE = r"[A-Za-z0-9][-A-Za-z0-9_./]*+", r"[-A-Za-z0-9_.]*+"
_LISTED = rf"\s*+{_VALUE}\s*+"
_TERMS = re.compile(r"(?:[^,(]|\([^)]*+\)?)++")
_TERM = re.compile(
    rf"!\s*(?P<absent>{_KEY})|(?P<key>{_KEY})(?:\s*+(?P<sign>==|=|!=)\s*+(?P<value>{_VALUE})"
    rf"|\s++(?P<word>in|notin)\s*+\((?P<values>(?!\)){_LISTED}(?:,{_LISTED})*+)\))?"
)


@dataclass(frozen=True, slots=True)
class Requirement:
    key: str
    operator: str
    values: tuple[str, ...] = ()

    @classmethod
    def of(cls, expression: Json) -> Self:
        return cls(expression["key"], expression["operator"], tuple(expression.get("values") or ()))

    def matches(self, labels: Mapping[str, str]) -> bool:
        """A requirement that makes no sense matches nothing."""
        value = labels.get(self.key)
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt" if value is not None and len(self.values) == 1:
                try:
                    difference = int(value) - int(self.values[0])
                except ValueError:
                    return False
                return difference > 0 if self.operator == "Gt" else difference < 0
        return False


Selector = tuple[Requirement, ...]


def equal_to(labels: Mapping[str, str] | None) -> Selector:
    return tuple(Requirement(key, "In", (value,)) for key, value in sorted((labels or {}).items()))


def selector_of(label_selector: Json) -> Selector:
    expressions = map(Requirement.of, label_selector.get("matchExpressions") or ())
    return (*equal_to(label_selector.get("matchLabels")), *expressions)


def parse_selector(text: str) -> Selector:
    """As kubectl's -l takes it, except that a stray comma is let pass."""
    requirements = []
    for term in _TERMS.findall(text) or [""]:
        if not (match := _TERM.fullmatch(term.strip())):
            raise ValueError(f"{text[:100]!r} is not a label selector, such as region=eu,tier in (a,b),!spot")
        requirements.append(_requirement(match))
    return tuple(requirements)


def _requirement(term: re.Match[str]) -> Requirement:
    if term["absent"]:
        return Requirement(term["absent"], "DoesNotExist")
    if term["sign"]:
        return Requirement(term["key"], "NotIn" if term["sign"] == "!=" else "In", (term["value"],))
    if term["word"]:
        values = tuple(value.strip() for value in term["values"].split(","))
        return Requirement(term["key"], "NotIn" if term["word"] == "notin" else "In", values)
    return Requirement(term["key"], "Exists")


def selects(selector: Selector, labels: Mapping[str, str]) -> bool:
    return all(requirement.matches(labels) for requirement in selector)
