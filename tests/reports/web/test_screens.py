"""The way through the screens, and who sees what in them."""

import re

from playwright.sync_api import expect

from hub.api import keys
from hub.api.extensions import annotations
from hub.api.resources import CLUSTER_QUEUES
from tests.reports.story import HOSTILE_USER, MARKUP, SECRET, SPELT_OUT
from tests.reports.web.browsing import card, cell, go, open_workload, served, visit


def test_the_overview_leads_to_queues_with_charts_and_to_workers_with_history_and_offers(story, page, url):
    page.goto(url)
    expect(page.locator(".tile").first).to_contain_text("2 / 2")
    expect(page).not_to_have_url(re.compile("key"))
    visit(page, url, "queues", queue=story.namespace)
    expect(card(page, "Quota")).to_contain_text("4 / 6")
    expect(card(page, "Wait until the first start").locator("path.marks")).to_have_count(3)
    plot = card(page, "GPU in use").get_by_role("slider")
    plot.hover(position={"x": plot.bounding_box()["width"] - 2, "y": 50})
    expect(card(page, "GPU in use").locator(".tip:visible")).to_contain_text("quota6")
    expect(card(page, "Next in line")).to_contain_text("Quota is short by 2 GPU")
    go(page, "Workers")
    expect(card(page, "worker1").locator(".changes li").first).to_contain_text("Connected")
    expect(card(page, "Offers")).to_contain_text("GPU 0 / 8")


def test_a_workload_has_its_explanation_timeline_and_logs_and_all_of_it_is_text(story, page, url):
    page.goto(url)
    open_workload(page, story.namespace, "victim")
    expect(card(page, "Quota").locator("tr").last.locator("td")).to_have_text(
        ["GPU", "sandbox", "4", "2", "6", "2 short"]
    )
    expect(card(page, "Who could take it")).to_contain_text("It has room")
    expect(card(page, "Timeline")).to_contain_text("Preempted for a workload of priority 100")
    expect(card(page, "Logs")).to_contain_text("first run")
    open_workload(page, story.namespace, "done")
    expect(page.locator(".facts")).to_contain_text(HOSTILE_USER)
    expect(card(page, "Logs")).to_contain_text(f"{MARKUP} {SPELT_OUT}")
    open_workload(page, story.namespace, "no-image")
    expect(card(page, "Events on the worker")).to_contain_text(MARKUP)
    expect(page.locator("main img, main script")).to_have_count(0)


def test_waiting_workloads_show_when_they_start_and_what_that_rests_on(story, page, url):
    hours = {keys.MAX_EXECUTION_TIME: str(10 * 3600)}
    with story.fleet.team() as team:
        backfill = {"metadata": {"annotations": {annotations.QUEUEING.key: "Backfill"}}}
        story.fleet.manager.patch(CLUSTER_QUEUES, team.queue({"cpu": 2}, name="planned"), backfill)
        team.queue({"cpu": 1})
        for queue in ("planned", "queue"):
            team.run(f"holds-{queue}", queue=queue, labels=hours)
        team.submit("wide", queue="planned", labels=hours, parallelism=2, completions=2)
        team.submit("next")
        team.submit("oversized", requests={"cpu": 2})
        page.goto(url)
        go(page, "Workloads")
        page.get_by_role("searchbox", name="Search").fill(team.name)
        page.get_by_role("button", name="Waiting").click()
        starts = [re.compile(each) for each in ("^unknown$", "^in 9h 5.mby time limits$", "^in 9h 5.mat the latest$")]
        expect(cell(page, "Starts")).to_have_text(starts)
        page.get_by_role("link", name="wide", exact=True).click()
        expect(card(page, "Start").locator("dt")).to_have_text(["At the latest", "Reserved on"])
        expect(card(page, "Start")).to_contain_text(re.compile(r"in 9h 5.m.*worker\d.*Its start is reserved"))
        expect(page.locator(".facts.card")).to_contain_text("Time limit10h")
        open_workload(page, team.name, "next")
        expect(card(page, "Start")).to_contain_text(re.compile("Estimated .* ago.*in 9h 5.m.*rests on the time limits"))
        open_workload(page, team.name, "oversized")
        expect(card(page, "Start")).to_contain_text("UnknownIt would not fit even if nothing else ran")


def test_P8_a_tenants_page_has_only_their_namespace_and_says_when_it_is_cut_off(story, page, tmp_path):
    answers = []
    page.on("response", lambda response: "/api/" in response.url and response.ok and answers.append(response))
    with served(story.tenant, tmp_path / "log") as (url, process):
        page.goto(url)
        expect(card(page, "Latest workloads")).to_contain_text(story.namespace)
        go(page, "Queues")
        expect(page.locator("main")).to_contain_text("You may not list ClusterQueues")
        page.goto(f"{url.partition('#')[0]}#/workers")
        expect(page.get_by_role("alert")).to_contain_text(re.compile("Not allowed.*multikueue"))
        page.goto(f"{url.partition('#')[0]}#/workload?namespace={story.theirs.name}&name={SECRET}")
        expect(page.get_by_role("alert")).to_contain_text(re.compile("Not allowed.*cannot list jobs"))
        go(page, "Workloads")
        page.get_by_role("searchbox", name="Namespace").fill(story.theirs.name)
        expect(page.get_by_role("alert")).to_contain_text("cannot list jobs")
        page.get_by_role("searchbox", name="Namespace").fill("")
        expect(page.get_by_role("link", name="urgent")).to_be_visible()
        assert not [
            text for text in [each.text() for each in list(answers)] if SECRET in text or story.theirs.name in text
        ]
        process.terminate()
        expect(page.get_by_role("alert")).to_contain_text("hub ui is not running")
        expect(page.get_by_role("link", name="urgent")).to_be_visible()
