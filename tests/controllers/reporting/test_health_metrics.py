import re
import time
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest
import yaml
from prometheus_client import REGISTRY
from prometheus_client.parser import text_string_to_metric_families

from hub.api import resources
from hub.api.meta import Meta
from hub.errors import ClusterError
from hub.kube.credentials.own_kubeconfig import connect_trusted
from tests.support.fleets.hub_process import HubProcess
from tests.support.waiting import eventually

BROKEN = "worker_broken_watches_total"
ALERTS = Path(__file__).parents[3] / "deploy/prometheus/alerts.yaml"


def scrape(hub, **labels):
    samples = (
        sample for family in text_string_to_metric_families(hub.get("/metrics").text) for sample in family.samples
    )
    ours = (
        each for each in samples if each.name.startswith("federation_hub_") and labels.items() <= each.labels.items()
    )
    return {each.name.removeprefix("federation_hub_"): each.value for each in ours}


def test_the_leader_exports_all_that_the_alerts_name_and_a_workers_series_go_with_it(
    team, hub, sandbox, manager, workers
):
    path = resources.SERVICE_ACCOUNTS.path(team.name, "default", "token")
    token = workers["worker1"].request("POST", path, {"spec": {"expirationSeconds": 3600}}).json()["status"]["token"]
    kubeconfig = yaml.safe_load(sandbox.hub_kubeconfig("worker1").read_text())
    kubeconfig["users"][0]["user"]["token"] = token
    name = team.register(yaml.safe_dump(kubeconfig))
    expiry = eventually(lambda: scrape(hub, worker=name).get("worker_credential_expiry_timestamp_seconds"))
    assert expiry == pytest.approx(time.time() + timedelta(hours=1).total_seconds(), abs=120)
    assert scrape(hub, worker="worker1").keys() == {"worker_up", "worker_watch_age_seconds", BROKEN}

    expressions = " ".join(rule["expr"] for rule in yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"])
    # These have a series only while there is such a pod, receiver or budget. The tests of those see them.
    of_budgets = ("state", "unreadable", "renews_timestamp_seconds", "runs_out_timestamp_seconds")
    without_series = {"stuck_pod", "notification_delay_seconds", *(f"budget_{each}" for each in of_budgets)}
    assert set(re.findall(r"federation_hub_(\w+)", expressions)) - scrape(hub).keys() == without_series
    assert without_series <= set(re.findall(r"# TYPE federation_hub_(\w+) gauge", hub.get("/metrics").text))
    assert scrape(hub)["leader"] == 1
    assert 0 < scrape(hub)["manager_watch_age_seconds"] < 135
    assert scrape(hub, kind="Cohort") == {"refused_status_writes_total": 0}

    manager.delete(resources.MULTIKUEUE_CLUSTERS, name)
    eventually(lambda: scrape(hub, worker=name) == {})


def test_a_dispatch_is_timed_and_a_cut_worker_is_down_and_ages(team, hub, plain_fleet):
    before = scrape(hub)
    team.queue()
    team.submit("train")
    team.completes("train")
    (attempt,) = team.rows("attempts", "train", "assigned_at")
    added = [
        scrape(hub)[name] - before[name] for name in ("dispatch_latency_seconds_count", "dispatch_latency_seconds_sum")
    ]
    assert added == [1, pytest.approx((attempt["started_at"] - attempt["assigned_at"]).total_seconds())]

    broken = scrape(hub, worker="worker1")[BROKEN]
    plain_fleet.cut("worker1")
    eventually(lambda: scrape(hub, worker="worker1")["worker_up"] == 0)
    assert scrape(hub, worker="worker2")["worker_up"] == 1
    assert scrape(hub, worker="worker1")[BROKEN] == broken + 1
    age = scrape(hub, worker="worker1")["worker_watch_age_seconds"]
    aged = eventually(lambda: (now := scrape(hub, worker="worker1")["worker_watch_age_seconds"]) > age + 0.5 and now)
    mended_at = time.monotonic()
    plain_fleet.mend("worker1")
    eventually(lambda: scrape(hub, worker="worker1")["worker_up"] == 1)
    assert scrape(hub, worker="worker1")["worker_watch_age_seconds"] < time.monotonic() - mended_at + aged / 2


def test_a_standby_says_that_it_does_not_lead_and_nothing_of_workers(hub, sandbox, tmp_path):
    standby = HubProcess(sandbox, tmp_path, replica=True)
    try:
        standby.start(until="standing by")
        exported = scrape(standby)
    finally:
        standby.stop()
    assert (exported["leader"], exported["manager_watch_age_seconds"] > 0) == (0, True)
    assert not [name for name in exported if name.startswith("worker_")]


async def test_only_a_status_write_that_is_refused_counts(team, sandbox):
    def count():
        return REGISTRY.get_sample_value("federation_hub_refused_status_writes_total", {"kind": "Cohort"}) or 0

    seen, before = Meta.of(team.make(resources.COHORTS, spec={})), count()
    client, outcomes = await connect_trusted(str(sandbox.kubeconfig())), []
    for meta, changes, subresource in (
        (replace(seen, resource_version="1"), {"status": {}}, "status"),
        (replace(seen, key=resources.Key("", "absent")), {"status": {}}, "status"),
        (seen, {"spec": {"parentName": 1}}, ""),
        (seen, {"status": {"fairSharing": 1}}, "status"),
    ):
        try:
            await client.patch(resources.COHORTS, meta, changes, subresource, if_unchanged=meta is not seen)
        except ClusterError as error:
            outcomes.append((error.status, count() - before))
    await client.close()
    assert outcomes == [(409, 0), (404, 0), (422, 0), (422, 1)]
