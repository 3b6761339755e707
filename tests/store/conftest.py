import pytest

from hub.store.database import Database
from hub.store.migrate import migrate


@pytest.fixture
async def database(empty_database):
    opened = Database(empty_database)
    await migrate(opened)
    yield opened
    await opened.close()
