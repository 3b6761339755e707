"""The tutorial's commands, typed into a shell by someone who has only the researcher's role."""

import os
import re
import subprocess
import sys
from pathlib import Path

TUTORIAL = Path(__file__).parents[1] / "docs" / "tutorial.md"


def steps():
    """Each command, with the lines that the tutorial shows of its output."""
    for block in re.findall(r"```console\n(.*?)```", TUTORIAL.read_text(), re.DOTALL):
        for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            command, *shown = step.splitlines()
            yield command, shown


def has_words(line, shown):
    """In that order. The tutorial leaves out the columns that differ from run to run."""
    words = iter(line.split())
    return all(word in words for word in shown.split())


def test_a_researcher_gets_from_one_job_through_a_sweep_to_a_chain(ada, team, tmp_path):
    team.queue()
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"KUBECONFIG": str(ada.kubeconfig), "PATH": path}
    for command, shown in steps():
        done = subprocess.run(
            ["sh", "-c", command], cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120
        )
        assert done.returncode == 0, done
        assert all(any(has_words(line, each) for line in done.stdout.splitlines()) for each in shown), done

    assert team.started_pods() == [
        "hello",
        "oops",
        "prepare",
        "report",
        "scan-0",
        "scan-1",
        "scan-1",
        "scan-2",
        "train",
    ]
    prepare, train, report, rerun = map(team.row, ("prepare", "train", "report", "scan-1"))
    assert prepare["ended_at"] < train["started_at"]
    assert max(train["ended_at"], rerun["ended_at"]) < report["started_at"]
