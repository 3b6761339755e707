"""Offers, from their arrival to their end."""

import pytest

from hub.api import quantity
from hub.api.resources import FOREIGN_CLUSTERS, RESOURCE_OFFERS, VIRTUAL_NODES
from hub.jobs.paths import find
from tests.support.actors.kube import condition, refusal
from tests.support.fleets.gpu_fleet import CLUSTER_ID, GPU, REPLICATED, in_seconds, ours
from tests.support.waiting import eventually

MANUAL = {"offers": {"autoAccept": False}}


class TestWithoutAutoAccept:
    @pytest.fixture
    def make(self, fleet, team, admin):
        fleet.hub.start(MANUAL)
        admin.lender("remote-cluster-name", "remote-cluster-id")
        status = {"status": {"tenantNamespace": {"local": team.name}}}
        fleet.manager.patch(FOREIGN_CLUSTERS, "remote-cluster-name", status, subresource="status")
        return lambda name, labels: team.make(
            RESOURCE_OFFERS, name, metadata={"labels": labels}, spec={"clusterId": "remote-cluster-id"}
        )

    def test_OFFER_1_OFFER_2_a_replicated_offer_waits_for_a_decision_and_any_other_is_ignored(
        self, fleet, team, admin, make
    ):
        make("plain", {})
        make("replicated", REPLICATED)
        eventually(lambda: admin.offer_status("replicated").get("phase") == "ManualActionRequired")
        assert admin.offer_status("plain") == {}
        refused = fleet.hub.command("offer", "accept", "plain")
        assert (refused.returncode, "it lacks the labels" in refused.stderr) == (1, True)
        for name in ("plain", "replicated"):
            fleet.manager.delete(RESOURCE_OFFERS, name, team.name)
        assert fleet.manager.list(RESOURCE_OFFERS, team.name) == []

    def test_OFFER_3_the_virtual_node_follows_the_phase(self, fleet, team, admin, make):
        uid = make("offer", REPLICATED)["metadata"]["uid"]
        eventually(lambda: admin.offer_status("offer").get("phase") == "ManualActionRequired")
        assert admin.virtual_node("offer") is None

        assert fleet.hub.command("offer", "accept", "offer").stdout == f"Offer {team.name}/offer is accepted.\n"
        eventually(lambda: admin.offer_status("offer") == {"phase": "Accepted", "virtualKubeletStatus": "Created"})
        first = admin.virtual_node("offer")["metadata"]
        assert (first["name"], first["labels"][CLUSTER_ID]) == ("liqo-remote-cluster-name", "remote-cluster-id")
        assert [owner["uid"] for owner in first["ownerReferences"]] == [uid]

        fleet.manager.delete(VIRTUAL_NODES, first["name"], team.name)
        eventually(lambda: (node := admin.virtual_node("offer")) and node["metadata"]["uid"] != first["uid"])

        assert fleet.hub.command("offer", "refuse", "offer", "-n", team.name).returncode == 0
        eventually(lambda: admin.offer_status("offer") == {"phase": "Refused", "virtualKubeletStatus": "None"})
        assert admin.virtual_node("offer") is None
        fleet.manager.delete(RESOURCE_OFFERS, "offer", team.name)
        assert fleet.manager.list(RESOURCE_OFFERS, team.name) == []


def test_offers_add_up_to_what_the_hub_may_use_and_their_virtual_nodes_show_the_use(fleet, team, admin):
    admin.node("worker1", 8)
    admin.lender("worker1")
    team.queue(workers=["worker1"])
    admin.submit("first", 2)
    admin.waits("first", "worker1: it has no accepted offer")

    admin.offer("worker1", 3, "a", {"prices": {GPU: "2.5"}})
    assert admin.running("first") == "worker1"
    admin.submit("second", 2)
    admin.submit("large", 6)
    admin.waits("second", f"the {GPU} that it offers is in use at the moment")
    admin.waits("large", f"it offers only 3 {GPU} in all")
    eventually(lambda: admin.virtual_node("a")["status"]["used"] == {GPU: "2", "pods": "1"})
    (row,) = fleet.hub.command("offer", "list", "-n", team.name).stdout.splitlines()[1:]
    assert row.split() == [team.name, "a", "worker1", "Live", f"{GPU}=3", f"{GPU}=2,pods=1", f"{GPU}=2.5"]

    admin.offer("worker1", 1, "b")
    admin.running("second")

    def used(*offers):
        return [find(admin.virtual_node(offer), "status.used", {}).get(GPU) for offer in offers]

    eventually(lambda: used("a", "b") == ["3", "1"])
    admin.offer("worker1", 2, "aa")
    eventually(lambda: used("a", "aa", "b") == ["3", "1", None])


ENDINGS = {
    "refused": lambda admin, manager, team: admin.change_offer("worker1", {"status": {"phase": "Refused"}}, "status"),
    "withdrawn": lambda admin, manager, team: admin.change_offer(
        "worker1", {"spec": {"withdrawalTimestamp": in_seconds(0)}}
    ),
    "deleted": lambda admin, manager, team: manager.delete(RESOURCE_OFFERS, "worker1", team.name),
    "expired": lambda admin, manager, team: admin.change_offer(
        "worker1", {"metadata": {"annotations": ours(expires_at=in_seconds(2))}}
    ),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_an_offer_that_ends_takes_no_new_work_and_keeps_its_virtual_node_until_its_work_is_done(
    fleet, team, admin, ending
):
    admin.node("worker1", 8)
    admin.lender("worker1")
    admin.offer("worker1", 4)
    team.queue(workers=["worker1"])
    admin.run("running")
    ENDINGS[ending](admin, fleet.manager, team)
    eventually(lambda: admin.node_state("worker1") == "Draining")
    admin.submit("new")
    admin.waits("new", "it has no accepted offer")
    assert "the rest is requeued at" in eventually(
        lambda: condition(admin.virtual_node("worker1"), "Node").get("message")
    )

    admin.finish("running")
    eventually(lambda: admin.virtual_node("worker1") is None)
    assert team.attempts("running") == [("worker1", "succeeded")]


def test_at_the_deadline_a_shrunken_offer_loses_only_its_youngest_job_and_a_deleted_one_the_rest(fleet, team, admin):
    admin.both(8)
    admin.lender("worker1")
    admin.offer("worker1", 4, drain_timeout="1s")
    team.queue()
    for name in ("older", "younger"):
        assert admin.run(name, 2, affinity={"preferred_clusters": "worker1"}) == "worker1"
    moved = [("worker1", "evicted"), ("worker2", None)]

    admin.change_offer("worker1", {"spec": {"resourceQuota": {"hard": {GPU: 3}}}})
    eventually(lambda: team.attempts("younger") == moved)
    assert "no longer offers the capacity" in team.rows("attempts", "younger", "number")[0]["message"]
    eventually(lambda: admin.virtual_node("worker1")["status"]["jobs"] == 1)
    assert (team.attempts("older"), admin.node_state("worker1")) == ([("worker1", None)], "Running")

    fleet.manager.delete(RESOURCE_OFFERS, "worker1", team.name)
    eventually(lambda: team.attempts("older") == moved and admin.virtual_node("worker1") is None)


def test_a_restart_does_not_move_the_deadline(fleet, team, admin):
    def message():
        return condition(admin.virtual_node("worker1"), "Node").get("message")

    admin.node("worker1", 8)
    admin.lender("worker1")
    admin.offer("worker1", 4)
    team.queue(workers=["worker1"])
    admin.run("running", 4)
    admin.change_offer("worker1", {"spec": {"resourceQuota": {"hard": {GPU: 1}}}})
    before = eventually(message)
    fleet.hub.stop()
    fleet.manager.patch(VIRTUAL_NODES, "liqo-worker1", {"status": None}, team.name, "status")
    team_clock = in_seconds(1)
    eventually(lambda: in_seconds(0) > team_clock)
    fleet.hub.start()
    assert eventually(message) == before


def test_the_hub_keeps_an_offer_at_a_share_of_what_others_leave_free(fleet, team, admin):
    def offer():
        return fleet.manager.get(RESOURCE_OFFERS, "worker1", "kueue-system")

    def offered():
        return offer() and offer()["spec"]["resourceQuota"]["hard"]

    admin.node("worker1", 8, cpu=10)
    admin.lender("worker1", offer_share="50%")
    team.queue(workers=["worker1"])
    eventually(lambda: offered() and offered()[GPU] == "4")
    assert quantity.amounts(offered()) == quantity.amounts({"cpu": 5, "memory": "137438M", "pods": 55, GPU: 4})

    admin.run("ours")
    admin.someone_elses_pod("worker1", "theirs", 7)
    eventually(lambda: "annotations" in offer()["metadata"])
    assert offered()[GPU] == "1"
    assert f"the share is less than one {GPU}, so one is offered" in fleet.hub.command("offer", "list").stderr

    fleet.manager.patch(FOREIGN_CLUSTERS, "worker1", {"metadata": {"annotations": None}})
    eventually(lambda: "withdrawalTimestamp" in offer()["spec"])
    admin.finish("ours")
    eventually(lambda: offer() is None)


@pytest.mark.parametrize(
    ("gpus", "annotations", "text"),
    [
        (-1, {}, f"spec.resourceQuota.hard[{GPU}]"),
        (1, {"expires_at": "tomorrow"}, "'tomorrow' is not a time"),
        (1, {"node_shapes": '[{"maxCount": 1}]'}, "allocatable: Field required"),
    ],
)
def test_an_offer_that_makes_no_sense_is_refused(admin, gpus, annotations, text):
    with refusal(403, text):
        admin.offer("worker1", gpus, **annotations)
