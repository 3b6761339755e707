"""`hub status --check`. A script can tell trouble from a check that could not be made, which ends with 1."""

import time
from collections.abc import Callable

from hub.cli.terminal.output import Report
from hub.errors import HubError

WARNINGS = 3
ERRORS = 4

_PARTS = ("workers", "queues", "localQueues", "workloads", "budgets")
_PATIENCE_SECONDS = 30
_PAUSE_SECONDS = 1


def complete_report(ask: Callable[[], Report]) -> Report:
    """The hub begins to check the workers when it is asked, so one who asks seldom has to wait for the result."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while (report := ask()).get("workersChecked") is False and time.monotonic() < deadline:
        time.sleep(_PAUSE_SECONDS)
    return report


def exit_status(report: Report) -> int:
    if severities := {each["severity"] for each in report["trouble"]}:
        return WARNINGS if severities == {"warning"} else ERRORS
    if all(report.get(part) is None for part in _PARTS):
        raise HubError(f"nothing was checked, since {report['user']} may list no worker, queue or job; see -n")
    if report.get("workersChecked") is False:
        raise HubError("the hub could not check the workers in time; run `hub cluster check`")
    return 0
