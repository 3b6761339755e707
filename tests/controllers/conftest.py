import pytest

from hub.api.resources import MULTIKUEUE_CLUSTERS
from tests.support.actors.kube import is_true
from tests.support.servers.proxy import Proxy
from tests.support.waiting import eventually


@pytest.fixture
def proxy(team, sandbox, manager):
    """worker1, under the team's name."""
    with Proxy(sandbox, "worker1") as started:
        team.register(started.kubeconfig)
        eventually(lambda: is_true(manager.get(MULTIKUEUE_CLUSTERS, team.name), "Active"))
        yield started
