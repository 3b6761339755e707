"""A researcher's namespace: a queue over two flavors that borrows, a sweep that has ended, and a long backlog."""

import yaml

from hub.api import keys, resources
from tests.reports.story import MARKUP
from tests.support.fleets.gpu_fleet import GPU
from tests.support.objects import manifests

LONG_NAME = "resnet-imagenet-augmentation-ablation-learning-rate-seed"
BACKLOG = 300


class Lab:
    def __init__(self, fleet, user, directory):
        self.fleet, self.user, self.team, self._directory = fleet, user, user.team, directory
        self.namespace, self.submissions = self.team.name, []
        self._make_queues()
        self._sweep()
        self.submit(self.user.job("big", annotations={keys.HOLD: "true"}), f"--count={BACKLOG}")
        self.team.run("borrower", requests={GPU: 2}, queue="gpus")
        self.team.run("taken-1")
        self.submit(self.user.job("taken"), "--count=2", name="clash")
        for number in range(12):
            self.user.create(f"{LONG_NAME}-{number:02}", requests={GPU: 4}, queue="gpus")
        self.team.reaches("grid-0", "succeeded")
        self.team.reaches("grid-1", "failed")

    def submit(self, manifest, *flags, name=None):
        name = name or manifest["metadata"]["name"]
        (file := self._directory / f"{name}.yaml").write_text(yaml.safe_dump(manifest))
        status, said = self.fleet.outcome("submit", "-f", file, "--name", name, *flags, kubeconfig=self.user.kubeconfig)
        assert status == 0, said
        self.submissions.append(name)

    def _make_queues(self):
        team, spare = self.team, f"{self.namespace}-spare"
        team.queue({"cpu": 20})
        team.make(resources.RESOURCE_FLAVORS, spare)
        team.queue({GPU: 1}, name="lender", cohortName=team.name)
        group = manifests.resource_group({"sandbox": {GPU: 1}, spare: {GPU: 1}})
        self.gpu_queue = team.queue(name="gpus", cohortName=team.name, resourceGroups=[group])

    def _sweep(self):
        (points := self._directory / "points.csv").write_text(f"status,note\n0,fine\n3,{MARKUP}\n")
        self.submit(self.user.job("grid", "sleep 1; exit $(status)"), "--params", points, "--max-running=2")
