import pytest

from hub.sandbox.real_nodes.namespaces import check_kernel
from hub.sandbox.real_nodes.tools import KernelError, Tools
from tests.support.fleets.deployed import deployed_hub
from tests.support.fleets.fleet import Fleet


@pytest.fixture(scope="session")
def tools():
    """The test is skipped if the kernel cannot have real nodes, and fails if a program is missing."""
    try:
        fetched = Tools.fetch(Fleet.kubernetes)
        check_kernel(fetched)
    except KernelError as error:
        pytest.skip(str(error))
    return fetched


@pytest.fixture
def team(real_fleet):
    with real_fleet.default_hub(), real_fleet.team() as made:
        yield made


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    with deployed_hub(tmp_path_factory) as made:
        yield made
