"""The report that `hub simulate --history` replays, a page at a time."""

import uuid
from datetime import UTC, datetime, time

from aiohttp import web

from hub.api.model import Json
from hub.server.aggregated import failure
from hub.server.user_request import STATEMENT_SECONDS, UserRequest
from hub.store.db.database import Database
from hub.store.queries import arrivals
from hub.store.queries.arrivals import Place

_PAGE = 1000


class Arrivals:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def page(self, request: UserRequest) -> Json:
        """The oldest first. `continue` asks for the next page, and the last one is empty."""
        scope = await request.viewer.required_scope(request.namespace)
        first, last = request.days()
        after = place_in(request.text("continue")) or Place.before(datetime.combine(first, time.min, UTC))
        until, limit = datetime.combine(last, time.max, UTC), request.number("limit", 1, _PAGE) or _PAGE
        async with self._database.aside(STATEMENT_SECONDS) as transaction:
            found = await arrivals.page(transaction, scope, after, until, limit)
        places = [token_of(Place(item["submittedAt"], item.pop("arrival"), item["id"])) for item in found]
        return {"from": first, "to": last, "items": found, "continue": places[-1] if places else None}


def token_of(place: Place) -> str:
    return f"{place.submitted_at.isoformat()},{place.arrival},{place.id}"


def place_in(token: str) -> Place | None:
    if not token:
        return None
    try:
        submitted_at, arrival, workload_id = token.split(",")
        place = Place(datetime.fromisoformat(submitted_at).astimezone(UTC), int(arrival), str(uuid.UUID(workload_id)))
    except (ValueError, OverflowError):
        place = None
    if place is None or abs(place.arrival) >= 2**63:
        raise failure(web.HTTPBadRequest, "continue must be that of the page before")
    return place
