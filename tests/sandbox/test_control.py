import subprocess

import psutil
import pytest

from hub.sandbox import control
from tests.support.hub_process import run_hub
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


def test_a_directory_with_other_files_is_neither_used_nor_deleted(tmp_path):
    (tmp_path / "thesis.tex").touch()
    assert "is not empty" in run_hub("sandbox", "up", "--dir", tmp_path).stderr
    assert "no sandbox" in run_hub("sandbox", "down", "--dir", tmp_path).stdout
    assert (tmp_path / "thesis.tex").exists()
