"""The page can be read: at any width, with the keyboard alone, and in plain words and figures."""

import re

from playwright.sync_api import expect

from tests.reports.web.browsing import card, visit
from tests.reports.web.lab import LONG_NAME

# Text that ends outside the window, or outside a box that would cut it off or scroll it sideways.
OUT_OF_VIEW = """() => {
    const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), cut = [];
    for (let node; (node = walker.nextNode()); ) {
        const range = new Range();
        range.selectNode(node);
        const { width, left, right } = range.getBoundingClientRect();
        let edge = document.documentElement.clientWidth;
        for (let box = node.parentElement; box; box = box.parentElement) {
            if (getComputedStyle(box).overflowX !== "visible") edge = Math.min(edge, box.getBoundingClientRect().right);
        }
        if (width && node.data.trim() && (left < 0 || right > edge + 1)) cut.push(node.data);
    }
    return cut;
}"""


def test_U_21_U_22_U_23_no_screen_cuts_its_text_off_or_keeps_it_in_a_tooltip(story, lab, spending, page, url):
    ours = {"namespace": lab.namespace}
    for screen, chosen, wanted in (
        ("overview", {}, "pending"),
        ("workloads", ours | {"search": LONG_NAME}, f"{LONG_NAME}-11"),
        ("workload", ours | {"name": f"{LONG_NAME}-03"}, f"{LONG_NAME}-03"),
        ("workload", {"namespace": story.namespace, "name": "oom"}, "137"),
        ("submissions", ours, "1 failed"),
        ("submission", ours | {"name": "grid"}, "fine"),
        ("backlog", ours, "big-0"),
        ("queues", {"queue": lab.gpu_queue}, f"{LONG_NAME}-00"),
        ("workers", {}, "Connected"),
        ("usage", {}, lab.namespace),
        ("costs", spending.days | {"by": "user", "then": "worker"}, "ada"),
        ("costs", spending.days | {"view": "waste"}, "notebook"),
        ("costs", {"view": "budgets"}, "5,000,000,000.00"),
    ):
        visit(page, url, screen, **chosen)
        for width in (1280, 390, 320):
            page.set_viewport_size({"width": width, "height": 800})
            expect(page.locator("main")).to_contain_text(wanted, use_inner_text=True)
            assert page.evaluate(OUT_OF_VIEW) == [], (screen, width)
        expect(page.locator("body [title]")).to_have_count(0)


def test_U_22_an_outages_cause_is_shown_whole(story, page, url):
    page.set_viewport_size({"width": 320, "height": 800})
    with story.fleet.team() as team:
        worker = team.register(f"not: [a kubeconfig of {'x' * 60}")
        visit(page, url, "workers")
        expect(card(page, worker).get_by_role("alert")).to_contain_text("kubeconfig")
        cause = card(page, worker).locator(".changes .cause").first
        expect(cause).to_contain_text("ClientConnectionFailed")
        assert cause.evaluate("box => box.scrollHeight <= box.clientHeight")
        assert page.evaluate(OUT_OF_VIEW) == []
        expect(card(page, worker)).not_to_contain_text("in 0s")


def test_U_23_a_charts_values_are_read_with_the_keyboard(story, page, url):
    visit(page, url, "usage", days="7")
    page.get_by_role("button", name="1 y").focus()
    page.keyboard.press("Tab")
    plot, tip = card(page, "By day").get_by_role("slider"), card(page, "By day").locator(".tip")
    expect(plot).to_be_focused()
    today = tip.text_content()
    for key, day in (("ArrowLeft", 5), ("Home", 0), ("ArrowRight", 1)):
        page.keyboard.press(key)
        expect(plot).to_have_attribute("aria-valuenow", str(day))
    expect(tip).to_have_text(re.compile("GPU-hours0$"))
    expect(plot).to_have_attribute("aria-valuetext", re.compile(r"\d: GPU-hours 0$"))
    assert tip.text_content() != today
    page.keyboard.press("Tab")
    expect(tip).to_have_count(0)


def test_U_21_U_25_dates_amounts_and_names_are_plain(page, url):
    page.goto(url)
    page.clock.set_fixed_time("2030-06-15T12:00:00")
    cases = {
        "dayOf(new Date('2032-06-15T12:00'))": "Jun 15, 2032",
        "moment('2032-06-15T12:00')": "Jun 15, 2032 12:00:00",
        "moment('2030-06-14T12:00')": "Jun 14 12:00:00",
        "fromNow(Date.now() + 300)": "any moment",
        "ago(Date.now() + 5000)": "just now",
        "quantity('memory', '192Gi')": "192 GiB",
        "quantity('memory', '294812Mi')": "288 GiB",
        "quantity('memory', '2Ti')": "2,048 GiB",
        "quantity('memory', '500M')": "0.47 GiB",
        "quantity('memory', '1Mi')": "0.001 GiB",
        "quantity('cpu', '500m')": "0.5",
        "quantity('cpu', '15m')": "0.015",
        "resourceName('constructor')": "constructor",
        "quantity('cpu', '2k')": "2,000",
        f"shortened('{LONG_NAME}-07', 20)": "resne…g-rate-seed-07",
    }
    calls = ", ".join(f"figures.{call}" for call in cases)
    shown = page.evaluate(f"import('./figures.js').then((figures) => [{calls}])")
    assert dict(zip(cases, shown, strict=True)) == cases


def test_U_25_a_queue_keeps_its_colour_as_others_come_and_go(page, url):
    page.goto(url.partition("#")[0])  # Without the key, so that no real queues come between.
    colours = """async (queues) => {
        const { assignColours, colourOf } = await import("./parts/colours.js");
        assignColours(queues);
        return Object.fromEntries(queues.map((queue) => [queue, colourOf(queue)]));
    }"""
    first = page.evaluate(colours, ["nlp", "robotics", "speech", "vision"])
    page.reload()
    later = page.evaluate(colours, ["a", "b", "c", "d", "e", "robotics", "speech", "vision"])
    assert len(set(later.values())) == len(later)
    assert {queue: first[queue] for queue in later if queue in first}.items() <= later.items()
