"""Carries out what users and operators ask of jobs. The replica that took the order has checked their rights."""

import orjson

from hub.api.aggregated.backlog import FIRST_ACTIONS, PAST_THE_BACKLOG, Action
from hub.api.model import Json
from hub.controllers.backlog.changes.amendment import Amendment, Tally
from hub.controllers.backlog.changes.in_backlog import BacklogChanger, SearchError
from hub.controllers.backlog.changes.naming import meant
from hub.controllers.backlog.changes.on_manager import ManagerSearch
from hub.controllers.backlog.feeder import Feeder
from hub.controllers.runtime.controller import Context, Controller
from hub.lifecycle.model.backlog import GroupState
from hub.store.backlog import changing
from hub.store.backlog.choosing import Selection

AMENDMENT = "backlog change"
_NEWER_AMENDMENT = "job change"
"""A leader of the previous release refuses it by its name, and says why."""
ORDERS = (AMENDMENT, _NEWER_AMENDMENT)


def order_of(amendment: Amendment) -> tuple[str, str]:
    """Its name and its subject. What the previous release can carry out keeps the form that it knows."""
    action, chosen, priority_class, priority, *rest = amendment
    first_form = Amendment(amendment.action, Selection(*amendment.chosen[:4]), *amendment[2:4])
    if action in FIRST_ACTIONS and amendment == first_form:
        return AMENDMENT, orjson.dumps([action, chosen[:4], priority_class, priority]).decode()
    return _NEWER_AMENDMENT, orjson.dumps([action, list(chosen), priority_class, priority, *rest]).decode()


class Amendments(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._feeder = context.use(Feeder)
        self._backlog = BacklogChanger(context)
        self._on_manager = ManagerSearch(context)

    async def amend(self, subject: str) -> Json:
        """The answer names those of the jobs that are on the manager, for the user to change them there."""
        action, chosen, *rest = orjson.loads(subject)
        try:
            return await self._amend(Amendment(Action(action), Selection(*chosen), *rest))
        except SearchError as error:
            return {"refusal": str(error)}

    async def release_restored(self) -> Json:
        async with self._feeder.changing() as (transaction, touched):
            changed = await changing.change_all(transaction, [GroupState.HELD], GroupState.WAITING, "")
            touched.update(changed.submissions)
        return {"jobs": changed.jobs}

    async def _amend(self, amendment: Amendment) -> Json:
        tally = Tally()
        if amendment.action is Action.LIMIT:
            await self._backlog.set_cap(amendment)
            return tally.answer([])
        names = amendment.names
        if amendment.start == PAST_THE_BACKLOG:
            pass
        elif names:
            names = await self._change_named(amendment, tally)
        elif not amendment.chosen.selector:
            await self._backlog.change_groups(amendment, tally)
        elif left_off := await self._backlog.change_selected(amendment, tally):
            return tally.answer([]) | {"continue": left_off}
        if amendment.action is Action.RETRY:
            return tally.answer([])
        # The manager comes last, so that a job which was being created meanwhile is found there.
        jobs = await self._on_manager.chosen(amendment)
        if amendment.names:
            jobs = meant(amendment, names, self._manager_jobs.kinds, jobs, (), Tally()).jobs
        return tally.answer(await self._on_manager.to_change(amendment, jobs, tally))

    async def _change_named(self, amendment: Amendment, tally: Tally) -> tuple[str, ...]:
        """Gives those of the names that mean something."""
        rows = await self._backlog.named(amendment)
        jobs = await self._on_manager.chosen(amendment)
        found = meant(amendment, amendment.names, self._manager_jobs.kinds, jobs, rows, tally)
        await self._backlog.change_named(amendment, found.rows, tally)
        return tuple(found.names)
