"""The alert rules, as Prometheus evaluates them. test_health_metrics.py checks their inputs."""

import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

FILE = Path(__file__).parents[1] / "deploy/prometheus/alerts.yaml"
RULES = {
    rule["alert"].removeprefix("FederationHub"): rule for rule in yaml.safe_load(FILE.read_text())["groups"][0]["rules"]
}
DAY = 86400
UP, AGE = 'worker_up{worker="a"}', 'worker_watch_age_seconds{worker="a"}'
EXPIRY = 'worker_credential_expiry_timestamp_seconds{worker="a"}'
BROKEN = 'worker_broken_watches_total{worker="a"}'
EVERY_135_S = " ".join(str(minute * 60 // 135) for minute in range(31))
STUCK = {"worker": "a", "namespace": "team", "pod": "train-0", "node": "gpu1"}
STUCK_POD = 'stuck_pod{worker="a",namespace="team",pod="train-0",node="gpu1"}'
DELAY = 'notification_delay_seconds{receiver="a"}'
REFUSED = 'refused_status_writes_total{kind="Job"}'

QUEUE = {"kind": "LocalQueue", "namespace": "team", "queue": "gpu"}
BUDGET = QUEUE | {"measure": "cost", "period": "month"}
SPENT = BUDGET | {"action": "Hold"}


def of_budget(name, labels=BUDGET, **more):
    shown = ",".join(f'{label}="{value}"' for label, value in (labels | more).items())
    return f"budget_{name}{{{shown}}}"


def in_state(state, values="1+0x30", **more):
    return {of_budget("state", SPENT, state=state, **more): values}


def running_out(days_early, state="within", minutes=400):
    runs_out = f"_x{401 - minutes} {(30 - days_early) * DAY}+0x{minutes}"
    times = {"renews_timestamp_seconds": f"{30 * DAY}+0x400", "runs_out_timestamp_seconds": runs_out}
    return {of_budget(name): values for name, values in times.items()} | in_state(state, "1+0x400")


def latencies(slow_in_100):
    bucket = 'dispatch_latency_seconds_bucket{{le="{}"}}'.format
    return {bucket(10): f"0+{100 - slow_in_100}x30", bucket(30): "0+100x30", bucket("+Inf"): "0+100x30"}


MINUTES = {"BudgetRunningOut": 400}
# An alert, the labels that it has after 30 minutes or its MINUTES or None, and a value for each minute of each series.
CASES = {
    "all stand by": ("NoLeader", {}, {'leader{instance="1"}': "0+0x30", 'leader{instance="2"}': "0+0x30"}),
    "all are gone": ("NoLeader", {}, {"leader": "1+0x10 stale"}),
    "a takeover": ("NoLeader", None, {'leader{instance="1"}': "1+0x28 stale", 'leader{instance="2"}': "0+0x29 1"}),
    "down": ("WorkerDown", {"worker": "a"}, {UP: "1+0x20 0+0x10", 'worker_up{worker="b"}': "1+0x30"}),
    "down across a takeover": (
        "WorkerDown",
        {"worker": "a"},
        {'worker_up{worker="a",instance="1"}': "0+0x28 stale", 'worker_up{worker="a",instance="2"}': "_x29 0 0"},
    ),
    "down for a moment": ("WorkerDown", None, {UP: "1+0x27 0 0 0"}),
    "silent": ("WorkerWatchStale", {"worker": "a"}, {UP: "1+0x30", AGE: "0+60x30"}),
    "silent after each reopening": ("WorkerWatchStale", {"worker": "a"}, {UP: "1+0x30", BROKEN: EVERY_135_S}),
    "broken once": ("WorkerWatchStale", None, {UP: "1+0x30", BROKEN: "0+0x20 1+0x10"}),
    "the manager swallows events": ("ManagerWatchStale", {}, {"manager_broken_watches_total": EVERY_135_S}),
    "the manager restarted": ("ManagerWatchStale", None, {"manager_broken_watches_total": "0+0x20 30 90+0x9"}),
    "quiet": ("WorkerWatchStale", None, {UP: "1+0x30", AGE: "135+0x30"}),
    "silent because it is down": ("WorkerWatchStale", None, {UP: "0+0x30", AGE: "0+60x30"}),
    "the manager is silent": ("ManagerWatchStale", {}, {"manager_watch_age_seconds": "0+60x30"}),
    "the manager is quiet": ("ManagerWatchStale", None, {"manager_watch_age_seconds": "135+0x30"}),
    "six days left": ("CredentialExpiring", {"worker": "a"}, {EXPIRY: f"{6 * DAY}+0x30"}),
    "expired": ("CredentialExpiring", {"worker": "a"}, {EXPIRY: "60+0x30"}),
    "eight days left": ("CredentialExpiring", None, {EXPIRY: f"{8 * DAY}+0x30"}),
    "rewritten again and again": ("CredentialExpiring", None, {EXPIRY: "3600+0x9 4200+0x9 4800+0x10"}),
    "the first refusal": ("StatusWritesRefused", {"kind": "Job"}, {REFUSED: "0+0x27 1 1 1"}),
    "an old refusal": ("StatusWritesRefused", None, {REFUSED: "0 1+0x29"}),
    "braked": ("BrakeEngaged", {}, {'brake_engaged{instance="1"}': "1+0x30", 'brake_engaged{instance="2"}': "0+0x30"}),
    "released": ("BrakeEngaged", None, {"brake_engaged": "1+0x28 0 0"}),
    "R-11 a pod on a dead node": ("PodStuck", STUCK, {STUCK_POD: "_x20 1+0x10"}),
    "a pod that ended late": ("PodStuck", None, {STUCK_POD: "_x27 1 stale"}),
    "a budget that ends a week early": ("BudgetRunningOut", BUDGET, running_out(7)),
    "a budget that ends on its last day": ("BudgetRunningOut", None, running_out(0.5)),
    "a burst of two hours": ("BudgetRunningOut", None, running_out(7, minutes=120)),
    "a budget that has another alert": ("BudgetRunningOut", None, running_out(7, "nearly_spent")),
    "nearly spent": ("BudgetNearlySpent", BUDGET, in_state("nearly_spent") | in_state("spent", "0+0x30")),
    "more than nearly spent": ("BudgetNearlySpent", None, in_state("nearly_spent", "0+0x30") | in_state("spent")),
    "spent across a takeover": (
        "BudgetSpent",
        SPENT,
        in_state("spent", "1+0x28 stale", instance="1") | in_state("spent", "_x29 1 1", instance="2"),
    ),
    "a budget that has renewed": ("BudgetSpent", None, in_state("spent", "1+0x27 0 0 0") | in_state("within")),
    "an unreadable budget": ("BudgetUnreadable", QUEUE, {of_budget("unreadable", QUEUE): "1+0x30"}),
    "a mended budget": ("BudgetUnreadable", None, {of_budget("unreadable", QUEUE): "1+0x27 stale"}),
    "a receiver that is down": ("NotificationsLate", {"receiver": "a"}, {DELAY: "600+60x30"}),
    "a receiver that is back": ("NotificationsLate", None, {DELAY: "600+60x28 0 0"}),
    "a fifth are slow": ("DispatchSlow", {}, latencies(20)),
    "a twentieth are slow": ("DispatchSlow", None, latencies(5)),
    "no jobs": ("DispatchSlow", None, dict.fromkeys(latencies(0), "5+0x30")),
}


@pytest.fixture(scope="module")
def promtool():
    if (program := shutil.which("promtool")) is None:
        pytest.skip("needs promtool on the PATH")

    def run(*arguments):
        result = subprocess.run([program, *arguments], capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr

    return run


def test_each_rule_is_valid_says_what_to_do_and_has_a_case_either_way(promtool):
    promtool("check", "rules", FILE)
    for name, rule in RULES.items():
        assert rule["labels"]["severity"] in ("warning", "critical")
        assert rule["annotations"].keys() == {"summary", "description"}
        assert {labels is None for alert, labels, _ in CASES.values() if alert == name} == {True, False}


@pytest.mark.parametrize("case", CASES)
def test_an_alert_fires_only_when_it_should(promtool, tmp_path, case):
    alert, labels, series = CASES[case]
    firing = f'ALERTS{{alertname="FederationHub{alert}",alertstate="firing"}}'
    shown = ",".join(f'{name}="{value}"' for name, value in (labels or {}).items())
    expectation = {
        "expr": f"sum without (alertname, alertstate, severity) ({firing})",
        "eval_time": f"{MINUTES.get(alert, 30)}m",
        "exp_samples": [] if labels is None else [{"labels": f"{{{shown}}}", "value": 1}],
    }
    inputs = [{"series": f"federation_hub_{name}", "values": values} for name, values in series.items()]
    test = {"interval": "1m", "input_series": inputs, "promql_expr_test": [expectation]}
    (tmp_path / "test.yaml").write_text(yaml.safe_dump({"rule_files": [str(FILE)], "tests": [test]}))
    promtool("test", "rules", tmp_path / "test.yaml")
