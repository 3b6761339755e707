"""The flags of `hub run`, and the job that they make."""

import re

import pytest
import yaml

from hub.cli import main
from hub.cli.jobs.running.manifest import seconds_of
from hub.cli.jobs.running.waiting import ending_of


@pytest.fixture
def run(monkeypatch, capsys):
    def run(*words, status=0):
        monkeypatch.setattr("sys.argv", ["hub", "run", "--dry-run", "-q", "gpu", *words])
        with pytest.raises(SystemExit) as ending:
            main.main()
        out, err = capsys.readouterr()
        assert ending.value.code == status, err
        return err if status else out

    return run


def container_in(text):
    return yaml.safe_load(text)["spec"]["template"]["spec"]["containers"][0]


def expanded(text, env):
    """By the rules that Kubernetes documents for a container's command."""
    return re.sub(r"\$\$|\$\(([^)]*)\)", lambda found: env.get(found[1], found[0]) if found[1] else "$", text)


def test_every_flag_reaches_the_manifest(run, monkeypatch):
    monkeypatch.setenv("SEED", "7")
    flags = "-n ml -J train --image torch:2 --gpus 2 -c 4 --mem 16Gi -N 3 -t 2h --retries 1 -e SEED -e A=b=c --chdir /w"
    flags += " -v data:/data --priority high -l project=x --after a,b --after submission/c --after-any d --hold"
    limits = {"nvidia.com/gpu": "2", "memory": "16Gi"}
    container = {
        "name": "main",
        "image": "torch:2",
        "command": ["python", "train.py"],
        "workingDir": "/w",
        "env": [{"name": "SEED", "value": "7"}, {"name": "A", "value": "b=c"}],
        "resources": {"requests": {"cpu": "4", **limits}, "limits": limits},
        "volumeMounts": [{"name": "volume-0", "mountPath": "/data"}],
    }
    volumes = [{"name": "volume-0", "persistentVolumeClaim": {"claimName": "data"}}]
    assert yaml.safe_load(run(*flags.split(), "--", "python", "train.py")) == {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {
            "name": "train",
            "namespace": "ml",
            "labels": {"project": "x", "kueue.x-k8s.io/queue-name": "gpu", "kueue.x-k8s.io/priority-class": "high"},
            "annotations": {
                "federation.hub/hold": "true",
                "federation.hub/after": "a,b,submission/c",
                "federation.hub/after-any": "d",
            },
        },
        "spec": {
            "backoffLimit": 1,
            "ttlSecondsAfterFinished": 7 * 86400,
            "completionMode": "Indexed",
            "completions": 3,
            "parallelism": 3,
            "activeDeadlineSeconds": 7200,
            "template": {"spec": {"restartPolicy": "Never", "containers": [container], "volumes": volumes}},
        },
    }


def test_the_command_reaches_the_container_unchanged(run):
    words = ["sh", "-c=x", "-n", "4", "--", "-h", "", "é\n'\"", "$$", "$$$(A)", "$(A)", "$(echo $$ $(A))", "$A", "$"]
    words += ["$(KUBERNETES_PORT)", "$(JOB_COMPLETION_INDEX)", "$(lr)"]
    container = container_in(run("--image", "x", "-e", "A=1", "-e", "B=$(A)", "--", *words))
    env = {"A": "1", "KUBERNETES_PORT": "2", "JOB_COMPLETION_INDEX": "3"}
    assert [expanded(word, env) for word in container["command"]] == words
    assert expanded(container["env"][1]["value"], env) == "$(A)"
    assert container["command"][-1] == "$(lr)"  # For a sweep to fill in.


def test_the_printed_manifest_quotes_what_kubectl_would_not_take_for_text(run):
    assert "- '1e-3'\n        - 'y'\n        - '0o7'\n" in run("--image", "x", "--", "1e-3", "y", "0o7")


def test_a_name_is_made_from_the_image(run):
    name = yaml.safe_load(run("--image", "example.com:5000/ml/Py_Torch:2@sha256:ab"))["metadata"]["name"]
    assert re.fullmatch("py-torch-[a-z0-9]{5}", name)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["python", "train.py", "-n", "4"], "the command goes last, after --"),
        (["python", "--", "train.py"], "the command goes last, after --"),
        (["--mem", "4000"], "must be a number with a unit"),
        (["--mem", "512m"], "must be a number with a unit"),
        (["--cpus", "many"], "--cpus: 'many' is not a quantity"),
        (["--time", "0"], "a second at least"),
        (["--time", "soon"], "--time: 'soon' is not a duration"),
        (["--name", "My_Job"], "lower-case letters"),
        (["--env", "NOT_SET_ANYWHERE"], "is not set here"),
        (["--volume", "/home/ada:/data"], "PersistentVolumeClaim"),
        (["--label", "project"], "must be KEY=VALUE"),
        (["--after", ""], "--after is empty"),
        (["--after", "a b"], "must be NAME, KIND/NAME or submission/NAME"),
        (["-f", "job.yaml"], "-f takes no command"),
        (["--", "\udcff"], "is not UTF-8"),
    ],
)
def test_a_mistake_is_named(run, flags, said):
    assert said in run("--image", "x", *flags, status=1)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90", 5400), ("1:30", 90), ("2:00:05", 7205), ("1-2", 93600), ("1-0:30", 88200), ("1h30m", 5400), ("2d", 172800)],
)
def test_a_time_limit_is_a_duration_or_as_in_slurm(text, seconds):
    assert seconds_of(text) == seconds


@pytest.mark.parametrize("code", [None, 256, -1073741819])
def test_a_failure_never_looks_like_success(code):
    assert ending_of({"state": "failed", "exitCode": code, "message": ""})[0] == 1
