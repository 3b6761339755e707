"""The releases, and each one's own code, taken from Git. Every test here covers each one in the list."""

import io
import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from tests.support.fleets.chart import ROOT

RELEASES = ["17e5cc4"]


class Tree:
    """The code of a release, or today's. It runs with today's libraries."""

    def __init__(self, root):
        self.root = root
        self.command = [sys.executable, "-P", "-m", "hub"]
        self.environment = {"PYTHONPATH": str(root)}

    @classmethod
    def of(cls, commit, directory):
        archive = subprocess.run(["git", "-C", ROOT, "archive", commit], capture_output=True)
        if archive.returncode:
            pytest.skip(f"needs commit {commit}, which a shallow clone or an archive lacks")
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(directory, filter="data")
        return cls(directory)

    def hub(self, kubeconfig, *words):
        return self._output([*self.command, *map(str, words)], KUBECONFIG=str(kubeconfig))

    def interfaces(self):
        found = json.loads(self._output([sys.executable, "-P", Path(__file__).with_name("interfaces.py")]))
        assert Path(found.pop("package")).is_relative_to(self.root)
        return found

    def _output(self, command, **variables):
        environment = os.environ | self.environment | variables
        result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
        assert result.returncode == 0, result.stderr
        return result.stdout


TODAY = Tree(ROOT)
