import pytest

from hub.config import Config
from hub.controllers.runtime.controller import Context, Replica
from hub.controllers.state.config_cache import ConfigCache
from hub.controllers.state.manager_jobs import ManagerJobs
from hub.store.leader.lease import Lease


@pytest.fixture
def context(database):
    """Of a term that has no clusters."""
    config_cache = ConfigCache(None, config := Config())
    replica = Replica(config, None, config_cache, database, None, None)
    return Context(replica, "origin", ManagerJobs(None, config_cache.kinds), Lease(database, "test"))
