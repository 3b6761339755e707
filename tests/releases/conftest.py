import pytest

from tests.releases.released import RELEASES, Tree


@pytest.fixture(scope="package", params=RELEASES)
def release(request, tmp_path_factory):
    return Tree.of(request.param, tmp_path_factory.mktemp("release"))
