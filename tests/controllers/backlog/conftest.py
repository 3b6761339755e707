import json

import pytest
import yaml

from hub.api import resources
from hub.api.resources import JOBS
from tests.support.objects import manifests

COUNTS = (
    *("waiting", "suspended", "held", "refused", "cancelled"),
    *("active", "succeeded", "failed", "deleted", "forgotten"),
)


class Backlog:
    """A team's use of the commands."""

    def __init__(self, team, manager, sandbox, command, directory):
        self._team = team
        self._manager = manager
        self._sandbox = sandbox
        self._command = command
        self._directory = directory

    def job(self, name, command="exit 0", **options):
        return manifests.job(name, self._team.name, command, **options)

    def file(self, *jobs):
        path = self._directory / "jobs.yaml"
        path.write_text(yaml.safe_dump_all(jobs))
        return path

    def hub(self, *words, **options):
        return self._command(*words, "-n", self._team.name, **options)

    def submit(self, name, count, command="exit 0", kubeconfig=None, **options):
        file = self.file(self.job(name, command, **options))
        return self.hub("submit", "-f", file, "--count", count, "--name", name, kubeconfig=kubeconfig)

    def report(self, *words, **options):
        return json.loads(self.hub(*words, "-o", "json", **options).out)

    def counts(self, submission):
        (row,) = self.report("backlog", "list", submission)["items"]
        counts = {name: row[name] for name in COUNTS if row[name]}
        assert sum(counts.values()) == row["total"]
        return counts

    def on_manager(self):
        return sorted(job["metadata"]["name"] for job in self._manager.list(JOBS, self._team.name))

    def set_quota(self, cpu):
        groups = [manifests.resource_group({"sandbox": {"cpu": cpu}})]
        self._manager.patch(resources.CLUSTER_QUEUES, self._team.name, {"spec": {"resourceGroups": groups}})

    def user(self, name, *verbs):
        """The kubeconfig of someone who may do that to the team's Jobs, through a group."""
        rbac, team = resources.CLUSTER_ROLES.group, self._team
        role = team.make(
            resources.CLUSTER_ROLES,
            f"{team.name}-{name}",
            rules=[{"apiGroups": ["batch"], "resources": ["jobs"], "verbs": verbs}],
        )
        reference = {"apiGroup": rbac, "kind": "ClusterRole", "name": role["metadata"]["name"]}
        team.make(
            resources.ROLE_BINDINGS,
            name,
            roleRef=reference,
            subjects=[{"apiGroup": rbac, "kind": "Group", "name": f"{name}s"}],
        )
        config = yaml.safe_load(self._sandbox.kubeconfig().read_text())
        config["users"][0]["user"] |= {"as": name, "as-groups": [f"{name}s"]}
        path = self._directory / f"{name}.kubeconfig"
        path.write_text(yaml.safe_dump(config))
        return path


@pytest.fixture
def backlog(team, manager, sandbox, command, sql, tmp_path):
    made = Backlog(team, manager, sandbox, command, tmp_path)
    yield made
    for row in sql(
        "SELECT submission FROM report.submissions WHERE namespace = %s AND waiting + suspended + held > 0", team.name
    ):
        made.hub("backlog", "cancel", "--submission", row["submission"], status=None)
