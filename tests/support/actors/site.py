"""A team with a web server on a real node, one of its users, and a user of another team. Neither knows a worker."""

import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import sys
import termios
from contextlib import contextmanager, suppress

import requests
import yaml

from hub.api import resources
from hub.api.resources import PODS
from hub.install.worker_role import exec_rule
from tests.support.actors.kube import is_true
from tests.support.fleets import queued_pods, virtual_nodes
from tests.support.waiting import eventually

HUB = (sys.executable, "-m", "hub")
SMALL = {"cpu": "10m"}
_SERVER = "mkdir -p /srv; echo hello > /srv/index.html; echo serving; httpd -f -p 8080 -h /srv"
_USERS_RULES = [
    {"apiGroups": [""], "resources": ["pods"], "verbs": ["create", "get", "list", "watch", "delete"]},
    {"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["create", "get", "list", "watch", "delete"]},
    {"apiGroups": [""], "resources": ["pods/log"], "verbs": ["get"]},
    exec_rule(),
]


class Terminal:
    def __init__(self, process, descriptor):
        self.process, self.descriptor, self.shown = process, descriptor, ""

    def type(self, text):
        os.write(self.descriptor, text.encode())

    def resize(self, columns, lines):
        fcntl.ioctl(self.descriptor, termios.TIOCSWINSZ, struct.pack("HHHH", lines, columns, 0, 0))

    def shows(self, text):
        with suppress(OSError):  # Its program has ended.
            while select.select([self.descriptor], [], [], 0)[0]:
                self.shown += os.read(self.descriptor, 2**16).decode()
        return text in self.shown

    def until(self, text):
        def is_shown():
            assert self.shows(text), self.shown
            return True

        eventually(is_shown)


class Site:
    def __init__(self, fleet, team, other_team):
        self.fleet, self.team = fleet, team
        self.insider = self.user("alice", _USERS_RULES)
        self.outsider = self.user("bob", _USERS_RULES, other_team)

    def user(self, name, rules, team=None):
        """A kubeconfig for the manager alone. Its namespace is always this team's, whoever's the rights are."""
        team, role = team or self.team, {"kind": "Role", "name": name}
        team.make(resources.ROLES, name, rules=rules)
        team.make(resources.ROLE_BINDINGS, name, roleRef=role, subjects=[{"kind": "User", "name": name}])
        with self.fleet.manager.as_user(name) as user:
            first = rules[0]
            eventually(lambda: user.may(first["verbs"][0], first["apiGroups"][0], first["resources"][0], team.name))
        path = self.fleet.kubeconfig_as(name)
        config = yaml.safe_load(path.read_text())
        config["contexts"], config["clusters"] = config["contexts"][:1], config["clusters"][:1]
        config["contexts"][0]["context"]["namespace"] = self.team.name
        path.write_text(yaml.safe_dump(config))
        return path

    def start(self, *pods):
        with self.fleet.manager.as_user("alice") as alice:
            names = [alice.create(PODS, pod)["metadata"]["name"] for pod in pods]
            eventually(lambda: all(is_true(alice.get(PODS, name, self.team.name), "Ready") for name in names))

    def pod(self, name, command="sleep 1000", **options):
        options = {"requests": SMALL, "terminationGracePeriodSeconds": 0} | options
        return queued_pods.pod(name, self.team.name, command, **options)

    def web_server(self, name="web", **options):
        pod = self.pod(name, _SERVER, **options)
        pod["spec"]["containers"][0]["ports"] = [{"name": "http", "containerPort": 8080}]
        return pod

    def hub(self, *arguments, status=0, user=None):
        """What it printed."""
        ended, said = self.fleet.outcome(*arguments, kubeconfig=user or self.insider)
        assert ended == status, said
        return said

    @contextmanager
    def process(self, command, **options):
        with subprocess.Popen(command, env=os.environ | {"KUBECONFIG": str(self.insider)}, **options) as process:
            try:
                yield process
            finally:
                process.kill()

    @contextmanager
    def terminal(self, command, columns=91, lines=37):
        ours, theirs = pty.openpty()
        terminal = Terminal(None, ours)
        terminal.resize(columns, lines)
        # As its controlling terminal, or it would not hear of a new size.
        in_a_session = ["setsid", "--ctty", *map(str, command)]
        try:
            with self.process(in_a_session, stdin=theirs, stdout=theirs, stderr=theirs) as terminal.process:
                yield terminal
        finally:
            os.close(theirs)
            os.close(ours)

    @contextmanager
    def forwarding(self, command, ports=1):
        """Yields the process, and the local ports that it names."""
        with self.process(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
            found = []
            while len(found) < ports:
                line = process.stdout.readline()
                assert line, process.stderr.read()
                found += map(int, re.findall(r"Forwarding from 127\.0\.0\.1:(\d+)", line))
            yield process, *found

    def accesses(self, **wanted):
        rows = self.fleet.sql("SELECT * FROM report.pod_accesses WHERE namespace = %s ORDER BY at", self.team.name)
        return [row for row in rows if wanted.items() <= row.items()]


def page_at(port, path=""):
    with requests.Session() as session:
        session.trust_env = False
        return session.get(f"http://127.0.0.1:{port}/{path}", timeout=30).content


def allow_exec(team, worker):
    """With a role of its own, which goes with the team."""
    team.make(resources.CLUSTER_ROLES, on=worker, rules=[exec_rule()])
    binding = {"roleRef": {"kind": "ClusterRole", "name": team.name}}
    team.make(
        resources.CLUSTER_ROLE_BINDINGS, on=worker, subjects=[{"kind": "User", "name": worker.hub_user}], **binding
    )


@contextmanager
def opened_site(fleet):
    with virtual_nodes.switched_on(fleet), fleet.default_hub(), fleet.team() as team, fleet.team() as other:
        for worker in team.workers:
            allow_exec(team, worker)
        team.queue()
        site = Site(fleet, team, other)
        site.start(site.web_server())
        yield site
