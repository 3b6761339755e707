"""Tells whether two sides differ only in the ways that docs/compatibility.md states.

Each decision that Kueue made in the step is put to the hub's scheduler, in the state in which Kueue made it. The
scheduler must give the same flavors or victims, must want nothing else first, and must at last want nothing more.
Wherever it does not, one of the `Rules` must say why, from facts about the workloads concerned.
"""

import math
from unittest.mock import patch

from hub.scheduling.cache import scheduler_cache
from tests.differential.differences import Difference
from tests.differential.lockstep import MOST_RELEASES
from tests.differential.oracle import Oracle
from tests.differential.replay import Replay
from tests.differential.rules import Rules
from tests.differential.situation import Situation


class UnexplainedError(Exception):
    pass


def explain(step, policy):
    """The differences that account for the step."""
    found, has_lost_turn = _on_kueues_side(step, Oracle(step.world.arrivals, policy))
    found |= _on_the_hubs_side(step, policy)
    if found:
        return found
    if has_lost_turn:
        return {Difference.LOST_TURN}
    raise UnexplainedError("no stated difference came into it")


def _on_kueues_side(step, oracle):
    found, has_lost_turn, preemptors = set(), False, frozenset()
    for number, (before, move) in enumerate(zip(step.kueue.states, step.kueue.moves, strict=False), 1):
        rules = Rules(oracle, Situation(before, preemptors), move, step.hub.before)
        if not (ways := list(_ways(rules, [rules.start], move.after))):
            raise UnexplainedError(f"the hub's scheduler would not decide as Kueue did in its move {number}")
        differences, path = min(ways, key=lambda way: len(way[0]))
        found, preemptors = found | differences, path[-1].preemptors
        has_lost_turn |= rules.has_lost_turn(path)
    return found | ({Difference.ENDLESS_ROUNDS} if step.kueue.is_endless else set()), has_lost_turn


def _ways(rules, path, final):
    """Each path to `final` that the rules allow, with its differences. Kueue does not show the order that it took."""
    now = path[-1]
    deciders = now.deciders(final)
    if not deciders and (found := rules.why_no_more(path)) is not None:
        yield found, path
    for name in sorted(deciders):
        if (for_turn := rules.why_next(path, name)) is None:
            continue
        for decision, for_verdict in rules.verdicts(path, name):
            if now.leads_to(decision, final):
                for rest, whole in _ways(rules, [*path, now.after(decision, final)], final):
                    yield for_turn | for_verdict | rest, whole
                break


def _on_the_hubs_side(step, policy):
    """The rules ask the scheduler, so they speak for the running hub only if that did the same."""
    if not (replay := _replayed(step, policy)):
        raise UnexplainedError("the running hub did not decide as its scheduler does alone")
    found = {Difference.WITHDRAWN} if replay.withdrawals else set()
    with patch.object(scheduler_cache, "MOST_PREEMPTIONS", math.inf):
        return found if _replayed(step, policy) else found | {Difference.ENDLESS_ROUNDS}


def _replayed(step, policy):
    """None if it comes out otherwise than the running hub did."""
    replay = Replay(step.world.arrivals, policy, step.hub.before, preempted=step.hub.preempted_before)
    for before, (verb, subject, after) in zip(step.hub.states, step.hub.moves, strict=False):
        getattr(replay, verb)(subject)
        started = {name for name, workload in before.items() if workload.assignments and name != subject}
        for _ in range(MOST_RELEASES):
            if _outcome(seen := replay.settle()) == _outcome(after):
                break
            # One that is preempted before its admission is written has nothing to stop, and waits for no release.
            for name in sorted(name for name in seen.keys() - started if seen[name].preempted):
                replay.release(name)
                replay.withdrawals += 1
        else:
            return None
    return replay


def _outcome(seen):
    return {name: (workload.assignments, workload.preempted) for name, workload in seen.items()}
