"""What was kept of a log, answered as a kubelet would answer from the whole."""

from collections.abc import Mapping
from datetime import datetime, timedelta

from aiohttp import web

from hub import clock
from hub.api.model import Json
from hub.jobs.paths import find
from hub.server.kubelet.placed_pods import PlacedPod
from hub.server.user_request import STATEMENT_SECONDS
from hub.store.db.database import Database
from hub.store.rollups import containers

_LONGEST_AGO = 10**10


async def kept_log(database: Database, pod: PlacedPod, name: str, options: Mapping[str, str]) -> bytes:
    attempt, which = pod.placement.attempt, f'container "{name}" in pod "{pod.meta.name}"'
    if options.get("previous") == "true":
        raise web.HTTPBadRequest(text=f"the pod has left its worker, and only the last run of {which} was kept")
    async with database.aside(STATEMENT_SECONDS) as transaction:
        listed = await containers.load(transaction, attempt)
        kept = next((each for each in listed if (each.pod, each.name) == (pod.meta.name, name)), None)
        if kept is None or not kept.has_log:
            why = f": {kept.message}" if kept and kept.message else ""
            raise web.HTTPBadRequest(text=f"the pod has left its worker, and the hub has no log of {which}{why}")
        tail = await containers.tail(transaction, attempt, kept)
    try:
        return as_asked(tail, _end_of(pod.status, name) or pod.meta.created_at, options, clock.now())
    except (ValueError, TypeError) as error:
        raise web.HTTPBadRequest(text=f"cannot read the options of the log: {error}") from None


def as_asked(tail: str, ended_at: datetime, options: Mapping[str, str], now: datetime) -> bytes:
    """The times of its lines were not kept, so each counts as written at the container's end."""
    since = datetime.fromisoformat(options["sinceTime"]) if "sinceTime" in options else None
    if "sinceSeconds" in options:
        since = now - timedelta(seconds=min(int(options["sinceSeconds"]), _LONGEST_AGO))
    lines = [] if since and since > ended_at else tail.encode().split(b"\n")
    lines = [line + b"\n" for line in lines[:-1]] + [line for line in lines[-1:] if line]
    if "tailLines" in options:
        lines = lines[max(0, len(lines) - int(options["tailLines"])) :]
    stamp = f"{ended_at:%Y-%m-%dT%H:%M:%S}.000000000Z ".encode() if options.get("timestamps") == "true" else b""
    content = b"".join(stamp + line for line in lines)
    return content[: int(options["limitBytes"])] if "limitBytes" in options else content


def _end_of(status: Json, container: str) -> datetime | None:
    listed = (each for part in ("initContainerStatuses", "containerStatuses") for each in status.get(part) or ())
    said = next((find(each, "state.terminated.finishedAt") for each in listed if each["name"] == container), None)
    return datetime.fromisoformat(said) if said else None
