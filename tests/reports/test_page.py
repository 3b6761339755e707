"""The web page, in Chromium."""

import re
import shutil
from contextlib import contextmanager

import pytest
import requests
from playwright.sync_api import expect, sync_playwright

from hub.api import annotations, keys
from hub.api.resources import CLUSTER_QUEUES, JOBS
from tests.reports.story import HOSTILE_USER, MARKUP, SECRET, SPELT_OUT
from tests.support import forked
from tests.support.waiting import eventually

expect.set_options(timeout=45_000)


@contextmanager
def served(kubeconfig, log):
    process = forked.start(["ui", "--no-browser"], {"KUBECONFIG": str(kubeconfig)}, log)
    try:
        yield eventually(lambda: re.search(r"http\S+", log.read_text()))[0], process
    finally:
        process.terminate()
        process.join(30)
    assert process.exitcode == 0 and "Traceback" not in log.read_text()


@pytest.fixture(scope="module")
def url(story, tmp_path_factory):
    with served(story.fleet.sandbox.kubeconfig(), tmp_path_factory.mktemp("ui") / "log") as (address, _):
        yield address


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """It may ask nothing of any other host, run nothing that users wrote, and raise no error."""
    page, surprises = browser.new_page(), []
    page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or surprises.append(request.url))
    page.on("pageerror", lambda error: surprises.append(error))
    page.on("console", lambda message: "Content Security" in message.text and surprises.append(message.text))
    page.on("dialog", lambda dialog: surprises.append(dialog))
    yield page
    page.close()
    assert surprises == []


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def go(page, section):
    page.get_by_role("navigation").get_by_role("link", name=section).click()


def open_workload(page, namespace, name):
    go(page, "Workloads")
    page.get_by_role("searchbox", name="Search").fill(f"{namespace} {name}")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("link", name=name, exact=True).click()


def test_the_overview_leads_to_queues_with_charts_and_to_workers_with_history_and_offers(story, page, url):
    page.goto(url)
    expect(page.locator(".tile").first).to_contain_text("2 / 2")
    expect(page).not_to_have_url(re.compile("key"))
    page.goto(f"{page.url}queues?queue={story.namespace}")
    expect(card(page, "Quota")).to_contain_text("4 / 6")
    expect(card(page, "Wait until the first start").locator("path.marks")).to_have_count(3)
    card(page, "GPU in use").locator(".column").last.hover()
    expect(card(page, "GPU in use").locator(".tip:visible")).to_contain_text("quota6")
    expect(card(page, "Waiting")).to_contain_text("Quota is short by 2 GPU")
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
        expect(page.locator("tbody td:nth-child(7)")).to_have_text(starts)
        page.get_by_role("link", name="wide", exact=True).click()
        expect(card(page, "Start").locator("dt")).to_have_text(["At the latest", "Reserved on"])
        expect(card(page, "Start")).to_contain_text(re.compile(r"in 9h 5.m.*worker\d.*Its start is reserved"))
        expect(page.locator(".facts.card")).to_contain_text("Time limit10h")
        open_workload(page, team.name, "next")
        expect(card(page, "Start")).to_contain_text(re.compile("Estimated .* ago.*in 9h 5.m.*rests on the time limits"))
        open_workload(page, team.name, "oversized")
        expect(card(page, "Start")).to_contain_text("UnknownIt would not fit even if nothing else ran")


def test_it_updates_by_itself_and_keeps_what_is_being_typed(story, page, url):
    page.goto(url)
    go(page, "Workloads")
    search = page.get_by_role("searchbox", name="Search")
    search.press_sequentially("latecomer ")
    expect(page.get_by_text("No workload matches")).to_be_visible()
    story.ours.submit("latecomer", queue="absent")
    expect(page.locator("tbody tr")).to_contain_text("LocalQueue absent doesn't exist")
    expect(search).to_be_focused()
    expect(search).to_have_value("latecomer ")
    story.fleet.manager.delete(JOBS, "latecomer", story.namespace)


def test_P8_a_tenants_page_has_only_their_namespace_and_says_when_it_is_cut_off(story, page, tmp_path):
    answers = []
    page.on("response", lambda response: "/api/" in response.url and response.ok and answers.append(response))
    with served(story.tenant, tmp_path / "log") as (url, process):
        page.goto(url)
        expect(card(page, "Latest workloads")).to_contain_text(story.namespace)
        for section in ("Queues", "Workers"):
            go(page, section)
            expect(page.get_by_role("alert")).to_contain_text(re.compile("Not allowed.*(ClusterQueues|multikueue)"))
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


def test_only_its_own_page_with_the_key_is_answered(url, page):
    base, _, key = url.partition("#key=")

    def status(path, method="GET", **headers):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        return requests.request(method, base + path, headers=named, timeout=60).status_code

    assert status("api/reports/status", X_Hub_Key=key) == 200
    assert status("api/reports/status") == status("api/settings", X_Hub_Key=key[:-1]) == 403
    assert status("api/reports/status", X_Hub_Key=key, Origin="http://other.example") == 403
    assert status("api/reports/status", X_Hub_Key=key, Host="rebound.example") == 403
    assert status("api/reports/status", "POST", X_Hub_Key=key) == 405
    assert status("%2e%2e/page.py") == status("api/jobs/%2e%2e%2fsecrets/log?namespace=default", X_Hub_Key=key) == 404
    assert "frame-ancestors 'none'" in requests.get(base, timeout=60).headers["Content-Security-Policy"]
    page.goto(base)
    expect(page.get_by_role("alert")).to_contain_text("open the address that hub ui printed")
