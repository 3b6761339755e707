"""Changes the chosen jobs that are still in the backlog.

Jobs are looked for without the feeder's turn, which each change then takes only briefly. A job that leaves the backlog
in between is on the manager by the time that its row is gone, so whoever looks there afterwards finds it.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager

from hub import clock
from hub.api.aggregated.backlog import Action, Why
from hub.api.resources import Key
from hub.controllers.backlog.changes.amendment import Amendment, AmendmentResult
from hub.controllers.backlog.feeder import Feeder
from hub.controllers.runtime.controller import Context
from hub.errors import DatabaseError, HubError
from hub.lifecycle.model.backlog import GroupState, job_id, number_of, submission_of
from hub.scheduling.config.priority_limits import objection_to
from hub.store.backlog import changing, choosing, feeding
from hub.store.backlog.choosing import Group, Named
from hub.store.db.database import Transaction

_SECONDS_PER_ORDER = 5
_STATEMENT_SECONDS = 5


class SearchError(HubError):
    """A search of the backlog failed. It decided nothing, so the term goes on."""


class BacklogChanger:
    def __init__(self, context: Context) -> None:
        self._database = context.replica.database
        self._config_cache = context.replica.config_cache
        self._feeder = context.use(Feeder)
        self._searching = asyncio.Lock()
        """All users' searches take turns on one connection, and leave the others to the cycle."""

    async def change_groups(self, amendment: Amendment, result: AmendmentResult) -> None:
        async with self._changing(result) as (transaction, touched):
            found = await choosing.groups_of(transaction, amendment.chosen)
            changed = [group for group in found if self._applies(amendment, group, group.jobs, (), result)]
            await changing.change_groups(transaction, [group.id for group in changed], _values(amendment))
            touched.update(group.submission_id for group in changed)

    async def named(self, amendment: Amendment) -> list[Named]:
        names = {name.rpartition("/")[2] for name in amendment.names}
        async with self._search() as transaction:
            return await choosing.named(transaction, amendment.chosen, names, amendment.selector)

    async def change_named(self, amendment: Amendment, found: Iterable[Named], result: AmendmentResult) -> None:
        by_submission: dict[str, dict[int, str]] = defaultdict(dict)
        for each in found:
            by_submission[each.group.submission_id][each.number] = each.name
        if by_submission:
            await self._change_jobs(amendment, by_submission, result)

    async def change_selected(self, amendment: Amendment, result: AmendmentResult) -> str | None:
        """For some seconds. Gives the id of the job at which the next order is to go on, unless it is done."""
        deadline, selector = clock.monotonic() + _SECONDS_PER_ORDER, amendment.selector
        async with self._search() as transaction:
            submissions = {group.submission_id for group in await choosing.groups_of(transaction, amendment.chosen)}
        left_off_in = submission_of(amendment.start) if amendment.start else ""
        for submission in sorted(each for each in submissions if each >= left_off_in):
            start = number_of(amendment.start) if submission == left_off_in else 0
            while True:
                async with self._search() as transaction:
                    step = await choosing.step(transaction, amendment.chosen, submission, start, selector)
                if step is None:
                    break
                if step.numbers:
                    await self._change_jobs(amendment, {submission: dict.fromkeys(step.numbers, "")}, result)
                start = step.end
                if clock.monotonic() > deadline:
                    return job_id(submission, start)
        return None

    async def set_cap(self, amendment: Amendment) -> None:
        async with self._feeder.changing() as (transaction, touched):
            touched.update(await changing.set_cap(transaction, amendment.chosen, amendment.max_running))

    async def _change_jobs(
        self, amendment: Amendment, names: Mapping[str, Mapping[int, str]], result: AmendmentResult
    ) -> None:
        """`names` is by submission and number. A name may be left empty."""
        async with self._changing(result) as (transaction, touched):
            for submission, by_number in names.items():
                for group, numbers in await choosing.by_group(transaction, amendment.chosen, submission, by_number):
                    known = tuple(filter(None, map(by_number.get, numbers)))
                    if self._applies(amendment, group, len(numbers), known, result):
                        await changing.move_all(transaction, group.id, numbers, _values(amendment))
                        touched.add(submission)

    @asynccontextmanager
    async def _changing(self, result: AmendmentResult) -> AsyncIterator[tuple[Transaction, set[str]]]:
        """A job that has just been created still has its row. It counts as one on the manager."""
        async with self._feeder.changing() as (transaction, touched):
            landed = self._feeder.expectations.landed()
            before = await feeding.expectations(transaction, landed) if landed else {}
            yield transaction, touched
            after = await feeding.expectations(transaction, landed) if landed else {}
            result.jobs -= sum(before[job] != after.get(job) for job in before)

    @asynccontextmanager
    async def _search(self) -> AsyncIterator[Transaction]:
        try:
            async with self._searching, self._database.aside(_STATEMENT_SECONDS) as transaction:
                yield transaction
        except DatabaseError:
            raise SearchError("the search of the backlog broke off; it is safe to repeat the command") from None

    def _applies(
        self, amendment: Amendment, group: Group, jobs: int, names: tuple[str, ...], result: AmendmentResult
    ) -> bool:
        """Whether those jobs of the group are to be changed. The result hears of them either way."""
        action = amendment.action
        if action is Action.RELEASE and group.state != GroupState.WAITING:
            result.remark(Why.RESTORED if group.state == GroupState.HELD else Why.REFUSED, jobs, names)
        if refusal := self._why_not(amendment, group):
            why, detail = refusal
            if why is not Why.NOT_ON_HOLD or group.state == GroupState.WAITING:
                result.remark(why, jobs, names, detail)
            return False
        if action is Action.RETRY and group.state != GroupState.REFUSED:
            return False
        result.jobs += jobs
        return True

    def _why_not(self, amendment: Amendment, group: Group) -> tuple[Why, str] | None:
        if group.job_kind in amendment.only_listed:
            return Why.FORBIDDEN, group.job_kind
        match amendment.action:
            case Action.HOLD if group.on_hold:
                return Why.ON_HOLD, ""
            case Action.RELEASE if not group.on_hold:
                return Why.NOT_ON_HOLD, ""
            case Action.PRIORITIZE:
                local_queue = Key(amendment.chosen.namespace, group.local_queue)
                objection = objection_to(self._config_cache.policy, local_queue, [amendment.priority_class])
                return (Why.CLASS_NOT_ALLOWED, objection) if objection else None
        return None


def _values(amendment: Amendment) -> Mapping[str, object]:
    by_action: dict[Action, Mapping[str, object]] = {
        Action.CANCEL: {"state": GroupState.CANCELLED.value, "message": "It was cancelled"},
        Action.PRIORITIZE: {"priority_class": amendment.priority_class, "priority": amendment.priority},
        Action.RETRY: {"state": GroupState.WAITING.value, "message": ""},
        Action.HOLD: {"on_hold": True},
        Action.RELEASE: {"on_hold": False},
    }
    return by_action[amendment.action]
