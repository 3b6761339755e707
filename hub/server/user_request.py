"""One request to the reports or the backlog: who asks, and their parameters."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, date, datetime

from aiohttp import web

from hub.api.selectors import Selector, parse_selector
from hub.server.aggregated import failure
from hub.server.viewer import Viewer

STATEMENT_SECONDS = 20
_LONGEST = 512
_USUAL_DAYS = 30


@dataclass(frozen=True)
class UserRequest:
    http: web.Request
    viewer: Viewer

    @property
    def namespace(self) -> str:
        """Empty for all."""
        return self.text("namespace") if "namespace" in self.http.match_info else ""

    def text(self, name: str) -> str:
        value = self.http.match_info.get(name) or self.http.query.get(name, "")
        if len(value) > _LONGEST or not value.isprintable():
            raise failure(web.HTTPBadRequest, f"{name} must be one line of at most {_LONGEST} characters")
        return value

    def flag(self, name: str) -> bool:
        return self.text(name) == "true"

    def number(self, name: str, least: int, most: int) -> int | None:
        text = self.text(name)
        if text and not (text.isascii() and text.isdecimal() and least <= int(text) <= most):
            raise failure(web.HTTPBadRequest, f"{name} must be a whole number from {least} to {most}")
        return int(text) if text else None

    def day(self, name: str) -> date | None:
        try:
            return date.fromisoformat(text) if (text := self.text(name)) else None
        except ValueError:
            raise failure(web.HTTPBadRequest, f"{name} must be a day, such as 2026-01-31") from None

    def days(self) -> tuple[date, date]:
        """The first and the last, which both count."""
        last = self.day("to") or datetime.now(UTC).date()
        first = self.day("from") or date.fromordinal(max(1, last.toordinal() - _USUAL_DAYS + 1))
        if first > last:
            raise failure(web.HTTPBadRequest, f"the first day, {first}, is after the last, {last}")
        return first, last

    def choices(self, name: str, allowed: Collection[str]) -> list[str]:
        chosen = list(dict.fromkeys(filter(None, self.text(name).split(","))))
        if unknown := [each for each in chosen if each not in allowed]:
            raise failure(web.HTTPBadRequest, f"{name} cannot be {unknown[0]!r}; choose from {', '.join(allowed)}")
        return chosen


def selector_in(text: str) -> Selector:
    try:
        return parse_selector(text) if text else ()
    except ValueError as error:
        raise failure(web.HTTPBadRequest, str(error)) from None
