"""The page keeps what its reader has focused, selected, chosen and scrolled to, and says what it cannot show."""

import re
from urllib.parse import urlencode

from playwright.sync_api import expect

from hub.api.resources import JOBS
from tests.reports.web.browsing import card, go, row, visit
from tests.support.waiting import eventually


def test_U_17_rows_keep_their_focus_and_selection_and_a_field_its_text_as_jobs_arrive(story, page, url):
    visit(page, url, "workloads")
    search = page.get_by_role("searchbox", name="Search")
    search.press_sequentially("latecomer ")
    expect(page.get_by_text("No workload matches")).to_be_visible()
    story.ours.submit("latecomer-1", queue="absent")
    expect(page.locator("tbody tr")).to_contain_text("LocalQueue absent doesn't exist")
    expect(search).to_be_focused()
    expect(search).to_have_value("latecomer ")
    page.get_by_role("link", name="latecomer-1").select_text()
    page.get_by_role("link", name="latecomer-1").focus()
    story.ours.submit("latecomer-2", queue="absent")
    expect(page.locator("tbody a")).to_have_text(["latecomer-2", "latecomer-1"])
    assert page.evaluate("String(getSelection())") == "latecomer-1"
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_contain_text("latecomer-1")
    for name in ("latecomer-1", "latecomer-2"):
        story.fleet.manager.delete(JOBS, name, story.namespace)


def test_U_17_the_focus_outlasts_any_change_of_order(page, url):
    page.goto(url)
    orders = ["abcd", "dcba", "bdac", "xb", "acxdb", "bacxd", "cb"]
    seen = page.evaluate(
        """async (orders) => {
            const { h, patch } = await import("./dom.js");
            const box = document.body.appendChild(document.createElement("div"));
            return orders.map((order, index) => {
                patch(box, [...order].map((key) => h("button", { key }, key)));
                if (!index) box.children[1].focus();
                return [box.textContent, document.activeElement.textContent];
            });
        }""",
        orders,
    )
    assert seen == [[order, "b"] for order in orders]


def test_U_18_the_resource_the_range_and_the_queue_outlast_a_click_and_a_reload(story, lab, page, url):
    visit(page, url, "overview")
    page.get_by_role("combobox", name="Resource").select_option("cpu")
    page.get_by_role("button", name="6 h").click()
    expect(page.get_by_role("button", name="6 h")).to_have_attribute("aria-pressed", "true")
    card(page, "Queues").get_by_role("link", name=re.compile(f"^{story.namespace} ")).click()
    for _ in ("clicked", "reloaded"):
        expect(page.locator("h2.subject")).to_have_text(story.namespace)
        expect(page.get_by_role("combobox", name="Resource")).to_have_value("cpu")
        expect(page.get_by_role("button", name="6 h")).to_have_attribute("aria-pressed", "true")
        page.reload()
    go(page, "Workloads")
    go(page, "Queues")
    expect(page).to_have_url(re.compile(f"resource=cpu&seconds=21600&queue={lab.gpu_queue}"))


def test_U_18_the_filters_and_the_scroll_position_outlast_a_look_at_a_job_and_a_reload(lab, page):
    visit(page, lab.url, "workloads", search="big-", show="waiting")
    link = page.locator("tbody a").nth(40)
    link.scroll_into_view_if_needed()
    position, name = page.evaluate("scrollY"), link.text_content()
    assert position > 1000
    for go_back in (page.go_back, page.get_by_role("link", name="‹ Workloads").click, None):  # noqa: RUF001
        if go_back:
            link.click()
            expect(page.get_by_role("heading", level=1)).to_contain_text(name)
            assert page.evaluate("scrollY") == 0
        (go_back or page.reload)()
        expect(page.get_by_role("searchbox", name="Search")).to_have_value("big-")
        expect(page.get_by_role("button", name="Waiting")).to_have_attribute("aria-pressed", "true")
        eventually(lambda: page.evaluate("scrollY") == position)


def test_U_24_a_namespace_that_cannot_be_one_gets_a_message_beside_the_field(page, url):
    visit(page, url, "workers")
    for screen, typed in (("Workloads", "vision/"), ("Submissions", "Vision"), ("Backlog", ".."), ("Usage", "a%b")):
        go(page, screen)
        expect(page.get_by_role("heading", level=1)).to_have_text(screen)
        page.get_by_role("searchbox", name="Namespace").fill(typed)
        expect(page.get_by_role("alert")).to_contain_text(f"“{typed}” is not the name of a namespace")
        expect(page.get_by_role("searchbox", name="Namespace")).to_be_focused()


def test_U_24_what_is_wrong_in_the_address_is_said_and_the_rest_is_shown(story, page, url):
    job = {"namespace": story.namespace, "name": "urgent"}
    visit(page, url, "workers")
    for screen, chosen, said, still_shown in (
        ("overview", {"seconds": "abc"}, "seconds “abc”", "Pending workloads"),
        ("queues", {"resource": "tpu"}, "resource “tpu”", "Quota"),
        ("queues", {"queue": "gone"}, "no ClusterQueue “gone”", "Queues"),
        ("usage", {"days": "-1"}, "days “-1”", "Shares"),
        ("workload", job | {"id": story.ours.row("urgent")["id"].hex[:11]}, "id in the address is cut off", "Logs"),
        ("workload", job | {"attempt": "9"}, "no attempt 9", "Logs"),
        ("workload", job | {"container": "x/y"}, "no container x/y", "Logs"),
    ):
        page.evaluate("address => { location.hash = address }", f"#/{screen}?{urlencode(chosen)}")
        expect(page.get_by_role("note").filter(has_text=said)).to_be_visible()
        expect(card(page, still_shown)).to_be_visible()
    visit(page, url, "workloads", search=f"{story.namespace} urgent", show="constructor", limit="1e9")
    expect(row(page, "urgent")).to_be_visible()
    for name in ("show", "limit"):
        page.get_by_role("note").filter(has_text=f"asks for {name}").get_by_role("button", name="Dismiss").click()
    expect(page.get_by_role("note")).to_have_count(0)
