"""What is in view is never passed off as something else."""

from playwright.sync_api import expect

from tests.reports.web.browsing import go, visit


def test_a_tab_follows_another_hub_ui_that_takes_over_its_port(story, lab, page, url):
    (ours, _, _), (theirs, _, key) = (each.partition("#key=") for each in (url, lab.url))

    def from_theirs(route):
        response = route.fetch(url=route.request.url.replace(ours, theirs))
        is_settings = response.ok and "/settings" in route.request.url
        route.fulfill(response=response, json=response.json() | {"server": "elsewhere"} if is_settings else None)

    visit(page, url, "submissions")
    page.route("**/api/**", from_theirs)
    page.evaluate("key => { location.hash = `#key=${key}` }", key)
    expect(page.locator("footer")).to_have_text("ada at elsewhere")
    expect(page.get_by_role("heading", level=1)).to_have_text(lab.namespace)
    page.unroute_all(behavior="ignoreErrors")


def test_a_screen_that_cannot_be_drawn_says_so(page, url):
    visit(page, url, "submissions")
    page.evaluate("addEventListener('error', (event) => event.preventDefault())")
    page.route("**/reports/workers?*", lambda route: route.fulfill(json={"items": [{}]}))
    go(page, "Workers")
    expect(page.get_by_role("alert")).to_contain_text("This screen cannot be drawn")


def test_a_resource_without_quota_is_not_taken_along_to_screens_that_lack_it(page, url):
    visit(page, url, "usage", resource="example.com/fpga")
    go(page, "Overview")
    expect(page.locator(".tile").first).to_contain_text("Workers connected")
    expect(page.get_by_role("note").filter(has_text="The address asks")).to_have_count(0)
