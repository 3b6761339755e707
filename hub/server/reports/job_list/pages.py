"""The report `workloads`: the jobs that match, a page at a time, be they in the backlog, running or long over."""

from datetime import UTC, datetime

from aiohttp import web

from hub.api.model import Json
from hub.api.resources import PODS
from hub.jobs.registry import JobKinds
from hub.lifecycle.model.records import State
from hub.pacing import Pace
from hub.server.aggregated import failure
from hub.server.reports.arrivals import place_in, token_of
from hub.server.reports.backlog_job import as_workload
from hub.server.user_request import STATEMENT_SECONDS, UserRequest, selector_in
from hub.store.db.database import Database
from hub.store.queries.job_list import pages
from hub.store.queries.job_list.filters import REFUSED, JobFilter

_MOST_WORDS = 5
_MOST_ITEMS = 1000
_USUAL_ITEMS = 50
NO_EXIT_CODE = {"exitCode": None, "exitReason": None}


class JobList:
    def __init__(self, database: Database, kinds: JobKinds) -> None:
        self._database = database
        self._kinds = kinds

    async def page(self, request: UserRequest) -> Json:
        wanted, submission = await _filter(request), request.text("submission")
        limit, after = request.number("limit", 1, _MOST_ITEMS) or _USUAL_ITEMS, place_in(request.text("continue"))
        async with self._database.aside(STATEMENT_SECONDS) as transaction:
            if not submission:
                found = await pages.newest(transaction, wanted, after, limit + 1)
            elif parts := await pages.submitted_as(transaction, wanted.scope, submission):
                found = await pages.of_submission(transaction, wanted, parts, after, limit + 1)
            else:
                found = None
        if found is None:
            raise unknown_submission(request)
        items, pace = [], Pace()
        for _, item in found[:limit]:
            if item["inBacklog"] and item["manifest"] is None:
                break
            items.append(self._from_backlog(item) if item["inBacklog"] else item)
            await pace.keep()
        await _hide_exit_codes(request, items)
        has_more = len(found) > len(items)
        return {"items": items, "more": has_more, "continue": token_of(found[len(items) - 1][0]) if has_more else None}

    def _from_backlog(self, job: Json) -> Json:
        item = as_workload(job, self._kinds) | NO_EXIT_CODE | ({"state": REFUSED} if job["state"] == REFUSED else {})
        return {name: value for name, value in item.items() if name not in ("closed", "sourceUid", "labels")}


def unknown_submission(request: UserRequest) -> web.HTTPException:
    where = f' in the namespace "{request.namespace}"' if request.namespace else ""
    advice = "`hub backlog list` shows those that it knows"
    return failure(web.HTTPNotFound, f'the hub knows no submission "{request.text("submission")}"{where}; {advice}')


async def _hide_exit_codes(request: UserRequest, items: list[Json]) -> None:
    """They are part of a pod's status."""
    with_codes = [item for item in items if item["exitCode"] is not None]
    if with_codes and not await request.viewer.may("list", PODS, request.namespace):
        for item in with_codes:
            if not await request.viewer.may("list", PODS, item["namespace"]):
                item |= NO_EXIT_CODE


async def _filter(request: UserRequest) -> JobFilter:
    scope, words = await request.viewer.required_scope(request.namespace), request.text("search").split()
    if len(words) > _MOST_WORDS:
        raise failure(web.HTTPBadRequest, f"search for at most {_MOST_WORDS} words")
    return JobFilter(
        scope,
        words=tuple(words),
        states=tuple(request.choices("state", [*State, REFUSED])),
        cluster_queue=request.text("queue"),
        any_queue=request.text("anyQueue"),
        selector=selector_in(request.text("selector")),
        submitter=request.text("user"),
        since=_time(request, "since"),
        until=_time(request, "until"),
        only_backlog=request.flag("backlog"),
    )


def _time(request: UserRequest, name: str) -> datetime | None:
    try:
        moment = datetime.fromisoformat(text) if (text := request.text(name)) else None
        return moment and moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise failure(web.HTTPBadRequest, f"{name} must be a time, such as 2026-01-31T18:00:00Z") from None
