"""API writes, by the API servers' own count. Refused writes count too."""

import asyncio
import ssl
import time
from collections import Counter
from typing import NamedTuple

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from hub.sandbox.layout import MANAGER, Sandbox

_VERBS = {"POST", "PUT", "PATCH", "APPLY", "DELETE", "DELETECOLLECTION"}
# Each API server renews a lease of its own, whether or not there are jobs.
_BACKGROUND = {"leases"}
_CONVERSIONS = "apiserver_crd_conversion_webhook_duration_seconds_count"
_ADMISSIONS = "apiserver_admission_webhook_request_total"
_WANTED = ("apiserver_request_total", _CONVERSIONS, _ADMISSIONS)
_QUIET_SECONDS = 3


class Activity(NamedTuple):
    writes: Counter[str]
    conversions: int
    """Calls to a conversion webhook. An API server makes them for its cache of each older version that it serves."""
    admissions: Counter[str]
    """Calls to admission webhooks."""


async def _activity(sandbox: Sandbox) -> Activity:
    writes, conversions, admissions = Counter[str](), 0, Counter[str]()
    trust = ssl.create_default_context(cafile=sandbox.authority)
    async with aiohttp.ClientSession(headers={"Authorization": f"Bearer {sandbox.secrets['admin']}"}) as session:
        for cluster in sandbox.clusters:
            async with session.get(f"{sandbox.server(cluster)}/metrics", ssl=trust) as response:
                lines = [line for line in (await response.text()).splitlines() if line.startswith(_WANTED)]
            for family in text_string_to_metric_families("\n".join(lines)):
                for name, labels, value, *_ in family.samples:
                    if name == _CONVERSIONS:
                        conversions += int(value)
                    elif name == _ADMISSIONS:
                        admissions[f"{labels['name']} {labels['type']} {labels['operation']}"] += int(value)
                    elif labels["verb"] in _VERBS and labels["resource"] not in _BACKGROUND:
                        what = "/".join(filter(None, (labels["resource"], labels["subresource"])))
                        side = MANAGER if cluster == MANAGER else "workers"
                        writes[f"{side} {labels['verb']} {what} {labels['code']}"] += int(value)
    return Activity(writes, conversions, admissions)


async def once_quiet(sandbox: Sandbox) -> tuple[Activity, float]:
    """With a time at which it had all been done, a few seconds late at most."""
    activity = await _activity(sandbox)
    while True:
        since = time.monotonic()
        await asyncio.sleep(_QUIET_SECONDS)
        activity, earlier = await _activity(sandbox), activity
        if activity == earlier:
            return activity, since
