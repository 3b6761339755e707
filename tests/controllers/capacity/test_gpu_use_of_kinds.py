"""Finding the attempt behind a pod's GPU metrics, for the kinds of job other than Job."""

import pytest

from hub.api.resources import PODS, SECRETS, TRAINING_RUNTIMES
from tests.controllers.capacity.test_kinds import queue  # noqa: F401
from tests.support.actors.operator import Operator
from tests.support.fleets import chart, queued_pods, released_roles
from tests.support.fleets.gpu_fleet import FOREVER, GPU
from tests.support.objects import samples
from tests.support.servers.prometheus import Exporter, Prometheus, serving
from tests.support.waiting import eventually

pytestmark = pytest.mark.long
CONFIG = {"gpuUse": {"interval": "1s", "idleAfter": "1s"}}


@pytest.fixture
def exporter(team, admin, tmp_path):
    made = Exporter()
    with serving(made.answer) as target, Prometheus(tmp_path, [(target, {})]) as prometheus:
        team.make(SECRETS, namespace=chart.HOME, stringData=prometheus.secret)
        admin.mark("worker1", prometheus=prometheus.address, prometheus_secret=team.name)
        yield made


@pytest.mark.usefixtures("queue")
def test_an_idle_job_of_each_kind_is_listed(fleet, team, exporter):
    for cluster in (fleet.manager, fleet.workers["worker1"]):
        team.make(TRAINING_RUNTIMES, "torch", on=cluster, spec=samples.RUNTIME)
    with queued_pods.switched_on(fleet, queued_pods.CONFIG | CONFIG):
        fleet.manager.create(PODS, queued_pods.pod("lone", team.name, FOREVER, requests={GPU: 1}))
        exporter.show(team.name, "lone", 0)
        for sample in samples.BUILT_IN:
            (operator := Operator(sample, fleet, team)).submit()
            operator.run()
            exporter.show(team.name, operator.name, 0)

        def are_listed():
            found = team.sql("SELECT job_kind, job_name FROM report.idle_jobs WHERE namespace = %s", team.name)
            expected = {sample.name: sample.resource.kind for sample in samples.BUILT_IN} | {"lone": "Pod"}
            assert {row["job_name"]: row["job_kind"] for row in found} == expected
            return True

        eventually(are_listed)
        fleet.manager.delete(PODS, "lone", team.name)
        eventually(lambda: fleet.manager.get(PODS, "lone", team.name) is None)


@pytest.mark.usefixtures("exporter")
def test_a_worker_that_hides_its_pods_cannot_be_sampled(fleet):
    with released_roles.without(fleet, fleet.workers["worker1"], ("list", "", "pods"), config=CONFIG):
        eventually(lambda: fleet.sql("SELECT reason FROM report.gpu_sampling") == [{"reason": "PodsHidden"}])
