import csv
import json
from html.parser import HTMLParser
from itertools import count
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from hub.api import keys, resources
from hub.api.meta import new_object
from hub.cli.main import app
from hub.errors import ConfigError
from tests.support.objects.queues import FLAVORS, cq, lq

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


def test_it_says_that_it_applies_no_budget(tmp_path):
    load = {"workloads": [ONE | {"queue": "default/experiments"}]}
    (tmp_path / "load.yaml").write_text(yaml.safe_dump(load))
    files = ["-f", str(EXAMPLES / "budgets/queues.yaml"), "--load", str(tmp_path / "load.yaml")]
    result = CliRunner().invoke(app, ["simulate", *files, "-o", "json"], catch_exceptions=False)
    assert json.loads(result.stdout)["queues"][0]["finished"] == 1
    for queue in ("ClusterQueue department", "LocalQueue default/experiments"):
        assert f"warning: the budget of {queue} has no effect" in result.stderr


GPU = "nvidia.com/gpu"
AT = "2030-01-01T00:00:00Z"


def gpu_queue(name="gpus", quota=100, flavor="f", annotations=(), **spec):
    group = {
        "coveredResources": [GPU],
        "flavors": [{"name": flavor, "resources": [{"name": GPU, "nominalQuota": quota}]}],
    }
    return annotated(new_object(resources.CLUSTER_QUEUES, name, spec={"resourceGroups": [group]} | spec), annotations)


def annotated(manifest, annotations):
    manifest["metadata"]["annotations"] = {f"federation.hub/{key}": value for key, value in dict(annotations).items()}
    return manifest


def worker(name, nodes=1, labels=(), **group):
    return {"name": name, "labels": dict(labels), "nodes": [{"count": nodes, "allocatable": {GPU: 8}} | group]}


def gpus(amount, runtime="100s", **fields):
    return {"queue": "gpus", "runtime": runtime, "requests": {GPU: amount}} | fields


GPU_QUEUES = [gpu_queue()]


class Run:
    """`hub simulate` on files with these contents, by option."""

    def __init__(self, directory, *options, queues=GPU_QUEUES, **files):
        words = ["simulate", *map(str, options), "--per-workload", str(directory / "rows.csv")]
        for option, content in {"filename": [*FLAVORS, *queues], **files}.items():
            file = directory / f"{option}.{'csv' if isinstance(content, bytes) else 'yaml'}"
            documents = content if isinstance(content, list) else [content]
            file.write_bytes(content if isinstance(content, bytes) else yaml.safe_dump_all(documents).encode())
            words += [f"--{option.replace('_', '-')}", str(file)]
        result = CliRunner().invoke(app, words, catch_exceptions=False)
        self.out, self.err = result.stdout, result.stderr
        with (directory / "rows.csv").open(newline="") as lines:
            self.rows = list(csv.DictReader(lines))

    def column(self, name):
        return [row[name] for row in self.rows]


@pytest.fixture
def run(tmp_path):
    return lambda *options, **files: Run(tmp_path, *options, **files)


def test_each_workload_has_its_row_also_if_it_never_ran(run):
    workloads = [gpus(60, count=2, every="1500ms", name="=cmd|x"), gpus(101, start="5s"), gpus(1, maxRuntime="30s")]
    result = run(load={"workloads": workloads})
    fields = ("entry", "number", "outcome", "submitted_seconds", "started_seconds", "ended_seconds", "wait_seconds")
    assert [tuple(row[field] for field in fields) for row in result.rows] == [
        ("0", "0", "finished", "0", "0", "100", "0"),
        ("0", "1", "finished", "1.5", "100", "200", "98.5"),
        ("1", "0", "never_ran", "5", "", "", ""),
        ("2", "0", "out_of_time", "0", "0", "30", "0"),
    ]
    assert result.rows[0]["name"] == "'=cmd|x" and "(101 > 100)" in result.rows[2]["reason"]
    assert "In gpus, 1 ended at their time limit" in result.out


def test_a_queues_time_limits_apply(run):
    queue = gpu_queue(annotations={"default-time-limit": "40s", "max-time-limit": "1m"})
    result = run(
        queues=[queue], load={"workloads": [gpus(1), gpus(1, "45s", maxRuntime="1m"), gpus(1, maxRuntime="2m")]}
    )
    assert result.column("ended_seconds") == ["40", "45", ""]
    assert "longer than the 60 s" in result.rows[2]["reason"]


def test_a_job_waits_for_nodes_although_it_has_quota_and_pack_nodes_spares_it_that(run):
    load = {"workers": [worker("w", 2)], "workloads": [gpus(1, count=2), gpus(8, start="1s"), gpus(9)]}
    packed = annotated(
        new_object(resources.MULTIKUEUE_CONFIGS, "my.fleet", spec={"clusters": ["w"]}), {"pack-nodes": True}
    )
    result = run("-o", "json", load=load, compare=packed)
    assert [(row["policy"], row["wait_seconds"]) for row in result.rows if row["entry"] == "1"] == [
        ("filename", "99"),
        ("compare", "0"),
    ]
    assert result.column("worker")[:4] == ["w", "w", "w", ""] and "worker" in result.rows[3]["reason"].lower()
    policies = json.loads(result.out)["policies"]
    assert [(p["name"], p["seconds"], p["meanWaitSeconds"], p["queues"][0]["finished"]) for p in policies] == [
        ("filename", 200, 33, 3),
        ("compare", 101, 0, 3),
    ]


def test_a_second_configuration_is_compared(run):
    load = {"workloads": [ONE | {"requests": {"cpu": 2, "memory": "1Gi"}}]}
    result = run(queues=QUEUES, load=load, compare_config={"resources": {"quotaCheckStrategy": "IgnoreUndeclared"}})
    assert [line.split()[:3] for line in result.out.splitlines()[1:3]] == [
        ["a", "filename", "0/1"],
        ["a", "compare_config", "1/1"],
    ]


def test_a_job_that_requires_a_rack_waits_for_a_whole_one(run):
    levels = [{"nodeLabel": "rack"}, {"nodeLabel": "kubernetes.io/hostname"}]
    topology = new_object(resources.TOPOLOGIES, "racks", spec={"levels": levels})
    flavor = new_object(
        resources.RESOURCE_FLAVORS, "racked", spec={"topologyName": "racks", "nodeLabels": {"gpu": "a"}}
    )
    in_a_rack = {"pods": 2, "requiredTopology": "rack"}
    workloads = [gpus(8, **in_a_rack), gpus(8, **in_a_rack), gpus(8, **in_a_rack | {"pods": 3}), gpus(8)]
    nodes = {"count": 3, "allocatable": {GPU: 8}, "labels": {"gpu": "a"}, "nodesPer": {"rack": 2}}
    load = {"workers": [{"name": "w", "nodes": [nodes, nodes | {"count": 1}]}], "workloads": workloads}
    queues = [topology, flavor, gpu_queue(flavor="racked")]
    assert run(queues=queues, load=load).column("wait_seconds") == ["0", "100", "", "0"]
    assert run(queues=queues, load={"workloads": workloads}).column("wait_seconds") == ["0"] * 4


def test_taints_and_the_labels_of_workers_steer_jobs(run):
    tainted = worker("spot", 2, {"tier": "cheap"}, taints=[{"key": "spot", "effect": "NoSchedule"}])
    tolerant = {"tolerations": [{"key": "spot", "operator": "Exists"}]}
    cheap = {"annotations": {"federation.hub/cluster-selector": "tier=cheap"}}
    workloads = [gpus(1, **tolerant, **cheap), gpus(1, **cheap), gpus(8, count=2)]
    result = run(load={"workers": [worker("own"), tainted], "workloads": workloads})
    assert result.column("worker") == ["spot", "", "own", "own"]


def test_a_queue_uses_the_workers_of_its_check_and_another_uses_all(run):
    parameters = {"apiGroup": keys.KUEUE, "kind": "MultiKueueConfig", "name": "some"}
    some = new_object(resources.MULTIKUEUE_CONFIGS, "some", spec={"clusters": ["gone", "closed", "c", "b"]})
    queues = [
        annotated(some, {"strategy": "ListOrder"}),
        new_object(resources.MULTIKUEUE_CONFIGS, "spare", spec={"clusters": ["a"]}),
        new_object(
            resources.ADMISSION_CHECKS, "go", spec={"controllerName": keys.MULTIKUEUE, "parameters": parameters}
        ),
        annotated(new_object(resources.MULTIKUEUE_CLUSTERS, "closed"), {"cordoned": "true"}),
        gpu_queue(admissionChecksStrategy={"admissionChecks": [{"name": "go"}, {"name": "budget"}]}),
        gpu_queue("other"),
    ]
    workloads = [gpus(4, count=5), gpus(8, queue="other", start="1s")]
    result = run(queues=queues, load={"workers": list(map(worker, ("a", "b", "c", "closed"))), "workloads": workloads})
    assert result.column("worker") == ["c", "c", "b", "b", "c", "a"]
    assert [line.split(",")[0].split(": ")[1] for line in result.err.splitlines()] == [
        "MultiKueueConfig spare has no effect",
        "worker gone is left out",
        "worker closed takes no jobs",
    ]


def test_quota_can_follow_the_described_workers(run):
    queue = gpu_queue(annotations={"fleet-share": "50%"})
    result = run(queues=[queue], load={"workers": [worker("w", 2)], "workloads": [gpus(8, count=2)]})
    assert result.column("wait_seconds") == ["0", "100"]


def test_maintenance_and_reservations_are_placed_by_the_start_time(run, tmp_path):
    window = annotated(new_object(resources.MULTIKUEUE_CLUSTERS, "w"), {"maintenance": "2030-01-01T00:01:00Z/1h"})
    load = {"workers": [worker("w")], "workloads": [gpus(8, "50s", maxRuntime="50s", count=2)], "startTime": AT}
    result = run("--chart", tmp_path / "chart.html", queues=[gpu_queue(), window], load=load)
    assert result.column("wait_seconds") == ["0", "3660"]
    assert "At 30.9m, gpus 1.0\nMaintenance of w" in Page(tmp_path / "chart.html").texts
    missed = run("--start", "2029-12-31 12:00", queues=[gpu_queue(), window], load=load)
    assert missed.column("wait_seconds") == ["0", "50"] and "worker w is outside the simulated time" in missed.err

    def reservation(name, amount):
        spec = {"clusterQueue": "owner", "flavor": "f", "resources": {GPU: amount}, "start": AT, "duration": "1h"}
        return new_object(resources.RESERVATIONS, name, spec=spec)

    cohort = [gpu_queue(quota=0, cohortName="c"), gpu_queue("owner", 8, cohortName="c")]
    result = run(queues=[*cohort, reservation("demo", 8), reservation("greedy", 9)], load=load | {"workers": []})
    assert result.column("wait_seconds") == ["3600", "3650"] and "Reservation greedy is refused" in result.err


def test_a_trace_is_replayed_before_the_loads_own_workloads(run):
    trace = b"job_id,submission_time,duration,num_gpu,model\nsecond,5010,60,12,x\n\nfirst,5000,30,8,y\n"
    result = run(trace=trace, load={"workers": [worker("w", 2)], "workloads": [gpus(5, start="40s")]})
    assert [(row["entry"], row["name"], row["wait_seconds"]) for row in result.rows] == [
        ("0", "second", "20"),
        ("1", "first", "0"),
        ("2", "", "50"),
    ]
    assert "have no effect: model" in result.err


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(file.read_text())

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data)


def test_the_chart_has_both_policies_and_keeps_text_as_text(run, tmp_path):
    hostile = "</title><script>alert(1)</script>"
    load = {"workloads": [gpus(60, queue="ns/mine", count=2), gpus(500, queue="ns/mine")]}
    queues = [gpu_queue(hostile), lq("mine", "gpus"), gpu_queue()]
    load["workloads"].append(gpus(1, queue=hostile))
    run("--chart", tmp_path / "chart.html", queues=queues, load=load, compare=gpu_queue(quota=120))
    page = Page(tmp_path / "chart.html")
    assert [tag for tag, _ in page.tags].count("svg") == 6 and hostile in page.texts
    assert not any(tag == "script" or {"src", "href"} & attributes.keys() for tag, attributes in page.tags)
    assert [page.texts[at + 1] for at, text in enumerate(page.texts) if text == "Mean wait"][:2] == ["33.3s", "0.0s"]
    assert f"At 0.0s, {hostile} 1.0, gpus 120.0, nominal quota 220.0" in page.texts


def test_a_long_run_shows_its_progress(run, monkeypatch):
    load = {"workloads": [gpus(100, count=3)]}
    assert run(load=load).err == ""
    monkeypatch.setattr("hub.clock.monotonic", count(0, 6).__next__)
    assert run(load=load).err == "note: filename: 2 of 3 workloads, 3.3m simulated\n"


@pytest.mark.parametrize(
    ("options", "files", "message"),
    [
        ([], {}, "there are no workloads"),
        ([], {"load": b"submission_time"}, "give a trace as --trace"),
        ([], {"trace": "submission_time".encode("utf-16")}, "trace.csv: it is not UTF-8"),
        ([], {"trace": b"submission_time,duration,num_gpu\n1,2,3", "queues": []}, "line 2 names no queue"),
        (["--history"], {"trace": b""}, "not both"),
        (["--from", "7d"], {}, "need --history"),
        (["--queue", "a"], {}, "need --trace"),
        (["--start", "noon"], {}, "--start: 'noon' is not a time"),
        ([], {"load": {"workers": [worker("w"), worker("w")]}}, "two workers named w"),
        ([], {"load": {"workers": [worker("a", 60_000), worker("b", 60_000)]}}, "at most 100000"),
        ([], {"load": {"workloads": [gpus(1, annotations={"federation.hub/cluster-selector": "("})]}}, "0.annotations"),
        ([], {"load": {"workloads": [gpus(1, count=100, every="36000d")]}}, "thousands of years"),
        (["--chart", "absent/chart.html"], {"load": {"workloads": [gpus(1)]}}, "cannot write it"),
        (["--chart", "load.yaml"], {"load": {"workloads": [gpus(1)]}}, "uses that file already"),
    ],
)
def test_a_mistake_in_the_options_or_the_load_is_named(run, options, files, message, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ConfigError, match=message):
        run(*options, **files)


@pytest.mark.parametrize(("option", "file", "jobs"), [("--load", "two-workers.yaml", 548), ("--trace", "trace.csv", 6)])
def test_the_examples_of_two_policies_run(option, file, jobs, monkeypatch):
    monkeypatch.chdir(EXAMPLES / "simulation")
    words = ["simulate", "-f", "fifo.yaml", "--compare", "backfill.yaml", option, file]
    assert CliRunner().invoke(app, words, catch_exceptions=False).stdout.count(f" {jobs}/{jobs} ") == 2
