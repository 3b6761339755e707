"""`hub serve` as a child process."""

import json
import os
import subprocess
import sys

import psutil
import requests
import yaml

from tests.support import forked
from tests.support.waiting import eventually


def run_hub(*arguments, env=()):
    inherited = {name: value for name, value in os.environ.items() if name not in ("KUBECONFIG", "HUB_DATABASE_URL")}
    command = [sys.executable, "-m", "hub", *map(str, arguments)]
    return subprocess.run(command, env=inherited | dict(env), capture_output=True, text=True, timeout=300)


class HubProcess:
    def __init__(self, sandbox, directory):
        self.kubeconfig_directory = directory / "kubeconfigs"
        self.kubeconfig_directory.mkdir()
        self._sandbox = sandbox
        self._directory = directory
        self._process = None
        self._flags = sandbox.hub_flags
        self._starts = 0
        self._settings = None

    @property
    def log_path(self):
        return self._directory / f"hub-{self._starts}.log"

    def log(self):
        lines = self.log_path.read_text().split("\n")[:-1]
        return [json.loads(line) if line.startswith("{") else {"event": line} for line in lines]

    def all_output(self):
        return "".join((self._directory / f"hub-{n}.log").read_text() for n in range(1, self._starts + 1))

    def logged(self, text):
        return [entry for entry in self.log() if text in entry["event"]]

    def start(self, config=None, *, database_url=None, until="leading"):
        self.stop()
        self._settings = (config, database_url)
        self._starts += 1
        config = dict(config or {})
        defaults = {"origin": "multikueue", "gcInterval": "1s", "kubeconfigDirectory": str(self.kubeconfig_directory)}
        config["multiKueue"] = defaults | config.get("multiKueue", {})
        file = self._directory / "config.yaml"
        file.write_text(yaml.safe_dump(config))
        found_by = {
            "KUBECONFIG": str(self._sandbox.kubeconfig()),
            "HUB_DATABASE_URL": database_url or self._sandbox.database_url,
        }
        self._process = forked.start(["serve", "--config", str(file), *self._flags], found_by, self.log_path)
        eventually(lambda: self._process.exitcode is not None or self.logged(until))
        assert self.logged(until), self.log_path.read_text()

    def ensure_default(self):
        if self._process is None or self._process.exitcode is not None or self._settings != (None, None):
            self.start()

    def stop(self):
        if self._process and self._process.exitcode is None:
            self._process.terminate()
            assert self.exit_status() == 0, self.log_path.read_text()

    def exit_status(self):
        self._process.join(30)
        return self._process.exitcode

    def kill(self):
        self._process.kill()
        self._process.join()

    def get(self, path):
        return requests.get(f"http://127.0.0.1:{self._sandbox.ports['hub-http']}{path}", timeout=30)

    def sockets_to(self, port):
        """The local ports of its open connections to `port`."""
        connections = psutil.Process(self._process.pid).net_connections("tcp")
        return {c.laddr.port for c in connections if c.raddr and c.raddr.port == port}
