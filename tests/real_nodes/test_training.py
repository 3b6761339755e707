"""A real distributed training run, from `kubectl apply` to its logs, with the hub in its pods."""

import re
from pathlib import Path

import pytest

from hub.api import keys, resources
from hub.api.resources import CONFIG_MAPS, JOBS, PODS, SERVICES
from hub.install.worker_role import copier_role, copy_reader_role
from hub.sandbox import control
from tests.support.actors.kube import is_true
from tests.support.fleets import images
from tests.support.fleets.chart import USER
from tests.support.fleets.gpu_fleet import grant
from tests.support.objects import manifests
from tests.support.waiting import eventually

pytestmark = pytest.mark.long

IMAGE = "registry.invalid/pytorch:cpu"
GPU = "nvidia.com/gpu"
COPY = {"labels": {keys.COPY: "true"}}
RANKS = (0, 1)


@pytest.fixture
def team(deployed, tools):
    """Its queue preempts, and what its jobs name is copied to the worker."""
    fleet = deployed.fleet
    archive = images.of_python(tools, IMAGE, "pytorch-cpu 2.*", "libblas * *openblas")
    control.load_image(fleet.sandbox, archive, ["worker1"])
    fleet.manager.hub_user = USER
    with fleet.team(clean_up=False) as made:
        grant(made, fleet.workers["worker1"], copier_role())
        grant(made, fleet.manager, copy_reader_role(), resources.ROLE_BINDINGS)
        fleet.kubectl("annotate", "multikueuecluster/worker1", "federation.hub/copy-dependencies=true")
        made.queue({GPU: 8}, preemption={"withinClusterQueue": "LowerPriority"})
        made.make(resources.WORKLOAD_PRIORITY_CLASSES, "urgent", value=1000)
        yield made


def submit_training(fleet, team):
    """Each pod takes all GPUs of a node. The nodes share their folders, as they would a network file system."""
    team.make(CONFIG_MAPS, "code", metadata=COPY, data={"train.py": Path(__file__).with_name("train.py").read_text()})
    headless = {"clusterIP": "None", "selector": {"job-name": "ddp"}, "publishNotReadyAddresses": True}
    team.make(SERVICES, "ranks", metadata=COPY, spec=headless)
    volumes = [
        {"name": "code", "configMap": {"name": "code"}},
        {"name": "checkpoints", "hostPath": {"path": "/var/lib/checkpoints", "type": "DirectoryOrCreate"}},
    ]
    pod = {"subdomain": "ranks", "volumes": volumes, "terminationGracePeriodSeconds": 120}
    job = manifests.job("ddp", team.name, requests={GPU: 4}, pod=pod, completionMode="Indexed")
    job["spec"] |= {"completions": 2, "parallelism": 2}
    variables = {"MASTER_ADDR": "ddp-0.ranks", "MASTER_PORT": "29500", "OMP_NUM_THREADS": "1"}
    job["spec"]["template"]["spec"]["containers"][0] |= {
        "image": IMAGE,
        "command": ["python", "/code/train.py"],
        "env": [{"name": name, "value": value} for name, value in variables.items()],
        "volumeMounts": [{"name": volume["name"], "mountPath": f"/{volume['name']}"} for volume in volumes],
    }
    fleet.manager.create(JOBS, job)


def said_by_each_rank(fleet, team, attempt):
    log = fleet.run("logs", "ddp", f"--namespace={team.name}", f"--attempt={attempt}")
    return [re.findall(rf"rank {rank}: (.*)", log) for rank in RANKS]


def losses(lines, first):
    """They must be of every step from the `first`."""
    steps = [re.fullmatch(r"step (\d+) loss (\S+)", line).groups() for line in lines]
    assert [int(step) for step, _ in steps] == list(range(first, first + len(steps)))
    return [float(loss) for _, loss in steps]


def test_two_ranks_train_are_preempted_save_and_resume_to_the_end_with_whole_logs(deployed, team):
    fleet = deployed.fleet
    submit_training(fleet, team)
    eventually(lambda: team.job("ddp")["status"].get("ready") == 2, 180)
    assert {pod["spec"]["nodeName"] for pod in team.remote(PODS)} == {"worker1-node1", "worker1-node2"}
    eventually(lambda: all(len(lines) > 20 for lines in said_by_each_rank(fleet, team, 1)), 180)

    team.submit("urgent", requests={GPU: 4}, labels={keys.PRIORITY_CLASS: "urgent"})
    eventually(lambda: is_true(team.job("ddp"), "Complete"), 300)
    assert is_true(team.job("urgent"), "Complete")
    assert (team.job("ddp")["status"]["succeeded"], team.job("ddp")["status"]["completedIndexes"]) == (2, "0,1")

    # With nothing left on the worker, the logs can come only from the database.
    eventually(lambda: not any(map(team.remote, (JOBS, PODS, SERVICES))), 90)
    assert team.attempts("ddp") == [("worker1", "preempted"), ("worker1", "succeeded")]
    first, second = (said_by_each_rank(fleet, team, attempt) for attempt in (1, 2))
    for rank in RANKS:
        met, began, *before, signalled, saved = first[rank]
        met_again, resumed, *after, ended = second[rank]
        assert (met, signalled, met_again) == ("met ddp-0 and ddp-1", "got SIGTERM", met)
        assert began.startswith("began at step 0 ") and saved.startswith(f"saved step {len(before)} ")
        assert resumed == saved.replace("saved", "began at")
        assert ended.startswith(f"ended at step {len(before) + 20} ") and len(after) == 20
        assert losses(after, len(before) + 1)[-1] < losses(before, 1)[0] / 10
    assert first[0][-1] == first[1][-1] and second[0][-1] == second[1][-1]
    assert [row["exit_code"] for row in team.rows("exit_codes", "ddp", "number")] == [143, 143, 0, 0]
