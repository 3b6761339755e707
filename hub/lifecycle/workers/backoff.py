"""The wait after a worker has failed: to connect, or to take a job."""

from datetime import timedelta


def delay_after(failures: int) -> timedelta:
    """5, 10, 20, 40, 80, 160 and then always 320 seconds, as in Kueue."""
    return timedelta(seconds=5 * 2 ** (min(failures, 7) - 1))
