"""Each user's share of requests that last, such as followed logs. Past it they are refused, and told why."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from aiohttp import web

from hub.server.aggregated import failure


class Shares:
    def __init__(self, what: str, each: int, in_all: int) -> None:
        self._what = what
        self._each = each
        self._in_all = in_all
        self._held = Counter[str]()

    @contextmanager
    def one_of(self, user: str) -> Iterator[None]:
        """The last quarter is kept for those who have none yet, so that a few users cannot fill it together."""
        held, in_all = self._held[user], self._held.total()
        if held >= self._each:
            raise failure(web.HTTPTooManyRequests, f"you already have {held} {self._what}, which is one user's share")
        if in_all >= (self._in_all * 3 // 4 if held else self._in_all):
            why = f"this replica of the hub already has {in_all} {self._what}, {held} of them yours; try again later"
            raise failure(web.HTTPTooManyRequests, why)
        self._held[user] += 1
        try:
            yield
        finally:
            self._held -= Counter([user])
