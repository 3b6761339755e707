"""From the prices that admins and lenders set to what a user reads."""

import csv
from datetime import timedelta
from fractions import Fraction
from itertools import pairwise

import pytest

from hub.api.resources import RESOURCE_FLAVORS
from tests.support.actors.batch_user import BatchUser
from tests.support.fleets.gpu_fleet import FOREVER, ours
from tests.support.objects import manifests
from tests.support.waiting import eventually


def seconds(start, end):
    return Fraction((end - start) // timedelta(microseconds=1), 10**6)


@pytest.fixture
def ada(fleet, team, command, tmp_path):
    with BatchUser(fleet, team, tmp_path, command) as user:
        yield user


def test_a_flavors_price_its_change_and_an_offers_price_reach_the_bill_and_the_waste(fleet, team, admin, ada):
    def since(price):
        """An hour's price of 3600 is 1 for a second."""
        query = "SELECT since FROM report.prices WHERE price = %s AND (flavor = %s OR cluster = 'worker2')"
        return eventually(lambda: team.sql(f"{query} AND until IS NULL", price * 3600, team.name))[0]["since"]

    admin.node("worker2", 0)
    team.make(RESOURCE_FLAVORS, metadata={"annotations": ours(prices="cpu=3600")})
    group = manifests.resource_group({team.name: {"cpu": 8, "memory": "8Gi"}})
    team.queue(workers=["worker2"], resourceGroups=[group])
    since(1)
    ada.create("broken", "exit 1", requests={"cpu": 1})
    team.reaches("broken", "failed")
    ada.create("train", FOREVER, requests={"cpu": 2, "memory": "1Gi"})
    admin.running("train")
    is_ready = "SELECT 1 FROM report.costs_by_outcome WHERE (namespace, outcome, readiness) = (%s, 'running', 'ready')"
    eventually(lambda: team.sql(is_ready, team.name))
    fleet.manager.patch(RESOURCE_FLAVORS, team.name, {"metadata": {"annotations": ours(prices="cpu=10800")}})
    changed = since(3)
    admin.lender("worker2")
    admin.offer("worker2", 1, spec={"prices": {"cpu": "25200"}})
    offered = since(7)
    admin.finish("train")

    (broken,), (train,) = (team.rows("attempts", name, "number") for name in ("broken", "train"))
    spans = [seconds(*pair) for pair in pairwise((train["started_at"], changed, offered, train["ended_at"]))]
    of_broken, of_train = (
        seconds(broken["started_at"], broken["ended_at"]),
        2 * (spans[0] + 3 * spans[1] + 7 * spans[2]),
    )
    bill = ada.report("usage", "--cost", "--by", "user,worker")
    cpu, memory = bill["items"]
    assert (cpu["user"], cpu["worker"], cpu["unpricedHours"]) == ("ada", "worker2", 0)
    assert Fraction(cpu["cost"]) == Fraction(bill["total"]["cost"]) == of_broken + of_train
    assert (memory["cost"], memory["unpricedHours"]) == (None, pytest.approx(float(sum(spans) / 3600)))

    rows = csv.DictReader(ada.hub("usage", "--cost", "-o", "csv").out.splitlines())
    assert [row["cost"] for row in rows] == [cpu["cost"], ""]
    table = ada.hub("usage", "--cost", "-o", "wide")
    assert [line.split()[-2] for line in table.out.splitlines()[1:]] == [cpu["cost"], "unpriced", cpu["cost"]]
    assert "had no price, and are not in the cost: memory " in table.err
    month = f"{train['started_at']:%Y-%m}"
    assert {item["month"] for item in ada.report("usage", "--month", month, "--by", "month")["items"]} == {month}

    waste = ada.report("waste", "--resource", "cpu", "--sort", "cost")
    failed, succeeded = waste["outcomes"]
    assert (failed["outcome"], Fraction(failed["wastedCost"])) == ("failed", of_broken)
    assert (succeeded["outcome"], Fraction(succeeded["cost"])) == ("succeeded", of_train)
    assert 0 < Fraction(succeeded["wastedCost"]) == Fraction(succeeded["heldCost"]) < 2 * spans[0]
    assert {job["jobName"]: Fraction(job["cost"]) for job in waste["jobs"]} == {"broken": of_broken, "train": of_train}
    shown = ada.hub("waste").out
    assert all(words in shown for words in ("was wasted", "failed", "became ready", "MOST WASTEFUL JOBS", "broken"))
    for words in (["waste", "-A"], ["waste", "-n", "default"], ["usage", "--cost", "-A"]):
        assert "cannot list jobs or workloads" in ada.hub(*words, status=1).err
