"""Takes one workload's record as far as it can go by what is observed, and stages each move.

An error on the way puts that workload in quarantine, and no other.
"""

import asyncio
from dataclasses import replace
from datetime import datetime

from hub import clock, ids
from hub.api.resources import Key
from hub.controllers.cycle.node_failures import NodeFailures
from hub.controllers.cycle.observer import Observer
from hub.controllers.cycle.quarantine import Quarantine, kept_from_starting
from hub.controllers.cycle.staging import Staging
from hub.controllers.pods.surcharges import Surcharges
from hub.controllers.runtime.controller import Context, Controller
from hub.errors import InvalidObjectError
from hub.lifecycle.model.phases import Running
from hub.lifecycle.model.records import WAITING, Growth, State
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.transitions import deadlines, intake, moves, state_machine
from hub.lifecycle.transitions.observation import Observation
from hub.scheduling.config.policy import Policy
from hub.scheduling.recharge import recharge

_MOST_STEPS = 50


class Advancer(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._staging = context.use(Staging)
        self._observer = context.use(Observer)
        self._node_failures = context.use(NodeFailures)
        self._surcharges = context.use(Surcharges)
        self._recovery = context.recovery
        self.quarantine = Quarantine(context.manager_jobs, context.dirty_set)
        self._alarms: dict[Key, asyncio.TimerHandle] = {}

    def advance(self, key: Key, policy: Policy, now: datetime) -> None:
        try:
            self._set_alarm(key, self._bring_to_rest(key, policy, now), now)
        except Exception as error:
            self.set_aside(key, error)

    def stage_decided(self, workload: Workload, now: datetime) -> None:
        """For a record that the scheduler has made."""
        self._staging.stage(workload, now)
        self._set_alarm(workload.key, None, now)

    def set_aside(self, key: Key, error: Exception) -> None:
        """Back to its committed record, or to a bare one, and with the error as its reason."""
        key = Growth.workload_of(key)
        cause = self.quarantine.add(key, error)
        self._staging.revert(key)
        known = self._staging.latest(key)
        if workload := known or self._newcomer(key):
            # A reserved one first gives up its quota, and then leaves its queue.
            frozen = moves.freeze(moves.freeze(workload, cause), cause)
            if frozen != known:
                self._staging.stage(frozen, clock.now())

    def _bring_to_rest(self, key: Key, policy: Policy, now: datetime) -> Observation | None:
        """Gives what was seen of it last."""
        trouble = self.quarantine.cause_for(key)
        for _ in range(_MOST_STEPS):
            known, seen = self._staging.latest(key), None
            if (workload := known or self._newcomer(key)) is None:
                return None
            if known and (cause := self._observer.frozen(known)):
                following = moves.freeze(known, cause)
            elif known and (joined := self._observer.joined(known)):
                following = joined
            else:
                seen = self._observer.observe(workload, policy)
                following = self._next(workload, kept_from_starting(workload, seen, trouble) if trouble else seen, now)
                if trouble and following.state is State.RUNNING:
                    following = replace(following, cause=trouble)
            if following is known or following == known:
                return seen
            self._staging.stage(following, now)
        raise InvalidObjectError(f"its record has not come to rest after {_MOST_STEPS} steps")

    def _newcomer(self, key: Key) -> Workload | None:
        if (source := self._observer.newcomer(key)) is None:
            return None
        workload, expectation = intake.new_workload(ids.new_id(), source), self._observer.expectation_of(source)
        return intake.from_backlog(workload, expectation) if expectation else workload

    def _next(self, workload: Workload, seen: Observation, now: datetime) -> Workload:
        if workload.state not in WAITING and self._is_behind_manager(workload, seen):
            return moves.supersede(workload, seen.remote.last_seen_at, now)
        if given_up := intake.without_outdated(workload, self._recovery.outdated, now):
            return given_up
        following = state_machine.step(workload, seen, now)
        if seen.object and following.state in WAITING and self._is_behind_manager(following, seen):
            following = intake.adopt(following, seen.object, seen.job, ids.new_id(), now)
        return self._node_failures.revised(self._recharged(following, seen, now), now)

    def _is_behind_manager(self, workload: Workload, seen: Observation) -> bool:
        return bool(seen.object and intake.is_ahead(workload, seen.object, seen.job, self._recovery.unknown_attempts))

    def _recharged(self, workload: Workload, seen: Observation, now: datetime) -> Workload:
        if not (isinstance(workload.phase, Running) and seen.remote.pod_report):
            return workload
        config, rules = self._config_cache, self._config_cache.request_rules(workload.key.namespace)
        scheduler_cache = self._workload_cache.scheduler_cache
        found = recharge(workload, seen.remote.pod_report, rules, config.policy, config.forest, scheduler_cache, now)
        if found is None:
            return workload
        self._surcharges.learn(workload, found.worker, found.added)
        return found.workload

    def _set_alarm(self, key: Key, seen: Observation | None, now: datetime) -> None:
        if alarm := self._alarms.pop(key, None):
            alarm.cancel()
        workload, config = self._staging.latest(key), self._config_cache.config
        seen = seen or Observation(
            None, None, None, wait_for_pods_ready=config.pods_ready_rules, limits=config.multi_kueue
        )
        if due := workload and deadlines.wakes_at(workload, seen, now):
            seconds = (due - now).total_seconds()
            self._alarms[key] = asyncio.get_running_loop().call_later(seconds, self._dirty_set.workload_changed, key)
