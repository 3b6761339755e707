import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.reports.web.browsing import served
from tests.reports.web.lab import Lab
from tests.support.actors.batch_user import BatchUser


@pytest.fixture(scope="package")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="package")
def url(story, tmp_path_factory):
    """Of the admin's page."""
    with served(story.fleet.sandbox.kubeconfig(), tmp_path_factory.mktemp("ui") / "log") as (address, _):
        yield address


@pytest.fixture(scope="package")
def lab(story, tmp_path_factory):
    """Its `url` is that of the researcher's page."""
    fleet, directory = story.fleet, tmp_path_factory.mktemp("lab")
    with fleet.team() as team, BatchUser(fleet, team, directory) as user:
        made = Lab(fleet, user, directory)
        with served(user.kubeconfig, directory / "log") as (made.url, _):
            yield made
        for submission in made.submissions:
            fleet.outcome("cancel", "--submission", submission, kubeconfig=user.kubeconfig)


@pytest.fixture
def page(browser):
    """It may ask nothing of any other host, run nothing that users wrote, and raise no error."""
    context, surprises = browser.new_context(locale="en-US"), []
    page = context.new_page()
    page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or surprises.append(request.url))
    page.on("pageerror", lambda error: surprises.append(error))
    page.on("console", lambda message: "Content Security" in message.text and surprises.append(message.text))
    page.on("dialog", lambda dialog: surprises.append(dialog))
    yield page
    context.close()
    assert surprises == []
