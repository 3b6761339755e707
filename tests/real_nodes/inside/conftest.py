import pytest

from tests.support.actors.site import opened_site


@pytest.fixture(scope="package")
def site(real_fleet):
    with opened_site(real_fleet) as made:
        yield made
