"""Honouring Retry-After for every caller at once: until its time is up, the same call is refused without being sent."""

from hub import clock
from hub.errors import ClusterError

_LONGEST_SECONDS = 60


class Throttling:
    def __init__(self) -> None:
        self._refusals: dict[tuple[str, str], tuple[float, str]] = {}

    def check(self, method: str, path: str) -> None:
        until, message = self._refusals.get((method, path), (0, ""))
        if (seconds := until - clock.monotonic()) > 0:
            error = ClusterError(message, 429)
            error.retry_after = seconds
            raise error

    def note(self, method: str, path: str, error: ClusterError, retry_after: str) -> None:
        """An API server gives the header in whole seconds, and never as a date."""
        if error.is_throttling and retry_after.isdecimal():
            now, error.retry_after = clock.monotonic(), min(float(retry_after), _LONGEST_SECONDS)
            self._refusals = {call: refusal for call, refusal in self._refusals.items() if refusal[0] > now}
            self._refusals[method, path] = (now + error.retry_after, str(error))
