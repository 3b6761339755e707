"""API writes, by the API servers' own count. Refused writes count too."""

import asyncio
import ssl
import time
from collections import Counter

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from hub.sandbox.layout import MANAGER, Sandbox

_VERBS = {"POST", "PUT", "PATCH", "APPLY", "DELETE", "DELETECOLLECTION"}
# Each API server renews a lease of its own, whether or not there are jobs.
_BACKGROUND = {"leases"}
_QUIET_SECONDS = 3


async def count_writes(sandbox: Sandbox) -> Counter[str]:
    writes: Counter[str] = Counter()
    trust = ssl.create_default_context(cafile=sandbox.authority)
    async with aiohttp.ClientSession(headers={"Authorization": f"Bearer {sandbox.secrets['admin']}"}) as session:
        for cluster in sandbox.clusters:
            async with session.get(f"{sandbox.server(cluster)}/metrics", ssl=trust) as response:
                lines = [line for line in (await response.text()).splitlines() if "apiserver_request_total" in line]
            for family in text_string_to_metric_families("\n".join(lines)):
                for _, labels, value, *_ in family.samples:
                    if labels["verb"] in _VERBS and labels["resource"] not in _BACKGROUND:
                        what = "/".join(filter(None, (labels["resource"], labels["subresource"])))
                        side = MANAGER if cluster == MANAGER else "workers"
                        writes[f"{side} {labels['verb']} {what} {labels['code']}"] += int(value)
    return writes


async def writes_once_quiet(sandbox: Sandbox) -> tuple[Counter[str], float]:
    """With a time at which the last had been made, a few seconds late at most."""
    writes = await count_writes(sandbox)
    while True:
        since = time.monotonic()
        await asyncio.sleep(_QUIET_SECONDS)
        writes, earlier = await count_writes(sandbox), writes
        if writes == earlier:
            return writes, since
