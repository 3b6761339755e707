"""What `hub jobs` prints as a list changes."""

import sys
from collections import defaultdict

import pytest

from hub.cli.jobs.listing import printing
from hub.cli.jobs.listing.table import with_reruns_in_place
from hub.cli.terminal.formats import RowFormat


def listed(**states):
    jobs = ({"id": name, "jobName": name, "state": state} for name, state in states.items())
    return {"items": [defaultdict(lambda: None, job) for job in jobs], "more": False}


@pytest.fixture
def watched(monkeypatch, capsys):
    def watch(output, *, on_terminal=False):
        later = iter([listed(a="pending"), listed(b="pending", a="running"), listed(b="pending", a="succeeded")])
        monkeypatch.setattr(printing, "_WATCH_SECONDS", 0)
        monkeypatch.setattr(sys.stdout, "isatty", lambda: on_terminal)
        monkeypatch.setenv("NO_COLOR", "1")
        with pytest.raises(StopIteration):
            printing.Printer(output, everywhere=False, of_submission=False).watch(listed(), later.__next__)
        return capsys.readouterr().out

    return watch


@pytest.mark.parametrize(("output", "separator"), [(RowFormat.TABLE, None), (RowFormat.CSV, ",")])
def test_a_pipe_gets_one_heading_and_a_line_for_each_change(watched, output, separator):
    lines = [" ".join(line.lower().split(separator)[:2]) for line in watched(output).splitlines()]
    assert lines == ["name state", "a pending", "b pending", "a running", "a succeeded"]


def test_a_terminal_gets_the_whole_table_again(watched):
    _, empty, *_, last = watched(RowFormat.TABLE, on_terminal=True).split("\x1b[H\x1b[2J")
    assert empty == "No job matches yet.\n"
    assert [line.split()[:2] for line in last.splitlines()] == [["NAME", "STATE"], ["b", "pending"], ["a", "succeeded"]]


def test_a_point_that_was_run_again_keeps_its_place():
    jobs = [
        {"jobName": name, "submittedAt": at} for name, at in (("p-1", "first"), ("p-10", "first"), ("p-2", "later"))
    ]
    assert [job["jobName"] for job in with_reruns_in_place(jobs)] == ["p-1", "p-2", "p-10"]
