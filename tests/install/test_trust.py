from copy import deepcopy

import pytest

from hub.api import keys, resources
from hub.api.meta import key_of
from hub.install.endpoint import Endpoint
from hub.install.trust import Trust
from hub.install.webhooks import calls_to_the_hub
from tests.support.objects.manifests import as_stored


class Manager:
    """It has the hub's objects, and has given up or not on its API services."""

    def __init__(self, available):
        status = {"conditions": [{"type": "Available", "status": available}]}
        made = calls_to_the_hub(Endpoint("kueue-system"), b"authority")
        self.objects = {(resource, key_of(each)): each | {"status": status} for resource, each in made}
        self.patched = []

    async def get(self, resource, key):
        return as_stored(deepcopy(self.objects[resource, key]))

    async def patch(self, resource, seen, changes):
        self.patched.append((resource, list(changes["metadata"]["annotations"])))


@pytest.mark.parametrize(("available", "changed"), [("True", 0), ("False", 5)])
async def test_only_an_unavailable_api_service_is_changed_so_that_it_is_tried_at_once(available, changed):
    manager = Manager(available)
    assert await Trust(manager, "kueue-system").spread(b"authority")
    assert manager.patched == [(resources.API_SERVICES, [keys.ANSWERS_SINCE])] * changed
