"""Asking the hub again and again, for days if need be. No connection is kept, so none can be lost for good."""

import time
from collections.abc import Callable

from hub.cli.reader import Reader
from hub.cli.terminal.output import Report, note
from hub.errors import ClusterError

_FIRST_PAUSE_SECONDS = 0.2
_LONGEST_PAUSE_SECONDS = 2
# An API server that has just started refuses for a moment what it will allow.
_DOUBT_SECONDS = 15


class OutOfTimeError(Exception):
    pass


class Poller:
    def __init__(self, reader: Reader, seconds: float | None = None) -> None:
        self.reader = reader
        self._deadline = reader.deadline = None if seconds is None else time.monotonic() + seconds
        self._pause = _FIRST_PAUSE_SECONDS
        self._has_had_an_answer = False

    def ask(self, question: Callable[[Reader], Report]) -> Report:
        """Until there is an answer. A refusal is raised, unless it comes after answers and does not last."""
        refused_since, is_said = None, False
        while True:
            try:
                answer = question(self.reader)
            except ClusterError as error:
                if is_outage(error):
                    refused_since = None
                    if not is_said:
                        note(f"trying again, since {error}")
                    is_said = True
                else:
                    refused_since = refused_since or time.monotonic()
                    if not self._has_had_an_answer or time.monotonic() > refused_since + _DOUBT_SECONDS:
                        raise
                    self.reader.renew_credentials()
            else:
                self._has_had_an_answer = True
                return answer
            self.pause()

    def pause(self) -> None:
        """Ever longer, so that a short job's end is seen at once and a long job costs little."""
        left = self._pause if self._deadline is None else self._deadline - time.monotonic()
        if left <= 0:
            raise OutOfTimeError
        time.sleep(min(self._pause, left))
        self._pause = min(1.2 * self._pause, _LONGEST_PAUSE_SECONDS)


def is_outage(error: ClusterError) -> bool:
    return error.status in (0, 408, 429, 502, 503, 504)
