import pytest

from tests.reports.spending import Spending
from tests.reports.story import Story
from tests.support.actors.batch_user import BatchUser


@pytest.fixture(scope="package")
def story(plain_fleet, tmp_path_factory):
    with plain_fleet.default_hub(), plain_fleet.team() as ours, plain_fleet.team() as theirs:
        yield Story(plain_fleet, ours, theirs, tmp_path_factory.mktemp("story"))


@pytest.fixture(scope="package")
def spending(story, tmp_path_factory):
    with story.fleet.team() as team, BatchUser(story.fleet, team, tmp_path_factory.mktemp("spending")) as user:
        yield Spending(story.fleet, user)
        team.sql("DELETE FROM hub.gpu_use WHERE namespace = %s", team.name)
