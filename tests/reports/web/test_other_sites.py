"""Only the page itself, with its key, can read or act."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import requests
from playwright.sync_api import expect

from tests.reports.web.browsing import visit

# What another site's script can try, even one that has somehow learnt the key. It returns how each fetch ended.
ATTEMPTS = """async ({ action, key, body }) => {
    const tried = (options) => fetch(action, { method: "POST", body, ...options }).then((r) => r.type, () => "blocked");
    const headers = { "X-Hub-Key": key, "Content-Type": "application/json" };
    const endings = [await tried({ headers }), await tried({ headers, mode: "no-cors" })];
    navigator.sendBeacon(action, body);
    return endings;
}"""


class OtherSite(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(b"<!doctype html><form method=post enctype=text/plain><input></form><iframe></iframe>")

    def log_message(self, *_):
        pass


@pytest.fixture
def other_site():
    with ThreadingHTTPServer(("127.0.0.1", 0), OtherSite) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture
def target(lab):
    """A job that runs, and must still do so afterwards."""
    job = {"kind": "Job", "name": "borrower", "id": str(lab.team.row("borrower")["id"])}
    yield {"namespace": lab.namespace, "job": job}
    assert "deletionTimestamp" not in lab.team.job("borrower")["metadata"]


def test_another_site_can_neither_post_nor_frame_nor_link_its_way_to_an_action(lab, page, other_site, target):
    base, _, key = lab.url.partition("#key=")
    action, job = f"{base}api/actions/cancel", {"namespace": lab.namespace, "name": "borrower"}
    visit(page, lab.url, "workload", **job)  # So the browser has the key.
    address, site = page.url, page.context.new_page()
    site.goto(other_site)
    assert site.evaluate(ATTEMPTS, {"action": action, "key": key, "body": json.dumps(target)}) == ["blocked"] * 2

    with site.expect_console_message(lambda message: "frame-ancestors" in message.text):
        site.evaluate("address => { document.querySelector('iframe').src = address }", address)
    expect(site.frame_locator("iframe").get_by_role("button", name="Cancel")).to_have_count(0)

    acting = address.replace("#", "?action=cancel&confirm=true#") + "&action=cancel&confirm=true"
    with site.expect_popup() as popup:
        site.evaluate("address => { window.opened = open(address) }", acting)
    expect(popup.value.get_by_role("button", name="Cancel", exact=True)).to_be_visible()
    expect(popup.value.get_by_role("alertdialog")).to_have_count(0)
    expect(popup.value.get_by_role("status")).to_be_empty()
    assert site.evaluate("opened.closed"), "the site keeps no handle on the window"

    with site.expect_response(action) as answer:
        site.evaluate("action => Object.assign(document.forms[0], { action }).submit()", action)
    assert answer.value.status == 403


def test_an_action_needs_a_post_with_the_key_the_origin_the_host_and_the_jobs_id(lab, target):
    base, _, key = lab.url.partition("#key=")
    own = {"X-Hub-Key": key, "Origin": base.rstrip("/")}

    def status(method="POST", body=target, action="cancel", **changed):
        headers = own | {name.replace("_", "-"): value for name, value in changed.items()}
        return requests.request(
            method, f"{base}api/actions/{action}", json=body, headers=headers, timeout=60
        ).status_code

    assert status(action="release") == 200
    assert status(X_Hub_Key=None) == status(X_Hub_Key=key[:-1]) == 403
    assert status(Origin=None) == status(Origin="null") == status(Origin="http://127.0.0.1:1") == 403
    assert status(Host="rebound.example", Origin="http://rebound.example") == 403
    assert status("GET") == 404 and status("PUT") == status(action="prioritize") == 405
    for body in (
        [],
        {"namespace": lab.namespace},
        target | {"namespace": ""},
        target | {"selector": "a=b"},
        target | {"job": {"kind": "Job", "name": "borrower"}},
        target | {"job": target["job"] | {"name": "../borrower"}},
    ):
        assert status(body=body) == 400, body


def test_only_its_own_page_with_the_key_is_answered(url, page):
    base, _, key = url.partition("#key=")

    def status(path, method="GET", **headers):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        return requests.request(method, base + path, headers=named, timeout=60).status_code

    assert status("api/reports/status", X_Hub_Key=key) == 200
    assert status("api/reports/status") == status("api/settings", X_Hub_Key=key[:-1]) == 403
    assert status("api/reports/status", X_Hub_Key=key, Origin="http://other.example") == 403
    assert status("api/reports/status", X_Hub_Key=key, Host="rebound.example") == 403
    assert status("api/reports/status", "POST", X_Hub_Key=key, Origin=base.rstrip("/")) == 405
    assert status("%2e%2e/page.py") == status("api/jobs/%2e%2e%2fsecrets/log?namespace=default", X_Hub_Key=key) == 404
    assert "frame-ancestors 'none'" in requests.get(base, timeout=60).headers["Content-Security-Policy"]
    page.goto(base)
    expect(page.get_by_role("alert")).to_contain_text("open the address that hub ui printed")
