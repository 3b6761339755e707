"""The test as a cluster's autoscaler."""

from dataclasses import replace

from hub.api import keys, resources
from hub.api.resources import PROVISIONING_REQUESTS
from tests.support.actors.kube import now
from tests.support.objects import crds
from tests.support.waiting import eventually


class Autoscaler:
    def __init__(self, cluster, version="v1"):
        self._cluster = cluster
        self._resource = replace(PROVISIONING_REQUESTS, version=version)

    def install(self):
        """False if it is there already."""
        return crds.install(self._cluster, self._resource)

    def uninstall(self):
        crds.uninstall(self._cluster, self._resource)

    def check(self, team, **settings):
        """A provisioning check and its settings, both with the team's name."""
        spec = {"provisioningClassName": "queued.example.com", **settings}
        team.make(resources.PROVISIONING_REQUEST_CONFIGS, on=self._cluster, spec=spec)
        parameters = {"apiGroup": keys.KUEUE, "kind": "ProvisioningRequestConfig", "name": team.name}
        spec = {"controllerName": keys.PROVISIONING, "parameters": parameters}
        team.make(resources.ADMISSION_CHECKS, on=self._cluster, spec=spec)
        return team.name

    def requests(self, team):
        return self._cluster.list(self._resource, team.name)

    def request(self, team, attempt):
        """Waits until that attempt's is the only one."""

        def only():
            found = self.requests(team)
            return len(found) == 1 and found[0]["metadata"]["name"].endswith(f"-{attempt}") and found[0]

        return eventually(only)

    def answer(self, team, attempt, *types, message="", **status):
        name = self.request(team, attempt)["metadata"]["name"]
        said = {"status": "True", "reason": "Test", "message": message, "lastTransitionTime": now()}
        status["conditions"] = [{"type": type_, **said} for type_ in types]
        self._cluster.patch(self._resource, name, {"status": status}, team.name, "status")
        return name
