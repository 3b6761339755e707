"""Counts against sums worked out by hand. The time begins two hours before the end of January, on a Saturday."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hub.api.extensions.budgets import BudgetAction, parse_budgets, parse_prices
from hub.api.resources import Key
from hub.lifecycle.model.causes import QUEUED, Reason
from hub.lifecycle.model.records import AssignedPodSet, Charge, Reservation, Resized, State
from hub.lifecycle.model.workload import WorkloadChange
from hub.lifecycle.transitions import moves
from hub.scheduling.budgets.count import BudgetState
from hub.scheduling.budgets.enforcement import enforcement
from hub.scheduling.budgets.ledger import Ledger
from hub.scheduling.budgets.prices import PriceList, PriceSource
from hub.scheduling.config.policy import QueueBudgets
from tests.support.objects.values import GPU, pods, record

START = datetime(2026, 1, 31, 22, tzinfo=UTC)
CLUSTER_QUEUE, LOCAL_QUEUE = Key("", "cq"), Key("ns", "queue")
FLAVOR, OFFER = PriceList(PriceSource.FLAVOR, "a100"), PriceList(PriceSource.OFFER, "east")


class Books:
    def __init__(self, budgets="", action="Hold"):
        self.ledger, self.now, self.records = Ledger(Fraction(4, 5)), START, {}
        self.ledger.confirm()
        self.declare(budgets, action)

    def declare(self, budgets, action="Hold", queue=CLUSTER_QUEUE):
        declared = {**self.ledger.declared, queue: QueueBudgets(parse_budgets(budgets), BudgetAction(action))}
        self.ledger.declare_budgets(declared)
        self.ledger.review(self.now)

    def price(self, price_list, text):
        self.ledger.declare_prices(price_list, parse_prices(text), self.now)

    def wait(self, hours):
        self.now += timedelta(hours=hours)
        self.ledger.review(self.now)

    def change(self, new):
        change = WorkloadChange(self.records.get(new.key.name), new, self.now)
        self.records[new.key.name] = new
        self.ledger.follow(change)
        return change

    def start(self, name, gpus, worker="east"):
        assignment = AssignedPodSet("main", gpus, (Charge("a100", GPU, 1000 * gpus),))
        reservation = Reservation(name, "cq", (assignment,), self.now)
        admitted = moves.admit(record(name, pods(gpus, gpu=1)), reservation, worker, name)
        return self.change(moves.release(admitted, admitted.live_attempt, self.now))

    def end(self, name):
        return self.change(moves.end(self.records[name], State.SUCCEEDED, QUEUED, self.now))

    def unseen(self, name, since):
        workload = self.records[name]
        return self.change(moves.with_attempt(workload, replace(workload.live_attempt, unseen_since=since)))

    def resize(self, name, gpus):
        reservation = self.records[name].reservation
        assignments = (replace(reservation.assignments[0], count=gpus, resized=Resized(self.now)),)
        return self.change(moves.with_reservation(self.records[name], replace(reservation, assignments=assignments)))

    def counts(self, queue=CLUSTER_QUEUE):
        self.ledger.review(self.now)
        return [count.at(self.now) for count in self.ledger.counts[queue]]

    def spent(self, queue=CLUSTER_QUEUE):
        return [count.spent for count in self.counts(queue)]

    def enforced(self, workload=None, **requests):
        self.ledger.review(self.now)
        workload = workload or record("new", pods(**requests))
        return enforcement(self.ledger, workload, workload.demand, "cq")


def test_each_period_counts_its_own_hours_and_each_price_its_own_time():
    books = Books(f"{GPU}=99h/month,{GPU}=99h/week,cost=999/month,cost=999/week")
    books.price(FLAVOR, f"{GPU}=2")
    books.start("lent", 2, "east")
    books.start("own", 1, "west")
    books.wait(1)
    books.price(OFFER, f"{GPU}=5")
    books.wait(0.5)
    assert books.spent() == [4.5, 4.5, 2 * (2 + 2.5) + 3, 12]
    books.wait(1.5)  # It is 01:00 on the first of February.
    books.end("lent")
    books.price(FLAVOR, "")
    books.wait(1)
    assert books.spent() == [2 + 2, 6 + 4, 2 * 5 + 2, 2 * (2 + 5 + 5) + 3 * 2]


def test_a_budget_that_is_set_later_counts_its_whole_period():
    books = Books()
    books.start("train", 4)
    books.wait(1)
    books.end("train")
    books.declare(f"{GPU}=4h/day", queue=LOCAL_QUEUE)
    assert [(count.spent, count.state) for count in books.counts(LOCAL_QUEUE)] == [(4, BudgetState.SPENT)]


@pytest.mark.parametrize(("returns", "spent"), [(True, 1.5), (False, 0.5)])
def test_an_outage_counts_only_if_the_job_is_found_again(returns, spent):
    books = Books(f"{GPU}=9h/day")
    books.start("train", 1)
    books.wait(0.5)
    books.unseen("train", books.now)
    books.wait(1)
    assert books.spent() == [0.5]
    if returns:
        books.unseen("train", None)
    books.end("train")
    assert books.spent() == [spent]


def test_each_size_of_an_elastic_job_counts_for_its_own_time():
    books = Books(f"{GPU}=99h/month,{GPU}=99h/week")
    books.start("train", 1)
    books.wait(3)
    books.resize("train", 8)
    books.wait(1)
    assert books.spent() == [1 + 8, 3 + 8]


def test_an_attempt_that_was_thought_to_have_started_counts_only_from_its_release():
    books = Books(f"{GPU}=9h/day")
    doubtful = books.start("train", 1).new
    books.wait(1)
    books.change(moves.release(doubtful, doubtful.live_attempt, books.now))
    assert books.spent() == [0]


def test_it_asks_to_be_reviewed_when_it_is_nearly_spent_when_it_is_spent_and_when_it_renews():
    books = Books(f"{GPU}=5h/day")
    books.start("train", 4)
    states = {}
    while books.now < START + timedelta(hours=2):
        books.ledger.review(books.now)
        books.now = books.ledger.review_at
        states.setdefault(books.counts()[0].state, books.now - START)
        states["last"] = books.counts()[0].state
    assert (states["nearly_spent"], states["spent"]) == (timedelta(hours=1), timedelta(hours=1.25))
    assert (books.now, states["last"]) == (START + timedelta(hours=2), "within")
    assert [count.message for count in books.ledger.unsaved.alerts] == [
        f"The budget of ClusterQueue cq for this day is {state}: {hours} of 5 hours of {GPU} by 2026-01-31 {time} UTC. "
        "It renews on 2026-02-01 at 00:00 UTC"
        for state, hours, time in (("nearly spent", 4, "23:00"), ("spent", 5, "23:15"))
    ]


def test_it_runs_out_at_the_pace_of_its_jobs_or_of_its_period_whichever_is_faster():
    books = Books(f"{GPU}=10h/day")
    books.wait(2)
    assert books.counts()[0].runs_out_at is None
    books.start("train", 2)
    assert books.counts()[0].runs_out_at == books.now + timedelta(hours=5)
    books.wait(2)
    books.end("train")
    books.wait(2)
    assert books.counts()[0].runs_out_at == books.now + timedelta(hours=6)
    books.wait(6)
    assert books.counts()[0].runs_out_at is None


@pytest.mark.parametrize(
    ("action", "expected"),
    [("Hold", (1, 0, 0)), ("Stop", (1, 1, 0)), ("LowerPriority", (0, 0, 1)), ("Warn", (0, 0, 0))],
)
def test_a_spent_budget_in_hours_acts_only_on_what_requests_its_resource(action, expected):
    books = Books(f"{GPU}=0h/day", action)
    assert tuple(map(bool, books.enforced(gpu=1))) == expected
    assert not any(books.enforced(cpu=1, gpu=0))


@pytest.mark.parametrize("action", ["Stop", "LowerPriority"])
def test_until_it_is_confirmed_it_alerts_nobody_and_does_nothing_to_what_runs(action):
    books = Books(f"{GPU}=1h/day", action)
    running = books.start("train", 1).new
    books.ledger.is_confirmed = False
    books.wait(1)
    assert any(books.enforced(gpu=1))
    assert (books.enforced(running)[1:], books.ledger.unsaved.alerts) == ((None, False), [])
    books.ledger.confirm()
    assert any(books.enforced(running)[1:])
    assert [count.state for count in books.ledger.unsaved.alerts] == ["spent"]


def test_a_job_that_joins_an_admitted_workload_does_not_start_on_a_spent_budget():
    books, reservation = Books("cost=0/day"), Reservation("id", "cq", (), START)
    assert books.enforced(record(reservation=reservation, job_kind=None)).stop is None
    assert books.enforced(record(reservation=reservation)).stop.reason == Reason.BUDGET_SPENT


def test_a_job_is_told_of_the_budget_that_renews_last():
    books = Books("cost=0/week")
    books.declare("cpu=0h/day", queue=LOCAL_QUEUE)
    assert books.enforced(cpu=1).hold.message.endswith("It renews on 2026-02-02 at 00:00 UTC")


def test_a_budget_that_cannot_be_read_holds_new_jobs_and_stops_none():
    books = Books()
    books.ledger.declare_budgets({LOCAL_QUEUE: QueueBudgets(fault="why")})
    hold, stop, _ = books.enforced(cpu=1)
    assert (hold.reason, hold.message, stop) == (Reason.INVALID_BUDGET, "why", None)


def test_a_resource_whose_name_could_not_be_stored_is_not_booked():
    books = Books()
    books.start("train", 1)
    running = books.records["train"]
    odd = replace(running.demand.pod_sets[0], requests=(("x" * 9000, 1000), ("a\0b", 1000), ("cost", 1000)))
    books.records["train"] = replace(running, demand=replace(running.demand, pod_sets=(odd,)))
    books.wait(1)
    books.end("train")
    assert not books.ledger.unsaved.bookings


def test_a_leader_whose_clock_is_behind_begins_no_price_before_the_last_one():
    books = Books()
    books.price(FLAVOR, "cpu=1")
    books.ledger.saved()
    books.now -= timedelta(seconds=5)
    books.price(FLAVOR, "cpu=2")
    assert [(each.amount, each.since, each.until) for each in books.ledger.prices.unsaved.values()] == [
        (2, START, None)
    ]


_STEPS = st.tuples(
    st.sampled_from(["job", "outage", "resize", "price", "undone"]), st.integers(0, 2), st.integers(0, 9)
)


@given(st.lists(_STEPS, max_size=25))
def test_the_running_counts_equal_counts_made_afresh_and_a_change_can_be_taken_back(steps):
    budgets = f"{GPU}=9h/day,cost=99/month,cost=99/week"
    books = Books(budgets)
    for number, (step, job, amount) in enumerate(steps):
        name = max((each for each in books.records if each.startswith(f"{job}-")), default=None)
        attempt = books.records[name].live_attempt if name else None
        if step == "price":
            books.price(OFFER if job else FLAVOR, f"{GPU}={amount}" * bool(amount))
        elif attempt is None:
            books.start(f"{job}-{number:02}", amount + 1, "east" if job else "west")
        elif step == "outage":
            books.unseen(name, None if attempt.unseen_since else books.now)
        elif step == "resize":
            books.resize(name, amount + 1)
        elif step == "job":
            books.end(name)
        else:
            before, change = books.spent(), books.end(name)
            books.ledger.follow(change, -1)
            books.records[name] = change.old
            assert books.spent() == before
        books.wait(amount / 8)
    afresh = Ledger(Fraction(1), books.ledger.prices, books.ledger.unsaved.bookings, (), books.records.values())
    afresh.declare_budgets(books.ledger.declared)
    afresh.review(books.now)
    assert [(c.spent, c.per_hour) for c in books.counts()] == [
        (c.spent, c.per_hour) for c in afresh.counts[CLUSTER_QUEUE]
    ]
