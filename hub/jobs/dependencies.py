"""The jobs and submissions of its namespace that a job waits for."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple, Self

from hub.api import keys
from hub.api.extensions.annotations import Setting
from hub.api.extensions.syntax import (
    between_commas,
    is_dns_subdomain,
)

SUBMISSION = "submission"
MOST_NAMES = 100


class Target(NamedTuple):
    """What one name in the annotation stands for."""

    kind: str
    """In lower case: a kind of job, or `SUBMISSION`. Empty for whatever has the name."""
    name: str

    @classmethod
    def parse(cls, text: str) -> Self:
        kind, slash, name = text.rpartition("/")
        is_kind = not slash or re.fullmatch(r"[A-Za-z][-A-Za-z0-9.]{0,252}", kind)
        if not (is_kind and is_dns_subdomain(name)):
            raise ValueError(f"{text[:100]!r} must be NAME, KIND/NAME or submission/NAME, with commas between several")
        return cls(kind.lower(), name)

    def __str__(self) -> str:
        return f"{self.kind}/{self.name}" if self.kind else self.name


def _targets(text: str) -> tuple[Target, ...]:
    """An empty value names nothing, as a template's does for the first step of a chain."""
    names = dict.fromkeys(between_commas(text))
    if len(names) > MOST_NAMES:
        raise ValueError(f"may have at most {MOST_NAMES} names; to wait for more jobs, name their submission")
    return tuple(map(Target.parse, names))


AFTER = Setting(keys.AFTER, _targets)
AFTER_ANY = Setting(keys.AFTER_ANY, _targets)


class Dependencies(NamedTuple):
    after: tuple[Target, ...] = ()
    """These must succeed."""
    after_any: tuple[Target, ...] = ()
    """These must end, in whichever way."""

    @classmethod
    def of(cls, annotations: Mapping[str, str]) -> Self:
        return cls(AFTER.of(annotations) or (), AFTER_ANY.of(annotations) or ())

    @property
    def targets(self) -> tuple[Target, ...]:
        return (*self.after, *self.after_any)

    @property
    def text(self) -> str:
        """The form that is stored. It is empty if there are none."""
        return ";".join(",".join(map(str, each)) for each in self) if self.targets else ""


@lru_cache(maxsize=256)
def from_text(text: str) -> Dependencies:
    return Dependencies(*map(_targets, text.split(";")))
