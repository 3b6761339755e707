import json
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from hub.cli.main import app
from hub.errors import ConfigError
from tests.support.queues import FLAVORS, cq, lq

EXAMPLES = Path(__file__).parents[2] / "examples"
QUEUES = [*FLAVORS, cq("a", 2, within="LowerPriority"), lq("mine", "a")]
ONE = {"queue": "a", "runtime": "10s", "requests": {"cpu": 2}}


@pytest.fixture
def simulate(tmp_path):
    def run(load, *options, queues=QUEUES):
        (tmp_path / "queues.yaml").write_text(yaml.safe_dump({"kind": "List", "items": queues}))
        (tmp_path / "load.yaml").write_text(yaml.safe_dump(load))
        files = ["-f", str(tmp_path / "queues.yaml"), "--load", str(tmp_path / "load.yaml")]
        return CliRunner().invoke(app, ["simulate", *files, *options], catch_exceptions=False).stdout

    return run


def test_the_figures_are_those_of_a_run_worked_out_by_hand(simulate):
    # The first runs 0-4 and stops until 5. The urgent one runs 5-15, and the first again 15-25.
    urgent = ONE | {"queue": "ns/mine", "priority": 1, "start": "4s", "requests": {"cpu": 1}}
    assert json.loads(simulate({"timeToStop": "1s", "workloads": [ONE, urgent]}, "-o", "json")) == {
        "seconds": 25,
        "queues": [
            {
                "name": "a",
                "submitted": 2,
                "finished": 2,
                "preemptions": 1,
                "waitSeconds": {"median": 1, "p95": 10, "max": 10},
                "usage": [{"flavor": "f", "resource": "cpu", "mean": (15 * 2 + 10) / 25, "nominal": 2}],
                "stuck": None,
            }
        ],
    }


def test_what_can_never_run_is_named_with_the_reason(simulate):
    output = simulate({"workloads": [ONE, ONE | {"count": 3, "requests": {"cpu": 5}}]})
    assert "In a, 3 never ran" in output
    assert "(5 > 2)" in output


def test_the_example_runs():
    files = ["-f", str(EXAMPLES / "simulation/queues.yaml"), "--load", str(EXAMPLES / "simulation/load.yaml")]
    assert "400/400" in CliRunner().invoke(app, ["simulate", *files], catch_exceptions=False).stdout


@pytest.mark.parametrize(
    ("workload", "queues", "message"),
    [
        (ONE | {"queue": "absent"}, QUEUES, "the manifests have no queue absent"),
        (ONE | {"runtime": 10}, QUEUES, "workloads.0.runtime: 10 is not a duration"),
        (ONE | {"prioritty": 1}, QUEUES, "workloads.0.prioritty"),
        (ONE, QUEUES[1:], "references missing ResourceFlavor"),
        (ONE, [cq("a", 2, queueingStrategy="Random")], "ClusterQueue a: spec.queueingStrategy"),
        (ONE, ["text"], "not a Kubernetes object"),
    ],
)
def test_a_mistake_is_named(simulate, workload, queues, message):
    with pytest.raises(ConfigError, match=message):
        simulate({"workloads": [workload]}, queues=queues)


def test_S_5_undeclared_resources_can_be_ignored_and_the_configurations_warnings_are_shown(tmp_path):
    load = {"workloads": [ONE | {"requests": {"cpu": 2, "memory": "1Gi"}}]}
    settings = {"resources": {"quotaCheckStrategy": "IgnoreUndeclared"}, "webhook": {"port": 9443}}
    options = []
    for option, content in {
        "--filename": {"kind": "List", "items": QUEUES},
        "--load": load,
        "--config": settings,
    }.items():
        (tmp_path / option).write_text(yaml.safe_dump(content))
        options += [option.replace("--filename", "-f"), str(tmp_path / option)]
    result = CliRunner().invoke(app, ["simulate", *options, "-o", "json"], catch_exceptions=False)
    assert json.loads(result.stdout)["queues"][0]["finished"] == 1
    assert "webhook.port has no effect" in result.stderr
    blocked = CliRunner().invoke(app, ["simulate", *options[:4]], catch_exceptions=False)
    assert "resource memory unavailable in ClusterQueue" in blocked.stdout
