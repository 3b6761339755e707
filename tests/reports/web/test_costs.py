"""The screen Costs, and budgets where a team looks at its queue."""

import re

import pytest
from playwright.sync_api import expect

from tests.reports.story import HOSTILE_USER
from tests.reports.web.browsing import card, cell, go, row, served, tile, visit


@pytest.fixture(scope="module")
def own_url(spending, tmp_path_factory):
    """Of the page of the researcher who spends."""
    with served(spending.user.kubeconfig, tmp_path_factory.mktemp("ui") / "log") as (address, _):
        yield address


def shows_money(locator, amount):
    expect(locator).to_have_text(money := re.compile(r"^[\d,]+\.\d\d(?!\d)"))
    assert float(money.match(locator.text_content())[0].replace(",", "")) == pytest.approx(amount, abs=0.0051)


def test_a_researchers_bill_has_its_cost_its_unpriced_hours_and_a_command_that_exports_it(
    story, spending, page, own_url
):
    visit(page, own_url, "costs", **spending.days)
    cost, bill = spending.cost("fine", "broken"), card(page, "Bill")
    shows_money(tile(page, "Cost").first.locator("strong"), cost)
    expect(page.get_by_role("note")).to_have_text(re.compile(r"in no cost: [\d.]+ CPU-hours$"))
    shows_money(cell(bill.locator("tbody tr", has_text="ada"), "Cost"), cost)
    page.get_by_role("combobox", name="Group by").select_option("flavor")
    expect(cell(bill, "Flavor")).to_have_text([spending.namespace])
    page.get_by_role("combobox", name="Then by").select_option("resource")
    expect(cell(bill, "Resource")).to_have_text(["GPU", "CPU"])
    expect(cell(bill, "Cost").last).to_have_text("unpriced")
    status, said = story.fleet.outcome(
        *bill.locator("code").text_content().split()[1:], kubeconfig=spending.user.kubeconfig
    )
    assert status == 0 and f"{spending.namespace},nvidia.com/gpu," in said, said
    page.get_by_role("searchbox", name="Namespace").fill(story.namespace)
    expect(page.get_by_role("alert")).to_contain_text("cannot list jobs")


def test_waste_is_shown_by_outcome_and_leads_to_the_jobs(spending, page, own_url):
    visit(page, own_url, "costs", view="waste", **spending.days)
    failed = card(page, "By outcome").locator("tbody tr", has_text="failed")
    shows_money(cell(failed, "Wasted cost"), spending.cost("broken"))
    (held,) = spending.team.sql("SELECT sum(held_cost) FROM report.job_costs WHERE namespace = %s", spending.namespace)
    shows_money(tile(page, "Held before the pods ran").locator("strong"), float(held["sum"]))
    shows_money(cell(row(page, "broken"), "Wasted cost"), spending.cost("broken"))
    page.get_by_role("button", name="Costliest").click()
    expect(cell(row(page, "fine"), "Cost")).to_contain_text("partly unpriced")
    shows_money(cell(row(page, "fine"), "Cost"), spending.cost("fine"))
    idle = card(page, "Idle GPUs")
    expect(idle.locator("tbody td")).to_contain_text(["notebook", "4", "1.5%", "3h", "12", "1,234.50"])
    idle.get_by_role("link", name="notebook").click()
    expect(page.locator(".facts.card")).to_contain_text(re.compile("GPU use12.5% on averageidle for 3h"))


def test_budgets_are_shown_to_their_team_and_to_an_admin_and_to_no_other_team(spending, lab, page, url, own_url):
    spent = re.compile(
        r"^queueLocalQueue in .*spentGPU-hours per day[\d.]+ / 0Until it renews, jobs get a lower priority"
    )
    within = re.compile(r"ClusterQueuewithinCost per month[\d,.]+ / 5,000,000,000.00Once it is spent, new jobs wait")
    visit(page, own_url, "costs", view="budgets")
    expect(card(page, "Budgets").locator("tbody tr")).to_have_text([spent, within])
    go(page, "Overview")
    expect(card(page, "Queue queue").locator(".budget")).to_contain_text(["Cost per month", "Until it renews"])
    card(page, "Latest workloads").get_by_role("link", name="wide").click()
    expect(page.locator(".facts.card")).to_contain_text("-1000000000lowered from 0 by a spent budget")
    visit(page, url, "queues", queue=spending.namespace)
    expect(card(page, "Budgets").locator("tbody tr")).to_have_text([spent, within])
    visit(page, lab.url, "costs", view="budgets")
    expect(card(page, "Budgets")).to_contain_text("None of your queues has a budget")


def test_a_budget_says_when_it_runs_out_and_when_it_renews(spending, page, own_url):
    def in_the_middle_of_june(route):
        status = route.fetch().json()
        times = {"periodStart": "2030-06-01T00:00:00Z", "renewsAt": "2030-07-01T00:00:00Z"}
        first = status["budgets"][0] | times | {"budget": 100, "spent": 90, "state": "nearly_spent"}
        budgets = [first | {"runsOutAt": "2030-06-17T16:00:00Z"}, first | {"period": "week", "runsOutAt": None}]
        route.fulfill(json=status | {"budgets": budgets})

    page.clock.set_fixed_time("2030-06-16T00:00:00Z")
    page.route("**/reports/status?*", in_the_middle_of_june)
    visit(page, own_url, "costs", view="budgets")
    expect(cell(page, "Runs out")).to_contain_text(["in 1d 16h", "not at this pace"])
    expect(cell(page, "Renews").first).to_contain_text("in 15d")
    expect(page.locator(".bar b").first).to_have_attribute("style", "left: 50%;")
    page.unroute_all(behavior="ignoreErrors")


def test_without_prices_or_a_prometheus_there_are_hours_and_advice(story, spending, page, url):
    page.route("**/reports/idle?*", lambda route: route.fulfill(json=route.fetch().json() | {"sampled": False}))
    visit(page, url, "costs", namespace=story.namespace, by="user", resource="cpu", **spending.days)
    expect(tile(page, "Cost").first.locator("strong")).to_have_text("unpriced")
    expect(page.get_by_role("note")).to_contain_text("federation.hub/prices")
    expect(card(page, "CPU-hours by day")).to_be_visible()
    expect(cell(page.locator("tbody tr", has_text=HOSTILE_USER), "Cost")).to_have_text("unpriced")
    page.get_by_role("button", name="Waste").click()
    expect(cell(card(page, "By outcome"), "Outcome").filter(has_text="preempted")).to_be_visible()
    expect(card(page, "Idle GPUs")).to_contain_text("federation.hub/prometheus")
    page.unroute_all(behavior="ignoreErrors")


def test_the_period_is_chosen_with_the_keyboard_and_a_wrong_one_is_named(page, url):
    page.clock.set_fixed_time("2024-03-01T00:30:00Z")
    visit(page, url, "costs", month="2024-13", to="2024-02-30")
    expect(page.get_by_role("note")).to_contain_text(["month “2024-13”", "to “2024-02-30”"])
    period = page.get_by_role("combobox", name="Period")
    with page.expect_request(re.compile("from=2024-02-01&to=2024-02-29")):
        period.press("ArrowDown")
    expect(page.get_by_role("note")).to_have_count(0)
    expect(page.locator("main")).to_contain_text("Nothing was used in this time")
    period.press("End")
    expect(page.get_by_label("First day")).to_have_value("2024-02-01")
    page.keyboard.press("Tab")
    page.keyboard.type("03052024")
    expect(page.get_by_role("alert")).to_contain_text("2024-03-05, is after the last, 2024-02-29")
    expect(page.get_by_label("First day")).to_be_focused()


def test_money_is_added_up_and_rounded_exactly(page, url):
    page.goto(url)
    total = """async (costs) => {
        const { money, sumOfMoney } = await import("./money.js");
        const sum = sumOfMoney(costs.map((cost) => ({ cost })), "cost");
        return sum && money(sum);
    }"""
    for costs, shown in (
        (["1", "0.005"], "1.01"),
        (["90071992547409.93", "0.01", None], "90,071,992,547,409.94"),
        (["0.000012345"], "0.000012"),
        (["0"], "0.00"),
        ([None], None),
    ):
        assert page.evaluate(total, costs) == shown
