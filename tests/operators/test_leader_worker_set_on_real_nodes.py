"""Its controller runs on the manager alone."""

import pytest

from hub.api.resources import LEADER_WORKER_SETS
from hub.sandbox.layout import Shape
from tests.operators import controllers
from tests.support.fleets import queued_pods
from tests.support.fleets.fleet import Fleet
from tests.support.objects.services import Service, template
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def fleet(operators, dashboard, tmp_path_factory):
    controller = controllers.LEADER_WORKER_SET
    with Fleet.started(Shape(workers=1, hub=False, real_nodes=True), tmp_path_factory) as fleet:
        controllers.install_crds(controller, operators, fleet.manager)
        with controllers.running(controller, operators, fleet.sandbox, fleet.manager, dashboard):
            eventually(lambda: controllers.takes_a_leader_worker_set(fleet.manager), 90)
            with queued_pods.switched_on(fleet):
                yield fleet


def test_its_workers_reach_their_leader_by_the_address_that_they_are_given(fleet):
    leader = template("hostname > /tmp/index.html; httpd -f -h /tmp", "10m")
    worker = template("until wget -qO- $LWS_LEADER_ADDRESS 2>&-; do sleep 0.2; done; sleep 1000", "10m")
    with fleet.default_hub(), fleet.team() as team:
        team.queue()
        service = Service(fleet, team, LEADER_WORKER_SETS)
        service.create(2, leaderWorkerTemplate={"size": 2, "leaderTemplate": leader, "workerTemplate": worker})
        service.until(4)
        eventually(lambda: fleet.kubectl("--context=worker1", "logs", "-n", team.name, "web-1-1") == "web-1\n")
