"""The page's figures and answers are the right ones."""

import re
from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from hub.api import keys
from hub.api.extensions import annotations
from hub.api.resources import JOBS, MULTIKUEUE_CLUSTERS
from tests.reports.story import MARKUP
from tests.reports.web.browsing import card, cell, go, row, tile, visit
from tests.reports.web.lab import BACKLOG, LONG_NAME


def test_U_1_U_2_U_12_a_drained_worker_is_not_usable_and_its_jobs_owners_see_the_deadline(lab, page, url):
    worker = lab.team.row("borrower")["cluster"]
    deadline = (datetime.now(UTC) + timedelta(hours=5)).strftime("%Y-%m-%dT%H:%M:%SZ")

    def drain_by(time):
        lab.fleet.manager.patch(
            MULTIKUEUE_CLUSTERS, worker, {"metadata": {"annotations": {annotations.DRAIN_BY.key: time}}}
        )

    visit(page, url, "overview")
    expect(tile(page, "GPU in use").locator("strong")).to_have_text("6 / 16")
    drain_by(deadline)
    try:
        expect(tile(page, "GPU in use")).to_contain_text(re.compile(r"\d / 8.*\d more on closed or cut workers"))
        here, elsewhere = map(int, re.search(r"(\d) / 8.*(\d) more", tile(page, "GPU in use").text_content()).groups())
        assert here + elsewhere == 6
        expect(tile(page, "GPU in use")).to_contain_text(f"{100 * here // 8}% of what the hub may use")
        expect(card(page, "Workers").locator(".row", has_text=worker)).to_contain_text("not usableDraining")
        visit(page, lab.url, "workloads", search="borrower")
        expect(row(page, "borrower")).to_contain_text(re.compile("must end by .*, in 4h 5.m"))
        page.get_by_role("link", name="borrower").click()
        expect(page.get_by_role("note").filter(has_text="must end by")).to_contain_text(re.compile("in 4h 5.m.*drain"))
    finally:
        drain_by(None)


def test_U_3_the_oldest_wait_is_the_time_in_line_and_not_since_the_submission(story, page, url):
    def as_if_submitted_long_ago(route):
        status = route.fetch().json()
        status["workloads"] = [group | {"oldest": "2020-01-01T00:00:00Z"} for group in status["workloads"]]
        route.fulfill(json=status)

    page.route("**/reports/status?*", as_if_submitted_long_ago)
    visit(page, url, "overview")
    expect(tile(page, "Waiting")).to_contain_text(re.compile(r"The oldest in line for [\d.]+[sm]"))
    page.unroute_all(behavior="ignoreErrors")


def test_U_5_a_researcher_sees_their_own_queues_by_flavor(lab, page):
    visit(page, lab.url, "overview")
    by_flavor = [re.compile(r"sandbox2 / 11 borrowed"), re.compile(r"spare0 / 1$")]
    expect(card(page, "Queue gpus").locator(".meter")).to_have_text(by_flavor)
    expect(card(page, "Queue gpus")).to_contain_text("1 admitted · 12 pending")
    expect(card(page, "GPU in use, by queue").locator(".legend")).to_contain_text(lab.gpu_queue)
    expect(page.get_by_role("navigation")).not_to_contain_text("Workers")
    go(page, "Queues")
    expect(row(page, lab.gpu_queue).locator(".meter")).to_have_text(by_flavor)


def test_U_7_a_job_shows_the_pods_that_it_was_admitted_with(lab, page):
    lab.team.queue({"cpu": 2}, name="small")
    shrinks = {keys.MIN_PARALLELISM: "1"}
    lab.user.create("partial", "sleep infinity", annotations=shrinks, queue="small", parallelism=3, completions=3)
    lab.team.reaches("partial", "running")
    visit(page, lab.url, "workload", namespace=lab.namespace, name="partial")
    expect(page.locator(".facts.card")).to_contain_text("2 of 3 pods · 2 CPU")
    lab.user.kube.delete(JOBS, "partial", lab.namespace)


def test_U_8_the_backlogs_jobs_are_found_and_each_submission_has_its_progress(lab, page):
    visit(page, lab.url, "workloads", search="big-")
    expect(page.get_by_text("There are more than these 50")).to_be_visible()
    for count in (200, BACKLOG):
        page.get_by_role("button", name="Show more").click()
        expect(page.locator("tbody tr")).to_have_count(count)
    visit(page, lab.url, "workloads", show="refused")
    expect(row(page, "taken-1")).to_contain_text("already exists")
    go(page, "Backlog")
    expect(row(page, "big-0")).to_contain_text("suspended")
    page.get_by_role("button", name="Refused").click()
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("link", name="taken-1").click()
    expect(page.get_by_role("alert")).to_contain_text("already exists")
    go(page, "Submissions")
    expect(cell(row(page, "big"), "Progress")).to_contain_text(f"{BACKLOG} suspended")
    expect(cell(row(page, "clash"), "Progress")).to_contain_text("1 refused")
    expect(row(page, "grid")).to_contain_text(re.compile("2 at a time.*1 succeeded1 failed"))
    page.get_by_role("link", name="grid").click()
    for title, values in {"Exit": ["0", "3"], "status": ["0", "3"], "note": ["fine", MARKUP]}.items():
        expect(cell(page, title)).to_have_text(values)


def test_U_9_a_preemption_is_told_at_the_top_and_beside_the_attempt(story, page, url):
    visit(page, url, "workload", namespace=story.namespace, name="victim")
    told = re.compile(
        rf" at \d\d:\d\d.*Preempted for a workload of priority 100.*It made room for {story.namespace}/urgent"
    )
    expect(page.get_by_role("note").filter(has_text="Attempt 1 was preempted")).to_contain_text(told)
    expect(card(page, "Attempts").get_by_role("listitem")).to_contain_text(told)
    steps = card(page, "Timeline").get_by_role("listitem").locator("p").all_text_contents()
    assert len(steps) > 3 and sum("Quota is short" in step for step in steps) == 1
    page.get_by_role("note").get_by_role("link").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("urgent")


def test_U_10_a_queue_shows_the_head_of_its_line_and_teams_waits_stand_side_by_side(story, lab, page, url):
    visit(page, url, "queues", queue=lab.gpu_queue)
    line = card(page, "Next in line")
    expect(cell(line, "Job").get_by_role("link")).to_have_text([f"{LONG_NAME}-{n:02}" for n in range(10)])
    expect(line).to_contain_text("The first 10 of 12 jobs in line")
    for namespace in (story.namespace, lab.namespace):
        expect(cell(card(page, "Teams").locator("tr", has_text=namespace).first, "Oldest in line")).to_contain_text("s")
    queue = card(page, "Queues").locator("tr", has_text=lab.gpu_queue)
    expect(cell(queue, "Median wait")).to_have_text(re.compile(r"\ds"))


def test_U_11_a_job_that_can_never_fit_needs_attention(lab, page):
    visit(page, lab.url, "overview")
    card(page, "Needs attention").get_by_role("link", name=f"{LONG_NAME}-00").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text(f"{LONG_NAME}-00")


def test_usage_is_shown_by_day_and_by_group(story, lab, page, url):
    visit(page, lab.url, "usage")
    expect(tile(page, "GPU-hours").locator("strong")).to_have_text(re.compile(r"0\.0*[1-9]"))
    page.get_by_role("combobox", name="Group by").select_option("localqueue")
    expect(card(page, "Shares").locator("tbody tr")).to_have_text([re.compile("^gpus.*%$")])
    visit(page, url, "usage", by="label", resource="cpu")
    page.get_by_role("searchbox", name="Label").fill("project")
    expect(card(page, "Shares")).to_contain_text("apollo")
