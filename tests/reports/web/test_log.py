"""A job's log, and the cards that go with its attempts."""

import re

from playwright.sync_api import expect

from hub.api import keys
from hub.api.resources import JOBS, PODS
from tests.reports.story import MARKUP
from tests.reports.web.browsing import card, visit
from tests.support.waiting import eventually


def test_U_19_the_log_follows_the_running_pod_and_all_cards_follow_the_attempt(lab, page):
    team = lab.team

    def pods():
        found = [pod for pod in team.remote(PODS) if pod["metadata"]["labels"]["job-name"] == "retried"]
        return [pod["metadata"]["name"] for pod in found if pod["status"]["phase"] == "Running"]

    def hold(value):
        lab.user.kube.patch(JOBS, "retried", {"metadata": {"annotations": {keys.HOLD: value}}}, lab.namespace)

    team.run("retried")
    (earliest,) = pods()
    hold("stop")
    team.reaches("retried", "suspended")
    hold(None)
    (first,) = eventually(lambda: set(pods()) - {earliest})
    visit(page, lab.url, "workload", namespace=lab.namespace, name="retried")
    expect(card(page, "Logs")).to_contain_text(re.compile(f"Live from worker. · {first}/c"))

    card(page, "Attempts").get_by_role("button", name="Attempt 1").click()
    expect(card(page, "Logs")).to_contain_text(re.compile(f"Kept when the job left.*{earliest}/c"))
    expect(card(page, "Pods").locator("tbody tr")).to_have_text([re.compile(earliest)])
    expect(card(page, "Pods")).not_to_contain_text("exec")
    expect(card(page, "Timeline").get_by_role("listitem").first).to_have_class(re.compile("apart"))
    page.get_by_role("button", name="Show the latest").click()
    expect(card(page, "Pods").locator("tbody tr")).to_have_text([re.compile(first)])
    lab.user.kube.delete(JOBS, "retried", lab.namespace)


def test_U_19_when_a_pod_fails_the_log_goes_on_with_its_successor(lab, page):
    worker = lab.team.run("flaky", backoffLimit=3)
    (pod,) = worker.list(PODS, lab.namespace, labelSelector="job-name=flaky")
    dead = pod["metadata"]["name"]
    visit(page, lab.url, "workload", namespace=lab.namespace, name="flaky")
    expect(card(page, "Logs")).to_contain_text(re.compile(f"Live from worker. · {dead}/c"))
    ended = {"state": {"running": None, "terminated": {"exitCode": 1, "reason": "Error"}}, "ready": False}
    (status,) = pod["status"]["containerStatuses"]
    failure = {"status": {"phase": "Failed", "containerStatuses": [status | ended | {"started": False}]}}
    worker.patch(PODS, dead, failure, lab.namespace, subresource="status")
    expect(card(page, "Logs")).to_contain_text(re.compile(f"Ended with status 1 on worker. · {dead}/c"))
    expect(card(page, "Logs")).to_contain_text(re.compile(f"Live from worker. · (?!{dead})flaky-"))
    page.get_by_role("combobox", name="Container").select_option(f"{dead}/c")
    expect(card(page, "Logs")).to_contain_text(re.compile(f"Ended with status 1 on worker. · {dead}/c"))
    lab.user.kube.delete(JOBS, "flaky", lab.namespace)


def test_U_20_a_long_live_log_holds_still_reads_well_and_can_be_fetched_whole(lab, page):
    lines = [*(f"line {number}" for number in range(700)), f"\x1b[32mgreen {MARKUP}\x1b[0m", " 10%|#\r100%|##########"]
    lab.team.run("chatty", "echo '{}'; sleep infinity".format("\n".join(lines)))
    visit(page, lab.url, "workload", namespace=lab.namespace, name="chatty")
    log = card(page, "Logs").locator("pre")
    expect(log.get_by_text(f"green {MARKUP}", exact=True).last).to_have_css("color", "rgb(88, 214, 155)")
    assert "\n100%|##########\n" in log.text_content() and "x1b" not in log.text_content()
    assert "line 0\n" not in log.text_content()

    log.evaluate("box => box.scrollTo(0, 1000)")
    expect(page.get_by_role("button", name="Paused")).to_be_visible()
    held, line = log.text_content(), log.get_by_text("line 260", exact=True)
    place = line.bounding_box()["y"] - log.bounding_box()["y"]
    with page.expect_response(
        lambda answer: "/log?" in answer.url and answer.text().count("step") > held.count("step")
    ):
        pass
    page.route("**/log?*", lambda route: route.fulfill(status=502, json={"message": "a hiccup"}), times=1)
    expect(card(page, "Logs").get_by_role("alert")).to_have_text("A hiccup")
    page.get_by_role("button", name="Earlier lines").click()
    expect(log).to_contain_text("line 0")
    assert log.text_content().endswith(held)
    assert abs(line.bounding_box()["y"] - log.bounding_box()["y"] - place) < 2

    page.get_by_role("button", name="Paused").click()
    eventually(lambda: log.text_content().count("step") > held.count("step"))
    expect(log.locator(".line").last).to_be_in_viewport()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    assert "\n".join(lines).encode() in download.value.path().read_bytes()
    lab.user.kube.delete(JOBS, "chatty", lab.namespace)


def test_U_20_progress_bars_show_their_last_state(page, url):
    cases = {
        "a\r\nb\r\n": ["a", "b"],
        "1/3\r2/3\r3/3\r": ["3/3"],
        "loss 0.9\b\b\b0.25\n": ["loss 0.25"],
        "\x1b[?25lwait\x1b[2K\x1b[1Gdone\x1b[?25h": ["done"],
        "outer 1\ninner 1\x1b[A\router 2\ninner 2\n": ["outer 2", "inner 2"],
        "\x1b[38;5;196mred\x1b[48;2;1;2;3;1m and \x1b]8;;http://a\x1b\\link\x1b]8;;\x1b\\\x1b[m": ["red and link"],
        "\x1b[9Atop": ["top"],
    }
    page.goto(url)
    shown = page.evaluate(
        """async (logs) => {
            const { linesOf } = await import("./parts/terminal.js");
            return logs.map((log) => linesOf(log).map((runs) => runs.map((run) => run.text).join("")));
        }""",
        list(cases),
    )
    assert dict(zip(cases, shown, strict=True)) == cases
