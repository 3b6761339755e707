"""Opening a watch that a term can begin without."""

import asyncio
from typing import Any

import structlog

from hub.errors import ClusterError
from hub.kube.informer import Informer

log = structlog.get_logger()

_RETRY_SECONDS = 5


async def open_when_possible(informer: Informer[Any], warning: str) -> None:
    """Nothing says when an admin has granted a missing right, so it tries at intervals."""
    while True:
        try:
            return await informer.open()
        except ClusterError as error:
            log.warning(warning, error=str(error))
        await asyncio.sleep(_RETRY_SECONDS)
