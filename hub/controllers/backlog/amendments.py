"""Carries out what users and operators ask of jobs. The replica that took the order has checked their rights."""

import orjson

from hub.api.aggregated.backlog import FIRST_ACTIONS, PAST_THE_BACKLOG, Action
from hub.api.model import Json
from hub.controllers.backlog.changes.amendment import Amendment, AmendmentResult
from hub.controllers.backlog.changes.in_backlog import BacklogChanger, SearchError
from hub.controllers.backlog.changes.naming import resolve_names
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
    older_fields = (chosen.namespace, chosen.kinds, chosen.submission, chosen.job)
    older_form = Amendment(action, Selection(*older_fields), priority_class, priority)
    if action in FIRST_ACTIONS and amendment == older_form:
        return AMENDMENT, orjson.dumps([action, older_fields, priority_class, priority]).decode()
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
        result = AmendmentResult()
        if amendment.action is Action.LIMIT:
            await self._backlog.set_cap(amendment)
            return result.answer([])
        names = amendment.names
        if amendment.start == PAST_THE_BACKLOG:
            pass
        elif names:
            names = await self._change_named(amendment, result)
        elif not amendment.chosen.selector:
            await self._backlog.change_groups(amendment, result)
        elif left_off := await self._backlog.change_selected(amendment, result):
            return result.answer([]) | {"continue": left_off}
        if amendment.action is Action.RETRY:
            return result.answer([])
        # The manager comes last, so that a job which was being created meanwhile is found there.
        jobs = await self._on_manager.chosen(amendment)
        if amendment.names:
            jobs = resolve_names(amendment, names, self._manager_jobs.kinds, jobs, (), AmendmentResult()).jobs
        return result.answer(await self._on_manager.to_change(amendment, jobs, result))

    async def _change_named(self, amendment: Amendment, result: AmendmentResult) -> tuple[str, ...]:
        """Gives those of the names that mean something."""
        rows = await self._backlog.named(amendment)
        jobs = await self._on_manager.chosen(amendment)
        found = resolve_names(amendment, amendment.names, self._manager_jobs.kinds, jobs, rows, result)
        await self._backlog.change_named(amendment, found.rows, result)
        return tuple(found.names)
