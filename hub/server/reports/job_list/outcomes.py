"""What `hub wait` asks, again and again: whether a job or a submission is over, and how it went."""

from aiohttp import web

from hub.api.model import Json
from hub.api.resources import PODS
from hub.jobs.kinds.pod import POD
from hub.lifecycle.status.budget_advice import advice
from hub.lifecycle.status.dead_ends import is_dead_end
from hub.server.reports.backlog_job import BacklogReason
from hub.server.reports.job_list.new_jobs import NewJobs
from hub.server.reports.job_list.pages import NO_EXIT_CODE, unknown_submission
from hub.server.reports.lookup import Lookup
from hub.server.user_request import STATEMENT_SECONDS, UserRequest
from hub.store.db.database import Database
from hub.store.queries import fleet
from hub.store.queries.job_list import outcomes

_SHOWN = ("id", "name", "jobKind", "jobName", "state", "reason", "message", "worker", "attempts", "startedAt")
_HINDERED = ("inadmissible", BacklogReason.WAITING)


class Outcomes:
    def __init__(self, database: Database, lookup: Lookup, new_jobs: NewJobs) -> None:
        self._database = database
        self._lookup = lookup
        self._new_jobs = new_jobs

    async def of_job(self, request: UserRequest) -> Json:
        """`job` is null while the one that is meant is on the manager, but has no record yet.

        With `uid`, that is the job with this UID. Once `id` names its record, the manager is not asked again.
        """
        scope, uid = await request.viewer.required_scope(request.namespace), request.text("uid")
        try:
            known = await self._lookup.namesakes(request, scope)
        except web.HTTPNotFound:
            if request.text("id") or not await self._new_jobs.has_one(request, scope, []):
                raise
            return {"job": None}
        # A refused job never ends, and would hide all later ones of its name.
        latest = (
            max(known, key=lambda each: each["submittedAt"])
            if known[0]["reason"] == BacklogReason.REFUSED
            else known[0]
        )
        meant = next((each for each in known if uid and each["sourceUid"] == uid), latest)
        is_certain = request.text("id") or (uid and meant["sourceUid"] == uid) or meant["jobKind"] == POD.name
        is_uncreated = meant["sourceUid"] is None and not meant["endedAt"] and meant["reason"] != BacklogReason.REFUSED
        if not (is_certain or (is_uncreated and not uid)) and await self._new_jobs.has_one(request, scope, known):
            return {"job": None}
        return await self._outcome(request, meant)

    async def of_submission(self, request: UserRequest) -> Json:
        """`counts` is null while any of its jobs can still get on by itself."""
        scope, name = await request.viewer.required_scope(request.namespace), request.text("submission")
        async with self._database.aside(STATEMENT_SECONDS) as transaction:
            is_led = await fleet.has_leader(transaction)
            found = await outcomes.of_submission(transaction, scope, name, with_counts=False)
            if found["known"] and _is_over(found):
                found = await outcomes.of_submission(transaction, scope, name, with_counts=True)
        if not found["known"]:
            raise unknown_submission(request)
        counts = found["counts"] if _is_over(found) else None
        unfinished = [group | {"advice": advice(group)} for group in found["unfinished"]]
        return {"unfinished": unfinished, "counts": counts, "leading": is_led}

    async def _outcome(self, request: UserRequest, workload: Json) -> Json:
        async with self._database.aside(STATEMENT_SECONDS) as transaction:
            is_led = await fleet.has_leader(transaction)
            result = await outcomes.of_workload(transaction, workload["id"])
        job: Json = {name: workload[name] for name in _SHOWN} | (result or {"deactivated": False})
        if result is None or not await request.viewer.may("list", PODS, request.namespace):
            job |= {"settled": True, **NO_EXIT_CODE}
        if job["reason"] == BacklogReason.REFUSED:
            job["state"] = "refused"
        job["advice"] = advice(workload | job)
        return {"job": job | {"deadEnd": is_dead_end(job["state"], job["reason"])}, "leading": is_led}


def _is_over(submission: Json) -> bool:
    """Dead ends on the manager stall the jobs behind them in the backlog, which are then not waited for either."""
    unfinished = submission["unfinished"]
    others = [group for group in unfinished if not is_dead_end(group["state"], group["reason"])]
    has_any_on_manager = not all(group["inBacklog"] for group in unfinished)
    return all(has_any_on_manager and (group["state"], group["reason"]) == _HINDERED for group in others)
