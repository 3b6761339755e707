"""The table of budgets and the exit status of `--check`. test_budgets_shown.py has both on a real hub."""

import pytest
from typer.testing import CliRunner

from hub.cli.fleet import status_check
from hub.cli.fleet.budget_table import print_budgets
from hub.cli.main import app
from hub.errors import HubError
from tests.support.actors.reading import rows

RENEWAL = "2099-02-01T00:00:00Z"


def status(*severities, **parts):
    return {"user": "ada", "workloads": [], "trouble": [{"severity": each} for each in severities], **parts}


def budget(queue="q", **fields):
    figures = {"measure": "cost", "period": "month", "budget": 100, "spent": 0, "perHour": 0, "state": "within"}
    rest = {"action": "Hold", "runsOutAt": None, "renewsAt": RENEWAL}
    return {"kind": "ClusterQueue", "namespace": None, "queue": queue} | figures | rest | fields


@pytest.mark.parametrize(
    ("report", "expected"),
    [
        (status(), 0),
        (status("warning", "warning"), 3),
        (status("warning", "error"), 4),
        (status("error", workloads=None), 4),
        (status("warning", workersChecked=False), 3),
    ],
)
def test_the_exit_status_is_that_of_the_worst_trouble(report, expected):
    assert status_check.exit_status(report) == expected


def test_a_check_waits_for_the_workers_and_does_not_pass_without_them(monkeypatch):
    monkeypatch.setattr(status_check, "_PAUSE_SECONDS", 0)
    unchecked, checked = status(workersChecked=False), status("error", workersChecked=True)
    assert status_check.complete_report(iter([unchecked, unchecked, checked]).__next__) is checked
    monkeypatch.setattr(status_check, "_PATIENCE_SECONDS", 0)
    with pytest.raises(HubError, match="could not check the workers"):
        status_check.exit_status(status_check.complete_report(lambda: unchecked))


def test_a_check_cannot_be_watched():
    result = CliRunner().invoke(app, ["status", "--check", "--watch"])
    assert result.exit_code == 2 and "No such option" in result.stderr


def test_budgets_have_their_units_and_times(capsys):
    nearly = {"budget": 5000, "spent": 4100.256, "perHour": 8, "state": "nearly_spent"}
    local = {"kind": "LocalQueue", "namespace": "team", "measure": "memory", "period": "day", "spent": 0.00123}
    gpus = budget(measure="nvidia.com/gpu", runsOutAt="2099-01-20T12:00:00Z", **nearly)
    print_budgets([gpus, budget(**local)], wide=True)
    renewal = "2099-02-01 00:00:00"
    assert [", ".join(row) for row in rows(capsys.readouterr().out)[1:]] == [
        f"ClusterQueue q, nvidia.com/gpu hours a month, 4,100.26/5,000, nearly spent, Hold, 2099-01-20 12:00:00, {renewal}, 8",  # noqa: E501
        f"LocalQueue team/q, memory GiB-hours a day, 0.00123/100, within, Hold, lasts, {renewal}, 0",
    ]


def test_of_many_budgets_the_most_spent_are_listed(capsys):
    print_budgets([*(budget(f"q{n}", spent=n) for n in range(30)), budget("none", budget=0)], wide=False)
    _, *listed, last = (row[0] for row in rows(capsys.readouterr().out))
    assert listed == [f"ClusterQueue {name}" for name in ("none", *(f"q{n}" for n in range(29, 10, -1)))]
    assert last.startswith("and 11 more")
