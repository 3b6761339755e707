"""A researcher, who has only the chart's role `federation-hub-batch-user`, in one team's namespace."""

import json

import yaml

from hub.api import resources
from hub.install.endpoint import NAME
from tests.support.objects import manifests
from tests.support.waiting import eventually


class BatchUser:
    def __init__(self, fleet, team, directory, command=None, name="ada"):
        """With the fixture `command`, `hub` runs in this process. Without it, use `fleet.outcome`."""
        self.name = name
        self.team = team
        self.kube = fleet.manager.as_user(name)
        self._command = command
        self._directory = directory
        role = {"kind": "ClusterRole", "name": f"{NAME}-batch-user"}
        team.make(resources.ROLE_BINDINGS, name, roleRef=role, subjects=[{"kind": "User", "name": name}])
        config = yaml.safe_load(fleet.kubeconfig_as(name).read_text())
        for context in config["contexts"]:
            context["context"]["namespace"] = team.name
        self.kubeconfig = directory / f"{name}.kubeconfig"
        self.kubeconfig.write_text(yaml.safe_dump(config))
        eventually(lambda: self.kube.may("create", "batch", "jobs", team.name))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kube.__exit__()

    def hub(self, *words, status=0):
        return self._command(*words, status=status, kubeconfig=self.kubeconfig)

    def report(self, *words):
        return json.loads(self.hub(*words, "-o", "json").out)

    def job(self, name, command="exit 0", annotations=(), **options):
        """A manifest."""
        manifest = manifests.job(name, self.team.name, command, **options)
        if annotations:
            manifest["metadata"]["annotations"] = dict(annotations)
        return manifest

    def file(self, *jobs):
        path = self._directory / "jobs.yaml"
        path.write_text(yaml.safe_dump_all(jobs))
        return path

    def create(self, name, command="exit 0", **options):
        """As with kubectl. `kube.warnings` then has what the manager said."""
        return self.kube.create(resources.JOBS, self.job(name, command, **options))

    def submit(self, name, count, command="exit 0", *flags, **options):
        """The submission `name`, with the jobs `name-0` and so on."""
        file = self.file(self.job(name, command, **options))
        return self.hub("submit", "-f", file, "--count", count, "--name", name, *flags)

    def empty_backlog(self):
        query = "SELECT DISTINCT submission FROM hub.submitted_lots WHERE namespace = %s AND jobs > 0"
        for row in self.team.sql(f"{query} AND state != 'cancelled'", self.team.name):
            self.hub("backlog", "cancel", "--submission", row["submission"], status=None)
