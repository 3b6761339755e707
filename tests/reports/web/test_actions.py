"""Cancel, hold, release and rerun, as a researcher with only the batch role."""

import re

from playwright.sync_api import expect

from hub.api import keys
from hub.api.resources import JOBS, ROLE_BINDINGS, ROLES
from tests.reports.web.browsing import cell, served, visit
from tests.support.waiting import eventually


def confirm(page, label):
    page.get_by_role("button", name=label, exact=True).click()
    page.get_by_role("alertdialog").get_by_role("button").last.click()


def result(page):
    return page.get_by_role("status")


def state(page):
    return page.get_by_role("heading", level=1).locator(".badge")


def test_a_job_is_released_and_cancelled_with_the_keyboard_after_a_confirmation(lab, page):
    lab.user.create("mine", "sleep infinity", annotations={keys.HOLD: "true"})
    lab.team.reaches("mine", "suspended")
    visit(page, lab.url, "workload", namespace=lab.namespace, name="mine")
    posts = []
    page.on("request", lambda request: request.method == "POST" and posts.append(request.url))
    cancel, dialog = page.get_by_role("button", name="Cancel", exact=True), page.get_by_role("alertdialog")
    for refusal in ("Escape", "Enter"):
        cancel.press("Enter")
        expect(dialog).to_contain_text(re.compile(rf"Cancel mine\?This is the Job in {lab.namespace}"))
        page.keyboard.press(refusal)
        expect(dialog).to_have_count(0)
        expect(cancel).to_be_focused()
    assert posts == []
    page.get_by_role("button", name="Release").press("Enter")
    expect(dialog.get_by_role("button", name="Go back")).to_be_focused()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(result(page)).to_have_text("Released 1 job.")
    expect(state(page)).to_have_text("running")
    confirm(page, "Cancel")
    expect(result(page)).to_have_text("Cancelled 1 job.")
    assert eventually(lambda: lab.team.job("mine") is None)


def test_a_job_in_the_backlog_is_released_held_and_cancelled_alone(lab, page):
    lab.submit(lab.user.job("later", annotations={keys.AFTER: "borrower"}), "--count=3")
    visit(page, lab.url, "submission", namespace=lab.namespace, name="later")
    page.get_by_role("link", name="later-1").click()
    for label, said in (("Hold", "Held"), ("Release", "Released"), ("Cancel", "Cancelled")):
        confirm(page, label)
        expect(result(page)).to_contain_text(f"{said} 1 job.")
    page.go_back()
    expect(cell(page, "State")).to_have_text(["suspended", "deleted", "suspended"])
    for label, said in (("Hold", "Held"), ("Cancel", "Cancelled")):
        confirm(page, label)
        expect(result(page)).to_contain_text(f"{said} 2 jobs.")
    expect(page.locator(".progress")).to_have_text("3 cancelled")


def test_a_submission_is_released_and_its_failed_jobs_are_rerun(lab, page):
    lab.submit(lab.user.job("again", "exit $(INDEX)", annotations={keys.HOLD: "true"}), "--count=2")
    visit(page, lab.url, "submission", namespace=lab.namespace, name="again")
    confirm(page, "Release")
    expect(result(page)).to_contain_text("Released 2 jobs.")
    expect(page.locator(".progress")).to_have_text("1 succeeded1 failed")
    confirm(page, "Rerun failed")
    expect(result(page)).to_contain_text("Queued again: 1 job.")
    eventually(lambda: len(lab.team.rows("workloads", "again-1", "id")) == 2)
    assert len(lab.team.rows("workloads", "again-0", "id")) == 1
    page.get_by_role("link", name="again-0").click()
    confirm(page, "Rerun")
    expect(result(page)).to_contain_text("Queued again: 1 job.")
    shown = page.url
    result(page).get_by_role("link", name="Open the new run").click()
    expect(page).to_have_url(re.compile("id="))
    assert page.url != shown


def test_an_action_never_hits_a_later_job_of_the_same_name(lab, page):
    lab.user.create("twin", queue="absent")
    shown = lab.team.reaches("twin", "inadmissible")
    visit(page, lab.url, "workload", namespace=lab.namespace, name="twin")
    page.get_by_role("button", name="Cancel", exact=True).click()
    lab.user.kube.delete(JOBS, "twin", lab.namespace)
    eventually(lambda: lab.team.job("twin") is None)
    namesake = lab.user.create("twin", queue="absent")
    eventually(lambda: lab.team.row("twin")["id"] != shown["id"])
    page.get_by_role("button", name="Cancel the job").click()
    expect(result(page)).to_contain_text("Nothing was changed.")
    expect(state(page)).to_have_text("deleted")
    confirm(page, "Rerun")
    expect(result(page)).to_contain_text(re.compile("Nothing was changed|refused"))
    assert lab.team.job("twin")["metadata"]["uid"] == namesake["metadata"]["uid"]
    visit(page, lab.url, "workload", namespace=lab.namespace, name="twin")
    confirm(page, "Hold")
    expect(result(page)).to_have_text("Held 1 job.")
    assert lab.team.job("twin")["metadata"]["annotations"][keys.HOLD] == "true"
    lab.user.kube.delete(JOBS, "twin", lab.namespace)


def test_P8_one_who_may_only_look_is_refused_in_place(lab, page, tmp_path):
    lab.team.make(ROLES, "look", rules=[{"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["get", "list"]}])
    subjects = [{"kind": "User", "name": "onlooker"}]
    lab.team.make(ROLE_BINDINGS, "look", roleRef={"kind": "Role", "name": "look"}, subjects=subjects)
    with lab.fleet.manager.as_user("onlooker") as user:
        eventually(lambda: user.may("list", "batch", "jobs", lab.namespace))
    with served(lab.fleet.kubeconfig_as("onlooker"), tmp_path / "log") as (url, _):
        for screen, name in (("workload", "borrower"), ("submission", "big")):
            visit(page, url, screen, namespace=lab.namespace, name=name)
            confirm(page, "Cancel")
            expect(result(page).get_by_role("alert")).to_contain_text(re.compile("cannot delete|may not delete"))
        expect(page.locator(".progress")).not_to_contain_text("cancelled")
    assert "deletionTimestamp" not in lab.team.job("borrower")["metadata"]
