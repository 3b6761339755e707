"""No stream opens unless its use is stored."""

import structlog

from hub.server.user_request import STATEMENT_SECONDS
from hub.store.db.database import Database
from hub.store.state import pod_accesses
from hub.store.state.pod_accesses import PodAccess

log = structlog.get_logger()


async def record(database: Database, access: PodAccess) -> None:
    """Raises `DatabaseError` if it may not have been stored."""
    async with database.aside(STATEMENT_SECONDS) as transaction:
        await pod_accesses.add(transaction, access)
    pod = f"{access.namespace}/{access.pod}"
    log.info("a user enters a pod", user=access.username, action=str(access.action), pod=pod, worker=access.worker)
