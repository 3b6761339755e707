"""Connections, seen from outside: the status, the stored row, and the hub's own sockets.

These kubeconfigs name the API servers directly, so the sockets to them belong to the cluster under test.
"""

import base64
from dataclasses import replace
from datetime import timedelta

import pytest
import yaml

from hub.api import resources
from hub.api.resources import MULTIKUEUE_CLUSTERS, SECRETS
from hub.sandbox import control
from hub.sandbox.layout import LinkMode
from tests.support.actors.kube import condition
from tests.support.waiting import eventually

CONNECTED = ("True", "Active", "Connected")
GARBAGE = b"{not a kubeconfig"


class Registration:
    def __init__(self, team, sandbox, hub, manager, sql):
        self.name = team.name
        self._team, self._sandbox, self._hub, self._manager, self._sql = team, sandbox, hub, manager, sql

    def kubeconfig(self, worker, **user):
        document = yaml.safe_load(self._sandbox.hub_kubeconfig(worker).read_text())
        document["clusters"][0]["cluster"]["server"] = self._sandbox.server(worker)
        document["users"][0]["user"] |= user
        return yaml.safe_dump(document).encode()

    def create(self, kubeconfig):
        if kubeconfig:
            self.create_secret(kubeconfig)
        self._team.make(MULTIKUEUE_CLUSTERS, spec={"clusterSource": {"kubeConfig": {"location": self.name}}})

    def create_secret(self, kubeconfig):
        self._team.make(SECRETS, namespace="kueue-system", data={"kubeconfig": base64.b64encode(kubeconfig).decode()})

    def set_secret(self, kubeconfig):
        data = {"kubeconfig": base64.b64encode(kubeconfig).decode()}
        self._manager.patch(SECRETS, self.name, {"data": data}, "kueue-system")

    def set_path(self, location):
        source = {"kubeConfig": {"locationType": "Path", "location": location}}
        self._manager.patch(MULTIKUEUE_CLUSTERS, self.name, {"spec": {"clusterSource": source}})

    def active(self):
        found = condition(self._manager.get(MULTIKUEUE_CLUSTERS, self.name), "Active")
        return found.get("status"), found.get("reason"), found.get("message", "")

    def shows(self, reason, text):
        eventually(lambda: (found := self.active())[:2] == ("False", reason) and text in found[2])

    def row(self):
        return next(iter(self._sql("SELECT * FROM report.worker_clusters WHERE name = %s", self.name)), None)

    def backoff(self):
        """The count, and the wait from the attempt that set it."""
        query = """SELECT w.failed_attempts, w.next_attempt_at - c.at AS wait
                   FROM hub.workers w JOIN hub.connection_changes c ON c.worker = w.name
                   WHERE w.name = %s ORDER BY c.id DESC LIMIT 1"""
        (found,) = self._sql(query, self.name)
        return found["failed_attempts"], found["wait"] and round(found["wait"].total_seconds())

    def restart_with(self, failed_attempts, wait):
        self._hub.stop()
        change = "UPDATE hub.workers SET failed_attempts = %s, next_attempt_at = now() + %s WHERE name = %s"
        self._sql(change, failed_attempts, wait, self.name)
        self._hub.start()

    def sockets(self, worker):
        return self._hub.sockets_to(self._sandbox.ports[worker])

    def moved_to_worker2(self):
        eventually(lambda: self.sockets("worker2") and not self.sockets("worker1") and self.active() == CONNECTED)
        assert self.backoff() == (0, None)


@pytest.fixture
def cluster(team, sandbox, hub, manager, sql):
    registration = Registration(team, sandbox, hub, manager, sql)
    eventually(lambda: not registration.sockets("worker1") and not registration.sockets("worker2"))
    return registration


@pytest.fixture
def connected(cluster):
    cluster.create(cluster.kubeconfig("worker1"))
    eventually(lambda: cluster.active() == CONNECTED)
    return cluster


@pytest.fixture
def unwatchable(connected, team, workers):
    """Its new kubeconfig is that of an account which may not watch anything."""
    path = resources.SERVICE_ACCOUNTS.path(team.name, "default", "token")
    token = workers["worker2"].request("POST", path, {"spec": {}}).json()["status"]["token"]
    connected.set_secret(connected.kubeconfig("worker2", token=token))
    connected.shows("ClientConnectionFailed", "client cannot watch")
    return connected


def test_CONN_1_a_valid_config_connects(connected):
    row = connected.row()
    assert (row["active"], row["reason"], row["kind"]) == (True, "Active", "Plain")
    assert connected.backoff() == (0, None)
    assert connected.sockets("worker1")


def test_CONN_2_a_new_secret_replaces_the_client(connected):
    connected.set_secret(connected.kubeconfig("worker2"))
    connected.moved_to_worker2()


def test_CONN_3_a_relative_path_replaces_the_client(connected, hub):
    (hub.kubeconfig_directory / connected.name).write_bytes(connected.kubeconfig("worker2"))
    connected.set_path(connected.name)
    connected.moved_to_worker2()


def test_CONN_4_a_config_that_builds_no_client_is_not_retried(connected):
    connected.set_secret(GARBAGE)
    connected.shows("ClientConnectionFailed", "invalid kubeconfig")
    assert connected.backoff() == (0, None)
    eventually(lambda: not connected.sockets("worker1"))


def test_CONN_5_an_empty_path_is_a_bad_config(connected, manager):
    """Only v1beta1 takes one."""
    spec = {"kubeConfig": {"locationType": "Path", "location": ""}}
    manager.patch(replace(MULTIKUEUE_CLUSTERS, version="v1beta1"), connected.name, {"spec": spec})
    connected.shows("BadConfig", "open : no such file or directory")
    assert connected.backoff() == (0, None)
    eventually(lambda: not connected.sockets("worker1"))


def test_CONN_6_removing_one_cluster_leaves_the_others_untouched(connected, manager, sql):
    def worker1():
        history = sql("SELECT * FROM hub.connection_changes WHERE worker = 'worker1'")
        cluster = manager.get(MULTIKUEUE_CLUSTERS, "worker1")
        others = [each for each in cluster["status"]["conditions"] if each["type"] != "Duplicate"]
        return cluster["spec"], cluster["status"] | {"conditions": others}, history

    def is_duplicate():
        return condition(manager.get(MULTIKUEUE_CLUSTERS, "worker1"), "Duplicate").get("status") == "True"

    eventually(is_duplicate)  # The cluster to be removed is a second name for it.
    before = worker1()
    manager.delete(MULTIKUEUE_CLUSTERS, connected.name)
    eventually(lambda: connected.row() is None and not connected.sockets("worker1"))
    eventually(lambda: not is_duplicate())
    assert worker1() == before


def test_CONN_7_a_client_that_cannot_watch_is_retried_in_5_seconds(unwatchable, sql):
    assert "forbidden" in unwatchable.active()[2]
    query = "SELECT at FROM hub.connection_changes WHERE worker = %s AND failed_attempts > 0 ORDER BY id"
    assert unwatchable.backoff() == (1, 5)
    eventually(lambda: not unwatchable.sockets("worker1"))

    eventually(lambda: unwatchable.backoff() == (2, 10))
    first, second = sql(query, unwatchable.name)
    assert second["at"] - first["at"] > timedelta(seconds=4.9)


def test_CONN_8_the_third_failure_waits_20_seconds(unwatchable, manager):
    before = unwatchable.active()
    unwatchable.restart_with(2, timedelta(0))
    eventually(lambda: unwatchable.backoff() == (3, 20))
    eventually(lambda: manager.get(MULTIKUEUE_CLUSTERS, unwatchable.name)["status"]["failedAttempts"] == 3)
    assert unwatchable.active() == before


def test_CONN_9_a_valid_secret_cuts_the_wait_short(unwatchable):
    unwatchable.restart_with(5, timedelta(hours=1))
    unwatchable.set_secret(unwatchable.kubeconfig("worker2"))
    unwatchable.moved_to_worker2()


def test_CONN_10_an_invalid_secret_resets_the_count(unwatchable):
    unwatchable.restart_with(5, timedelta(hours=1))
    unwatchable.set_secret(GARBAGE)
    unwatchable.shows("ClientConnectionFailed", "invalid kubeconfig")
    assert unwatchable.backoff() == (0, None)


def test_F_10_neither_a_restart_nor_an_edit_cuts_the_wait_short(unwatchable, hub, manager, team):
    eventually(lambda: unwatchable.row()["credential_expires_at"])
    unwatchable.restart_with(4, timedelta(hours=1))
    stored = unwatchable.row()
    hub.start()
    manager.patch(MULTIKUEUE_CLUSTERS, unwatchable.name, {"metadata": {"labels": {"edited": "yes"}}})
    team.queue()
    team.submit("proof-that-the-hub-is-at-work")
    team.completes("proof-that-the-hub-is-at-work")
    assert unwatchable.row() == stored
    assert stored["failed_attempts"] == 4


def test_a_missing_secret_is_named_and_picked_up_when_it_appears(cluster):
    cluster.create(None)
    cluster.shows("BadConfig", f'Secret "{cluster.name}" not found in namespace kueue-system')
    cluster.create_secret(cluster.kubeconfig("worker1"))
    eventually(lambda: cluster.active() == CONNECTED)


@pytest.mark.parametrize("form", ["absolute", "dots", "symlink"])
def test_a_path_may_not_leave_the_kubeconfig_directory(connected, hub, form):
    outside = hub.kubeconfig_directory.parent / connected.name
    outside.write_bytes(connected.kubeconfig("worker2"))
    (hub.kubeconfig_directory / connected.name).symlink_to(outside)
    connected.set_path({"absolute": str(outside), "dots": f"../{outside.name}", "symlink": connected.name}[form])
    connected.shows("BadConfig", "outside the kubeconfig directory")


def test_F_20_an_exec_kubeconfig_is_refused_without_running_it(cluster, hub, sandbox, sql, tmp_path):
    marker = tmp_path / "ran"
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "touch", "args": [str(marker)]}
    cluster.create(cluster.kubeconfig("worker1", exec=plugin))
    cluster.shows("InsecureKubeConfig", "sets exec")
    assert not marker.exists()
    assert not cluster.sockets("worker1")
    assert sandbox.secrets["worker"] not in hub.all_output() + str(sql("SELECT * FROM hub.connection_changes"))


def test_a_cut_link_is_reported_and_mends_unaided(team, sandbox, manager):
    def check():
        found = condition(manager.get(resources.ADMISSION_CHECKS, "sandbox"), "Active")
        return found["reason"], found["message"]

    control.set_link(sandbox, "worker1", LinkMode.CUT)
    eventually(lambda: check() == ("SomeActiveClusters", "Inactive clusters: [worker1]"))
    assert "cannot reach" in condition(manager.get(MULTIKUEUE_CLUSTERS, "worker1"), "Active")["message"]
    control.set_link(sandbox, "worker1", LinkMode.OPEN)
    eventually(lambda: check()[0] == "Active")


def test_a_restart_during_the_wait_keeps_the_credentials_expiry(unwatchable, hub):
    def expiry():
        lines = hub.get("/metrics").text.splitlines()
        return [line for line in lines if "credential_expiry" in line and unwatchable.name in line]

    before = eventually(expiry)
    unwatchable.restart_with(4, timedelta(hours=1))
    assert eventually(expiry) == before
