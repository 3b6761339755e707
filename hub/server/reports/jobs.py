"""The reports on one job: why it is where it is, and what has happened to it."""

import asyncio
import shlex

from hub.api.model import Json
from hub.api.resources import EVENTS, POD_LOGS, PODS
from hub.controllers.leader.explainer import QUESTION
from hub.lifecycle.model.records import MANAGER, WAITING, State
from hub.lifecycle.status.budget_advice import advice
from hub.server.reports import story
from hub.server.reports.attempt_pods import AttemptPods, SeenPods
from hub.server.reports.lookup import Lookup
from hub.server.user_request import STATEMENT_SECONDS, UserRequest
from hub.store.db.database import Database
from hub.store.leader import orders
from hub.store.queries import fleet, workloads
from hub.store.queries.accounting import gpu_use
from hub.store.queries.queues import line

_POLL_SECONDS = 0.04
_LEADER_SECONDS = 3


class JobReports:
    def __init__(self, database: Database, lookup: Lookup, pods: AttemptPods) -> None:
        self._database = database
        self._lookup = lookup
        self._pods = pods

    async def history(self, request: UserRequest) -> Json:
        """With `all`, also of earlier jobs of that name. Exit codes are for those who may see pods."""
        found = await self._lookup.namesakes(request)
        items: list[tuple[Json, list[Json]]] = []
        sees_pods = await request.viewer.may("list", PODS, request.namespace)
        async with self._database.aside(STATEMENT_SECONDS) as transaction:
            for workload in found if request.flag("all") else found[:1]:
                attempts = await workloads.attempts(transaction, workload)
                attempts = attempts if sees_pods else [attempt | {"exitCodes": None} for attempt in attempts]
                steps = await workloads.transitions(transaction, workload)
                stops = await workloads.interruptions(transaction, workload)
                item: Json = {"workload": _public(workload), "attempts": attempts, "transitions": steps}
                items.append((item | {"gpuUse": await gpu_use.of_workload(transaction, workload)}, stops))
        for item, stops in items:
            by_attempt = {stop["attempt"]: await story.as_seen_by(request.viewer, stop) for stop in stops}
            item["attempts"] = [each | {"interruption": by_attempt.get(each["number"])} for each in item["attempts"]]
            item["timeline"] = story.folded(item["transitions"])
        return {"items": [item for item, _ in items], "namesakes": len(found) - 1}

    async def explanation(self, request: UserRequest) -> Json:
        workload, attempt = await self._lookup.subject(request)
        report: Json = {"workload": _public(workload), "line": None, "quota": [], "workers": [], "notes": []}
        report |= {"attempt": None, "containers": [], "kept": False, "events": [], "exec": None, "hubExec": None}
        report["advice"] = advice(workload)
        async with self._database.aside(STATEMENT_SECONDS) as transaction:
            stops = await workloads.interruptions(transaction, workload)
            report |= {"interruption": None, "warnings": await workloads.warnings(transaction, workload)}
            report["gpuUse"] = await gpu_use.of_workload(transaction, workload)
        if stops:
            report["interruption"] = await story.as_seen_by(request.viewer, stops[-1]) | {"count": len(stops)}
        if workload["state"] in {*WAITING, State.RESERVED}:
            return report | await self._why_it_waits(request, workload)
        return report | await self._how_it_runs(request, workload, attempt) if attempt else report

    async def containers(self, request: UserRequest) -> Json:
        await request.viewer.require("get", POD_LOGS, request.namespace)
        await request.viewer.require("list", PODS, request.namespace)
        workload, attempt = await self._lookup.subject(request)
        report = {"workload": _public(workload), "attempt": attempt}
        if attempt is None:
            return report | SeenPods().to_json()
        async with self._pods.seen(workload, attempt) as seen:
            seen.containers = [each for each in seen.containers if workload.get("member") in (None, each.pod)]
            return report | seen.to_json()

    async def _why_it_waits(self, request: UserRequest, workload: Json) -> Json:
        if workload["name"] is None:
            return await self._place_in_backlog(workload)
        if workload["state"] == State.SUSPENDED or not workload["clusterQueue"]:
            return {}  # Quota and workers are not what it waits for.
        subject = f"{workload['namespace']}/{workload['name']}"
        async with self._database.aside(STATEMENT_SECONDS) as transaction:
            is_led = await fleet.has_leader(transaction)
            question = await orders.place(transaction, QUESTION, subject, request.viewer.name) if is_led else None
        async with self._database.aside(STATEMENT_SECONDS) as transaction:
            place = await workloads.position(transaction, workload)
        answer = await self._answer(question) if question else {"refusal": "no replica of the hub is leading"}
        if refusal := answer.get("refusal"):
            place = place if workload["state"] == State.PENDING else None
            return {"line": place, "notes": [f"Quota and workers are not shown: {refusal}"]}
        return {"line": place, **answer}

    async def _place_in_backlog(self, job: Json) -> Json:
        notes = [f"It is job {job['number']} of submission {job['submission']}"]
        if job["state"] != State.PENDING:
            return {"notes": notes}
        async with self._database.aside(STATEMENT_SECONDS) as transaction:
            return {"line": await line.position_in_backlog(transaction, job), "notes": notes}

    async def _answer(self, question: str) -> Json:
        try:
            for _ in range(int(_LEADER_SECONDS / _POLL_SECONDS)):
                await asyncio.sleep(_POLL_SECONDS)
                async with self._database.transaction() as transaction:
                    if (answer := (await orders.progress(transaction, question))[1]) is not None:
                        return answer
            return {"refusal": "the leader is busy"}
        finally:
            async with self._database.aside(STATEMENT_SECONDS) as transaction:
                await orders.withdraw(transaction, question)

    async def _how_it_runs(self, request: UserRequest, workload: Json, attempt: Json) -> Json:
        sees = {each: await request.viewer.may("list", each, request.namespace) for each in (PODS, EVENTS)}
        notes = [f"You may not list {r.plural} in this namespace, so none are shown" for r in sees if not sees[r]]
        if not sees[PODS]:
            return {"attempt": attempt, "notes": notes[:1]}
        async with self._pods.seen(workload, attempt, with_events=sees[EVENTS]) as seen:
            report = seen.to_json()
        notes += filter(None, [report.pop("problem")])
        return report | {
            "attempt": attempt,
            "events": seen.events,
            **_ways_to_a_shell(workload, attempt, seen),
            "notes": notes,
        }


def _public(workload: Json) -> Json:
    return {name: value for name, value in workload.items() if name not in ("closed", "sourceUid", "lot", "heldBy")}


def _ways_to_a_shell(workload: Json, attempt: Json, seen: SeenPods) -> Json:
    running = [container for container in seen.containers if seen.pods and container.reason == "Running"]
    chosen = min(running, key=lambda each: (each.pod != workload.get("member"), each.is_init), default=None)
    if chosen is None or chosen.pod[:1] == "-":
        return {}
    context = [] if attempt["worker"] == MANAGER else ["--context", attempt["worker"]]
    target = ["-n", workload["namespace"], "exec", "-it", chosen.pod, "-c", chosen.name]
    job = f"{workload['jobKind']}/{workload['jobName']}".lower()
    through_the_hub = ["-n", workload["namespace"], "exec", "-it", job, "--pod", chosen.pod, "-c", chosen.name]
    return {
        "exec": shlex.join(["kubectl", *context, *target, "--", "sh"]),
        "hubExec": shlex.join(["hub", *through_the_hub, "--", "sh"]),
    }
