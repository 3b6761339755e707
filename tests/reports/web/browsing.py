"""Serving the page, and finding one's way in it."""

import re
from contextlib import contextmanager
from urllib.parse import urlencode

from playwright.sync_api import expect

from tests.support.fleets import forked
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


def visit(page, url, screen, **chosen):
    """As by an address that was typed. `url` is the one that `hub ui` printed."""
    base, _, key = url.partition("#key=")
    page.goto(f"{base}logo.svg")  # Also so that what is checked next cannot be the screen before.
    page.evaluate("key => localStorage.setItem('key', key)", key)
    page.goto(f"{base}#/{screen}?{urlencode(chosen)}")
    expect(page.locator("main[aria-busy=false]")).to_be_visible()


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def tile(page, label):
    return page.locator(".tile").filter(has_text=label)


def row(page, name):
    return page.locator("tbody tr").filter(has=page.get_by_role("link", name=name, exact=True))


def cell(row, title):
    return row.locator(f"td[data-label='{title}']")


def go(page, section):
    page.get_by_role("navigation").get_by_role("link", name=section).click()


def open_workload(page, namespace, name):
    go(page, "Workloads")
    page.get_by_role("searchbox", name="Search").fill(f"{namespace} {name}")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("link", name=name, exact=True).click()
