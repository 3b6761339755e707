import math
from importlib.metadata import version

import pytest
from prometheus_client.parser import text_string_to_metric_families

from hub.api import keys, resources
from hub.api.resources import CLUSTER_QUEUES, JOBS, LOCAL_QUEUES, WORKLOADS
from hub.scheduling.cache.queue_usage import QueueUsage
from hub.scheduling.config.policy import ClusterQueue, Quota
from hub.scheduling.reporting.gauges import resource_samples
from tests.support.objects import manifests
from tests.support.waiting import eventually

THREE = ("nominal_quota", "borrowing_limit", "resource_reservation")


def scrape(hub, **wanted):
    families = text_string_to_metric_families(hub.get("/metrics").text)
    return [sample for family in families for sample in family.samples if wanted.items() <= sample.labels.items()]


def value(hub, name, **labels):
    return next((sample.value for sample in scrape(hub, **labels) if sample.name == f"kueue_{name}"), None)


@pytest.fixture
def with_resources(team, hub):
    hub.start({"metrics": {"enableClusterQueueResources": True}})


def test_resource_gauges_METRIC_1_METRIC_2_METRIC_3_METRIC_4_METRIC_5_METRIC_7(with_resources, team, hub, manager):
    """The status is the hub's own, so each case holds its total with a Workload that is admitted already."""

    def arrange(cohort="cohort", flavor="flavor", resource="cpu", nominal=1, limit=2, total=2):
        manager.delete(WORKLOADS, "holder", team.name)
        manager.create(WORKLOADS, manifests.workload("holder", team.name))
        assignment = {"name": "main", "count": 1, "flavors": {resource: flavor}, "resourceUsage": {resource: total}}
        status = {"admission": {"clusterQueue": team.name, "podSetAssignments": [assignment]}}
        manager.patch(WORKLOADS, "holder", {"status": status}, team.name, "status")
        group = manifests.resource_group({flavor: {resource: {"nominalQuota": nominal, "borrowingLimit": limit}}})
        manager.patch(CLUSTER_QUEUES, team.name, {"spec": {"cohortName": cohort, "resourceGroups": [group]}})
        labels = {"cohort": cohort, "cluster_queue": team.name, "flavor": flavor, "resource": resource}
        return [
            (name, labels | {"replica_role": "leader"}, n)
            for name, n in zip(THREE, (nominal, limit, total), strict=True)
        ]

    def three():
        samples = scrape(hub, cluster_queue=team.name)
        return [(name, s.labels, s.value) for name in THREE for s in samples if s.name == f"kueue_cluster_queue_{name}"]

    for change in (
        {},
        {"nominal": 2, "limit": 1, "total": 3},
        {"cohort": "cohort2"},
        {"flavor": "flavor2"},
        {"resource": "memory"},
    ):
        team.make(CLUSTER_QUEUES, spec={})
        for settings in ({}, change):
            expected = arrange(**settings)
            eventually(lambda expected=expected: three() == expected)
        assert value(hub, "cluster_queue_lending_limit", cluster_queue=team.name) == math.inf
        manager.delete(WORKLOADS, "holder", team.name)
        manager.delete(CLUSTER_QUEUES, team.name)
        eventually(lambda: scrape(hub, cluster_queue=team.name) == [])


def test_METRIC_6_without_a_reservation_in_the_status_there_is_no_series():
    """A running hub would put the reservation straight back."""
    queue = ClusterQueue("name", cohort="cohort", quotas={("flavor", "cpu"): Quota(1000, 2000)})
    samples = resource_samples(queue, {}, QueueUsage())
    assert {s.name: s.value for s in samples if s.name in THREE} == {"nominal_quota": 1, "borrowing_limit": 2}


def test_a_queues_life_in_metrics(team, hub, manager):
    team.make(resources.WORKLOAD_PRIORITY_CLASSES, value=1)
    team.make(resources.COHORTS, spec={"parentName": "root"})
    team.queue({"cpu": 1}, cohortName=team.name)
    team.run("first", labels={keys.PRIORITY_CLASS: team.name})
    team.submit("second")
    cluster, local = {"cluster_queue": team.name}, {"namespace": team.name}
    eventually(lambda: value(hub, "pending_workloads", status="inadmissible", **cluster) == 1)
    assert value(hub, "admitted_active_workloads", **cluster) == 1
    assert value(hub, "admitted_workloads_total", priority_class=team.name, **cluster) == 1
    assert value(hub, "local_queue_admission_wait_time_seconds_count", **local) == 1
    assert value(hub, "cluster_queue_status", status="active", **cluster) == 1
    assert value(hub, "cluster_queue_info", parent_cohort=team.name, root_cohort="root", **cluster) == 1
    assert value(hub, "admission_attempts_total", result="success") >= 1
    assert value(hub, "cluster_queue_nominal_quota", **cluster) is None
    assert value(hub, "unadmitted_workloads", underlying_cause="WaitingForQuota", **cluster) == 1
    assert value(hub, "build_info", git_version=f"v{version('federation-hub')}") == 1
    on_worker = {sample.name: sample.value for sample in scrape(hub, cluster=team.row("first")["cluster"], **cluster)}
    assert on_worker == {"multikueue_workloads_dispatched_total": 1, "multikueue_workloads_admitted_total": 1}

    manager.patch(WORKLOADS, team.workload("first")["metadata"]["name"], {"spec": {"active": False}}, team.name)
    team.completes("second")
    eventually(lambda: value(hub, "finished_workloads", **cluster) == 1)
    for name in ("evicted_workloads_total", "evicted_workloads_once_total", "workload_eviction_latency_seconds_count"):
        assert value(hub, name, reason="Deactivated", **cluster) == 1
    assert value(hub, "finished_workloads_total", **cluster) == 1

    manager.delete(JOBS, "first", team.name)
    manager.delete(LOCAL_QUEUES, "queue", team.name)
    manager.delete(CLUSTER_QUEUES, team.name)
    eventually(lambda: scrape(hub, **cluster) == scrape(hub, **local) == [])
    assert scrape(hub, cohort=team.name)
    manager.delete(resources.COHORTS, team.name)
    eventually(lambda: scrape(hub, cohort=team.name) == [])
