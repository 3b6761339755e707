"""A hub samples a plain worker and a queued one from one real Prometheus, as if that were the fleet's Thanos.

The tests share the jobs. Those that change something come last.
"""

import json
import threading
from contextlib import ExitStack
from decimal import Decimal
from functools import partial
from types import SimpleNamespace

import pytest

from hub.api.resources import JOBS, MULTIKUEUE_CLUSTERS, PODS, RESOURCE_FLAVORS, SECRETS
from tests.support.actors.batch_user import BatchUser
from tests.support.actors.kube import RefusedError
from tests.support.fleets import chart
from tests.support.fleets.gpu_fleet import FOREVER, GPU, ours
from tests.support.objects import manifests
from tests.support.servers.prometheus import PASSWORD, Exporter, Prometheus, serving
from tests.support.waiting import eventually

PLAIN, QUEUED, SPARE = "worker1", "hub1", "hub2"
CONFIG = {"gpuUse": {"interval": "1s", "idleAfter": "1s", "timeout": "5m"}}


@pytest.fixture(scope="module")
def fleet(mixed_fleet):
    mixed_fleet.hub.start(CONFIG)
    mixed_fleet.until_connected()
    log = mixed_fleet.hub.log_path
    yield mixed_fleet
    assert "Traceback" not in log.read_text()


def give(fleet, worker, address=None, selector=None, secret=None):
    annotations = ours(prometheus=address, prometheus_selector=selector, prometheus_secret=secret)
    fleet.manager.patch(MULTIKUEUE_CLUSTERS, worker, {"metadata": {"annotations": annotations}})


def pod_of(fleet, worker, team, job):
    found = eventually(lambda: fleet.workers[worker].list(PODS, team.name, labelSelector=f"job-name={job}"))
    return found[0]["metadata"]["name"]


@pytest.fixture(scope="module")
def site(fleet, tmp_path_factory):
    """The plain worker is scraped twice, as by a pair of servers. The other's labels are renamed to `exported_`."""
    with ExitStack() as stack:
        team, other = stack.enter_context(fleet.team()), stack.enter_context(fleet.team())
        exporters = {PLAIN: Exporter(), QUEUED: Exporter()}
        plain, queued = (stack.enter_context(serving(exporter.answer)) for exporter in exporters.values())
        targets = [(plain, {"cluster": PLAIN, "replica": replica}) for replica in "ab"]
        targets.append((queued, {"cluster": QUEUED, "namespace": "gpu-operator", "pod": "dcgm-exporter-x"}))
        prometheus = stack.enter_context(Prometheus(tmp_path_factory.mktemp("prometheus"), targets))

        team.make(RESOURCE_FLAVORS, metadata={"annotations": ours(prices=f"{GPU}=3600")})
        team.queue(workers=[PLAIN], resourceGroups=[manifests.resource_group({team.name: {"cpu": 100, GPU: 100}})])
        team.queue(name="queued", on=fleet.workers[QUEUED])
        team.queue(name="queued", workers=[QUEUED])
        other.queue(workers=[PLAIN])
        jobs = [
            (team, "busy", PLAIN, (90, 0)),
            (team, "idle", PLAIN, (0, 2)),
            (team, "half-seen", PLAIN, (0, None)),
            (team, "unseen", PLAIN, (None,)),
            (team, "busy-on-mig", QUEUED, (50,)),
            (team, "idle-and-queued", QUEUED, (1,)),
            (other, "theirs", PLAIN, (0,)),
        ]
        for owner, name, worker, uses in jobs:
            owner.submit(name, FOREVER, queue="queued" if worker == QUEUED else "queue", requests={GPU: len(uses)})
        for owner, name, worker, uses in jobs:
            shown = [use for use in uses if use is not None]
            exporters[worker].show(owner.name, pod_of(fleet, worker, owner, name), *shown, mig="mig" in name)
        exporters[QUEUED].show(team.name, pod_of(fleet, PLAIN, team, "unseen"), 0)  # A namesake on another cluster.

        # Throughout, the third worker's Prometheus does not answer.
        over = threading.Event()
        silent = stack.enter_context(serving(lambda _: over.wait() and (503, {}, b"")))
        stack.callback(over.set)
        for worker in (SPARE, *exporters):
            stack.callback(give, fleet, worker)
        give(fleet, SPARE, silent)
        team.make(SECRETS, namespace=chart.HOME, stringData=prometheus.secret)
        for worker in exporters:
            give(fleet, worker, f"{prometheus.address}/", f'cluster="{worker}"', team.name)
        ada = stack.enter_context(BatchUser(fleet, team, tmp_path_factory.mktemp("ada")))
        yield SimpleNamespace(team=team, other=other, ada=ada, prometheus=prometheus, exporters=exporters)


def rows(site, view):
    found = site.team.sql(f"SELECT * FROM report.{view} WHERE namespace IN (%s, %s)", site.team.name, site.other.name)
    return {row["job_name"]: row for row in found}


def until_idle(site, *names):
    return eventually(lambda: (found := rows(site, "idle_jobs")).keys() == set(names) and found)


def sampling(fleet):
    return {row["cluster"]: row for row in fleet.sql("SELECT * FROM report.gpu_sampling")}


def until_reason(fleet, worker, reason, cause):
    eventually(lambda: (row := sampling(fleet).get(worker)) and row["reason"] == reason and cause in row["message"])


def trouble(fleet, kubeconfig=None):
    entries = json.loads(fleet.outcome("status", "-o", "json", kubeconfig=kubeconfig)[1])["trouble"]
    return {each["subject"]: each["message"] for each in entries if "GPU use" in each["message"]}


def test_use_is_sampled_and_only_jobs_that_are_known_to_be_idle_are_listed(site, fleet):
    idle = until_idle(site, "idle", "idle-and-queued", "theirs")
    assert [idle["idle"][name] for name in ("cluster", "gpus", "utilization", "memory_gib")] == [PLAIN, 2, 1, 2]
    use = eventually(lambda: len(found := rows(site, "gpu_use")) == 6 and found)
    figures = {
        name: (row["gpus"], round(row["mean_utilization"], 6), round(row["idle_gpu_hours"] / row["gpu_hours"], 6))
        for name, row in use.items()
    }
    assert figures == {
        "busy": (2, 45, 0.5),
        "idle": (2, 1, 1),
        "half-seen": (1, 0, 1),
        "busy-on-mig": (1, 50, 0),
        "idle-and-queued": (1, 1, 1),
        "theirs": (1, 0, 1),
    }
    assert float(use["idle"]["idle_cost"]) == pytest.approx(3600 * use["idle"]["idle_gpu_hours"])
    assert use["theirs"]["idle_cost"] is None
    assert {round(row["utilization"], 6) for row in site.team.rows("gpu_samples", "busy", "at")} == {45}

    def health():
        return [sampling(fleet)[PLAIN][name] for name in ("working", "gpus", "pods", "unread_pods")]

    eventually(lambda: health() == [True, 6, 5, 1])


def test_a_user_sees_the_idle_jobs_of_her_namespace_only(site, fleet):
    def as_ada(*words):
        status, said = fleet.outcome(*words, kubeconfig=site.ada.kubeconfig)
        assert status == 0, said
        return said

    def is_listed():
        report = json.loads(as_ada("waste", "-o", "json"))["idle"]
        assert [job["jobName"] for job in report["items"]] == ["idle", "idle-and-queued"]
        assert {job["jobName"] for job in report["leastUsed"]} == {"busy", "idle", "half-seen", "idle-and-queued"}
        assert Decimal(report["items"][0]["idleCost"]) > 0
        return report["sampled"]

    eventually(is_listed)
    eventually(lambda: "idle-and-queued" in as_ada("waste").partition("Idle now (all GPUs below 5% for 1s)")[2])
    eventually(lambda: "\nIdle:      for " in as_ada("explain", "idle"))
    history = as_ada("history", "busy")
    assert "GPU use:   45% on average, with up to 2Gi on one GPU" in history
    assert "Idle:" not in history
    assert "GPU use" not in as_ada("explain", "unseen")
    for scope in ("", f"namespaces/{site.other.name}/"):
        with pytest.raises(RefusedError, match="cannot list jobs"):
            site.ada.kube.request("GET", f"/apis/reports.federation.hub/v1/{scope}reports/idle")


def test_the_webhook_refuses_an_address_with_a_password_and_a_selector_that_is_a_query(site, fleet):
    with pytest.raises(RefusedError, match="must not hold credentials"):
        give(fleet, SPARE, site.prometheus.address.replace("://", "://hub:word@"))
    with pytest.raises(RefusedError, match="must be label matchers"):
        give(fleet, SPARE, site.prometheus.address, 'a="b"} or up{c="d"')


def test_a_job_leaves_the_list_when_it_works_again_or_ends_and_keeps_its_history(site, fleet):
    until_idle(site, "idle", "idle-and-queued", "theirs")
    site.exporters[PLAIN].show(site.team.name, pod_of(fleet, PLAIN, site.team, "idle"), 0, 70)
    fleet.manager.delete(JOBS, "theirs", site.other.name)  # Its series linger.
    eventually(lambda: rows(site, "gpu_use")["theirs"]["outcome"])
    eventually(lambda: rows(site, "gpu_use")["idle"]["mean_utilization"] > 2)
    until_idle(site, "idle-and-queued")


def test_trouble_with_a_prometheus_is_shown_to_the_admin_and_does_not_look_like_idleness(site, fleet):
    team, address = site.team, site.prometheus.address
    until = partial(until_reason, fleet, PLAIN)
    team.make(SECRETS, "wrong", namespace=chart.HOME, stringData=site.prometheus.secret | {"password": "old"})
    give(fleet, PLAIN, address, secret="wrong")
    until("Refused", "401")
    give(fleet, PLAIN, address)
    until("Unreachable", "its certificate is not valid")
    give(fleet, PLAIN, address, "cluster=misspelt", team.name)
    until("NoMetrics", "Check the selector")
    with serving(lambda _: (200, {}, b"<html>Sign in</html>")) as nonsense:
        give(fleet, PLAIN, nonsense, secret=team.name)
        until("BadConfig", f'its key "address" must be {nonsense}')
        give(fleet, PLAIN, nonsense)
        until("BadAnswer", "not the query API")
    until_idle(site, "idle-and-queued")

    give(fleet, PLAIN)
    site.prometheus.stop()
    until_reason(fleet, QUEUED, "Unreachable", "nothing accepts")
    before = rows(site, "gpu_use")
    eventually(lambda: not rows(site, "idle_jobs"))
    assert rows(site, "gpu_use") == before
    eventually(lambda: PLAIN not in sampling(fleet))
    problem = "Its GPU use is not sampled. Its Prometheus cannot be reached: nothing accepts the connection"
    assert trouble(fleet) == {f"worker {QUEUED}": problem}
    assert trouble(fleet, site.ada.kubeconfig) == {}
    assert PASSWORD not in fleet.hub.all_output() + str(sampling(fleet))
