"""`hub serve` as a child process."""

import json
import os
import signal
import subprocess
import sys

import psutil
import requests
import yaml

from hub.sandbox.control import free_ports
from tests.support.fleets import forked
from tests.support.waiting import eventually


def run_hub(*arguments, env=()):
    inherited = {name: value for name, value in os.environ.items() if name not in ("KUBECONFIG", "HUB_DATABASE_URL")}
    command = [sys.executable, "-m", "hub", *map(str, arguments)]
    return subprocess.run(command, env=inherited | dict(env), capture_output=True, text=True, timeout=300)


def account_kubeconfig(sandbox):
    return sandbox.directory / "account.kubeconfig"


class HubProcess:
    def __init__(self, sandbox, directory, *, replica=False):
        """The API server calls only the one that is no `replica`."""
        self.kubeconfig_directory = directory / "kubeconfigs"
        self.kubeconfig_directory.mkdir()
        self._sandbox = sandbox
        self._directory = directory
        self._process = None
        self._ports = free_ports(2) if replica else [sandbox.ports["hub-https"], sandbox.ports["hub-http"]]
        self._flags = [
            f"--{name}-address=127.0.0.1:{port}" for name, port in zip(("https", "http"), self._ports, strict=True)
        ]
        self._starts = 0
        self._settings = None
        self.base_config = {}
        """What every start's configuration is laid over."""
        self._started_with = {}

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

    def command(self, *arguments):
        """Another `hub` command, as the manager's admin."""
        return run_hub(*arguments, "--kubeconfig", self._sandbox.kubeconfig())

    def start(self, config=None, *, database_url=None, until="leading", sabotage=None, environment=None, role=None):
        self.stop()
        self._settings = (config, database_url, sabotage, environment, role)
        self._starts += 1
        self._started_with = self.base_config
        config = self.base_config | dict(config or {})
        defaults = {"origin": "multikueue", "gcInterval": "1s", "kubeconfigDirectory": str(self.kubeconfig_directory)}
        config["multiKueue"] = defaults | config.get("multiKueue", {})
        file = self._directory / "config.yaml"
        file.write_text(yaml.safe_dump(config))
        found_by = {
            "KUBECONFIG": str(account_kubeconfig(self._sandbox)),
            "HUB_DATABASE_URL": database_url or self._sandbox.database_url,
            **(environment or {}),
        }
        words = ["serve", "--config", str(file), *self._flags, *([f"--role={role}"] if role else [])]
        self._process = forked.start(words, found_by, self.log_path, sabotage)
        if until:
            eventually(lambda: self._process.exitcode is not None or self.logged(until))
            assert self.logged(until), self.log_path.read_text()

    @property
    def is_running(self):
        return self._process is not None and self._process.exitcode is None

    @property
    def is_leading(self):
        terms = [entry["event"] for entry in self.log() if "leading" in entry["event"]]
        return self.is_running and terms[-1:] == ["leading"]

    @property
    def pid(self):
        return self._process.pid

    def signal(self, signum):
        os.kill(self._process.pid, signum)

    def ensure_default(self):
        if not self.is_running or any(self._settings) or self._started_with != self.base_config:
            self.start()

    def stop(self):
        if self.is_running:
            self.signal(signal.SIGCONT)
            self._process.terminate()
            assert self.exit_status() == 0, self.log_path.read_text()

    def exit_status(self):
        self._process.join(30)
        return self._process.exitcode

    def kill(self):
        self._process.kill()
        self._process.join()

    def get(self, path):
        return requests.get(f"http://127.0.0.1:{self._ports[1]}{path}", timeout=30)

    def sockets_to(self, port):
        """The local ports of its open connections to `port`."""
        connections = psutil.Process(self._process.pid).net_connections("tcp")
        return {c.laddr.port for c in connections if c.raddr and c.raddr.port == port}
