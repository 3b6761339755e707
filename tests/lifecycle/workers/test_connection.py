from datetime import timedelta

from hub.lifecycle.workers.connection import Connection, ConnectionReason, WorkerKind
from tests.support.objects.values import NOW


def test_the_wait_doubles_from_5_seconds_to_320():
    state, waits = Connection("worker"), []
    for _ in range(9):
        state = state.failed("config", "refused", NOW)
        waits.append((state.next_attempt_at - NOW).total_seconds())
    assert waits == [5, 10, 20, 40, 80, 160, 320, 320, 320]


def test_only_time_or_new_credentials_make_a_retry_due():
    state = Connection("worker").failed("config", "refused", NOW)
    assert not state.is_due("config", NOW + timedelta(seconds=4))
    assert state.is_due("config", NOW + timedelta(seconds=5))
    assert state.is_due("new config", NOW)


def test_new_credentials_start_the_count_again():
    state = Connection("worker", fingerprint="config", failed_attempts=5)
    assert state.failed("new config", "refused", NOW).failed_attempts == 1


def test_a_failure_never_changes_the_workers_kind():
    state = Connection("worker").connected("config", WorkerKind.QUEUED).failed("config", "refused", NOW)
    assert state.unusable(None, ConnectionReason.BAD_CONFIG, "gone").kind is WorkerKind.QUEUED
