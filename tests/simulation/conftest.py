import pytest

from tests.simulation.infrastructure.postgres import Postgres


@pytest.fixture(scope="session")
def virtual_postgres():
    with Postgres.started() as started:
        yield started
