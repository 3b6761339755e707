from datetime import UTC, datetime, timedelta

import pytest

from hub.server.kubelet.kept_logs import as_asked

ENDED = datetime(2026, 1, 1, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, b"one\r\n\nthree"),
        ({"tailLines": "2"}, b"\nthree"),
        ({"tailLines": "0"}, b""),
        ({"tailLines": "9", "limitBytes": "2"}, b"on"),
        ({"tailLines": "1", "timestamps": "true"}, b"2026-01-01T12:00:00.000000000Z three"),
        ({"sinceSeconds": "59"}, b""),
        ({"sinceSeconds": str(2**63 - 1)}, b"one\r\n\nthree"),
        ({"sinceTime": "2026-01-01T12:00:00Z"}, b"one\r\n\nthree"),
        ({"sinceTime": "2026-01-01T12:00:01Z"}, b""),
    ],
)
def test_a_kept_log_follows_the_options_of_kubectl(options, expected):
    assert as_asked("one\r\n\nthree", ENDED, options, ENDED + timedelta(minutes=1)) == expected
