import shlex
import subprocess
import sys
from itertools import product

import psutil
import pytest

from hub.jobs.registry import DEFAULT_KINDS
from hub.sandbox import control
from hub.sandbox.layout import default_directory, hint
from hub.sandbox.user_roles import user_roles
from tests.support.fleets import chart
from tests.support.fleets.hub_process import run_hub
from tests.support.waiting import eventually


@pytest.fixture
def directory(tmp_path):
    yield tmp_path / "sand box"
    control.down(tmp_path / "sand box")


def _family(directory):
    supervisor = psutil.Process(int((directory / "pid").read_text()))
    return [supervisor, *supervisor.children(recursive=True)]


def _alive(processes):
    return [process for process in processes if control.is_alive(process)]


@pytest.mark.sandbox
@pytest.mark.long
def test_the_printed_instructions_work_and_down_leaves_nothing(directory):
    up = run_hub("sandbox", "up", "--workers=1", "--dir", directory)
    assert up.returncode == 0, up.stderr
    assert "simulated" in up.stdout
    commands = "\n".join(line for line in up.stdout.splitlines() if line.startswith("  "))
    shown = subprocess.run(["bash", "-ec", commands], capture_output=True, text=True, check=True).stdout
    assert "multikueuecluster.kueue.x-k8s.io/worker1" in shown
    assert "worker1 | t" in shown

    assert f"hub sandbox down --dir '{directory}'" in up.stdout
    assert "already running" in run_hub("sandbox", "up", "--dir", directory).stderr
    assert run_hub("sandbox", "link", "worker1", "frozen", "--dir", directory).returncode == 0
    status = run_hub("sandbox", "status", "--dir", directory)
    assert status.returncode == 0
    assert ["link", "to", "worker1", "frozen"] in [line.split() for line in status.stdout.splitlines()]

    family, runtime = _family(directory), control.find(directory).runtime
    assert {"etcd", "postgres", "kube-apiserver", "kube-scheduler"} <= {process.name() for process in family}
    listening = [c for process in _alive(family) for c in process.net_connections("tcp") if c.status == "LISTEN"]
    assert {connection.laddr.ip for connection in listening} == {"127.0.0.1"}
    assert run_hub("sandbox", "down", "--dir", directory).returncode == 0
    assert (_alive(family), directory.exists(), runtime.exists()) == ([], False, False)


@pytest.mark.sandbox
@pytest.mark.long
def test_killing_the_supervisor_leaves_no_process(directory):
    assert run_hub("sandbox", "up", "--workers=0", "--no-hub", "--dir", directory).returncode == 0
    family = _family(directory)
    family[0].kill()
    eventually(lambda: not _alive(family))
    assert "no sandbox is running" in run_hub("sandbox", "status", "--dir", directory).stderr


@pytest.mark.sandbox
@pytest.mark.long
def test_U_16_the_manuals_steps_work_in_the_sandbox(directory, tmp_path):
    up = run_hub("sandbox", "up", "--workers=1", "--dir", directory)
    exports = [line for line in up.stdout.splitlines() if line.startswith("  export")]
    steps = f"""
        hub() {{ {shlex.quote(sys.executable)} -m hub "$@"; }}
        kubectl create rolebinding batch --clusterrole federation-hub-batch-user --user ada
        until kubectl auth can-i create jobs --as ada; do :; done
        hub cluster remove worker1
        hub cluster add worker1 --context worker1
        pg_dump --format=custom --file hub.dump "$HUB_DATABASE_URL"
        pg_restore --list hub.dump"""
    script = "\n".join([*exports, steps])
    done = subprocess.run(["bash", "-ec", script], capture_output=True, text=True, cwd=tmp_path, timeout=120)
    assert done.returncode == 0, done.stderr
    assert "TABLE DATA hub workloads" in done.stdout


def test_U_16_a_hint_names_the_directory_unless_it_is_the_default(tmp_path, monkeypatch):
    monkeypatch.delenv("HUB_SANDBOX_DIR", raising=False)
    assert f"`hub sandbox up --dir {tmp_path}`" in run_hub("sandbox", "status", "--dir", tmp_path).stderr
    assert hint("down", default_directory()) == "hub sandbox down"


def _rights(role):
    rules = role["rules"]
    return {each for rule in rules for each in product(rule["apiGroups"], rule["resources"], rule["verbs"])}


@pytest.mark.sandbox
def test_U_16_the_sandbox_has_the_charts_roles_for_users():
    charted = chart.objects_in(chart.rendered("--show-only=templates/user-roles.yaml"))
    own = [role for _, role in user_roles(DEFAULT_KINDS)]
    assert {r["metadata"]["name"]: _rights(r) for r in own} == {r["metadata"]["name"]: _rights(r) for r in charted}


def test_a_directory_with_other_files_is_neither_used_nor_deleted(tmp_path):
    (tmp_path / "thesis.tex").touch()
    assert "is not empty" in run_hub("sandbox", "up", "--dir", tmp_path).stderr
    assert "no sandbox" in run_hub("sandbox", "down", "--dir", tmp_path).stdout
    assert (tmp_path / "thesis.tex").exists()
