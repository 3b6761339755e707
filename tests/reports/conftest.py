import pytest

from tests.reports.story import Story


@pytest.fixture(scope="package")
def story(plain_fleet, tmp_path_factory):
    with plain_fleet.default_hub(), plain_fleet.team() as ours, plain_fleet.team() as theirs:
        yield Story(plain_fleet, ours, theirs, tmp_path_factory.mktemp("story"))
