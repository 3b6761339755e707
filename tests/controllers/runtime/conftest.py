import pytest

from hub.config import Config
from hub.controllers.runtime.controller import Context, Replica
from hub.controllers.state.config_cache import ConfigCache
from hub.controllers.state.manager_jobs import ManagerJobs
from hub.store.leader.lease import Lease


@pytest.fixture
def context(request, database):
    """Of a term that has no clusters. Its parameter is the configuration."""
    config_cache = ConfigCache(None, config := Config.model_validate(getattr(request, "param", {})))
    replica = Replica(config, None, config_cache, database, None, None, None)
    return Context(replica, "origin", ManagerJobs(None, config_cache.kinds), Lease(database, "test"))
