"""When Kueue may decide otherwise than the hub's scheduler. Each rule names its difference, or gives None."""

from itertools import combinations, product

from tests.differential.differences import Difference
from tests.differential.oracle import with_overdrawn_cohorts


class Rules:
    """For one of Kueue's moves. A `path` is the situations that it has gone through, with the present one last."""

    def __init__(self, oracle, before, move, hub):
        self.start = before.on(move)
        self._oracle = oracle
        self._before = before
        self._final = move.after
        self._released = {move.subject} if move.verb == "release" else set()
        self._hub = hub

    def verdicts(self, path, name):
        """What Kueue can decide for this workload. The hub's own verdict comes first."""
        oracle, now = self._oracle, path[-1]
        verdict = oracle.alone(now, name)
        yield verdict, {Difference.ADMITTED_TOGETHER} if oracle.has_tie(now, verdict, self._hub) else set()
        yield oracle.alone(now, name, first_choice=True), {Difference.FLAVOR_SEARCH}
        for by_chance in oracle.by_chance(now, name):
            yield by_chance, {Difference.EQUAL_SHARES}
        for earlier in path[:-1]:
            yield oracle.alone(earlier, name), {Difference.LOST_TURN}
        for gone in _subsets(now.stopping):
            yield self._with_kueues_reasons(oracle.alone(now.counting_on(gone), name)), {Difference.WHILE_STOPPING}
        if now.stopping and name in now.preemptors:  # Kueue chooses its flavors anew, too.
            for pinned in oracle.in_each_pool(name):
                yield self._with_kueues_reasons(pinned.alone(now, name)), {Difference.WHILE_STOPPING}
        groups = [group.flavors for group in oracle.queue(name).groups]
        if self._may_resume_search(path, name):
            for rest in product(*([flavors[n:] for n in range(len(flavors))] for flavors in groups)):
                yield oracle.with_flavors(name, rest).alone(now, name), {Difference.FLAVOR_SEARCH}
            if oracle.has_several_pod_sets(name):  # Each of them goes on from a flavor of its own.
                for pinned in oracle.in_each_pool(name):
                    yield pinned.alone(now, name), {Difference.FLAVOR_SEARCH}
        if oracle.resources_disagree(now, name):
            for pinned in self._in_each_flavor(now, name):
                yield pinned, {Difference.SEVERAL_RESOURCES}

    def why_next(self, path, name):
        """None if the hub would let another go first, or hold this one back, and no rule says why."""
        oracle, found, now = self._oracle, set(), path[-1]
        if oracle.queue(name).strict and (ahead := oracle.ahead(now, name)):
            if ahead != self._released:
                return None
            found, now = {Difference.PASSED_VICTIM}, now.without(ahead)
        while (first := oracle.first(now)) and first.name != name:
            why = self._why_not_yet(first.name, name, now) or self._why_not(path, first)
            if why is None:
                return None
            found.add(why)
            now = now.without({first.name} | (oracle.behind(now, first.name) - {name}))
        if first:
            return found
        if not oracle.alone(now, name):
            return found  # The hub would not decide this at all, so it is the verdict that needs a rule.
        why = self._why_unshielded(path, now, name)
        return why and found | {why}

    def why_no_more(self, path):
        """None if the hub would decide more, and no rule says why Kueue does not."""
        found, now = set(), path[-1]
        while first := self._oracle.first(now):
            why = self._why_not(path, first) or self._why_too_late(now, first.name) or self._why_not_tried(path, first)
            if why is None:
                return None
            found.add(why)
            now = now.without({first.name} | self._oracle.behind(now, first.name))
        return found

    def has_lost_turn(self, path):
        """Whether a workload that was decided, or one ahead of it, had had another verdict earlier in the move.

        The hub orders the heads once per round, by those earlier verdicts, and gives each its turn even so.
        """
        return any(
            self._has_lost_verdict(path[: index + 1], each)
            for index, now in enumerate(path)
            for name in now.deciders(self._final)
            for each in {name} | self._oracle.ahead(now, name)
        )

    def _why_too_late(self, now, name):
        """Why Kueue came to it only after a later StrictFIFO head had had the quota set aside."""
        if not self._is_held_up(now, name):
            return None
        if self._is_parked(name):
            return Difference.LATE_RETRY
        return Difference.PASSED_OVER if self._oracle.ahead(now, name) else None

    def _why_not_tried(self, path, decision):
        """It can preempt only since an admission of this move, which is no cause for Kueue to try it again."""
        is_new = decision.victims and not self._oracle.alone(path[0], decision.name)
        return Difference.NO_RETRY if is_new and len(path) > 1 and self._is_parked(decision.name) else None

    def _why_not_yet(self, other, name, now):
        """Why Kueue had not come to `other` when it decided for `name`."""
        oracle = self._oracle
        if self._is_parked(other) and self._is_active(name):
            return Difference.LATE_RETRY
        if other in self._before.preemptors and not oracle.alone(self._before.counting_on(()), other):
            return Difference.WHILE_STOPPING
        if other in self._before.pending and self._is_between_flavors(self._before, other):
            return Difference.FLAVOR_SEARCH
        ahead = oracle.ahead(self.start, other)
        lead = len(ahead) - len(oracle.ahead(self.start, name))
        if ahead & now.pending and (lead > 0 or (lead == 0 and oracle.goes_before(now, name, other))):
            return Difference.PASSED_OVER
        return None

    def _why_not(self, path, decision):
        """Why Kueue would not make this decision of the hub's, even on the workload's turn."""
        oracle, now, name = self._oracle, path[-1], decision.name
        verdict = oracle.alone(now, name)
        if oracle.alone(now, name, first_choice=True) != verdict:
            return Difference.FLAVOR_SEARCH
        if now.stopping and (decision.victims or oracle.alone(now.counting_on(()), name) != decision):
            return Difference.WHILE_STOPPING
        if self._has_lost_verdict(path, name):
            return Difference.LOST_TURN
        if verdict != decision and (not decision.victims or decision in self._in_each_flavor(now, name)):
            return Difference.LOST_TURN
        if self._oracle.is_flexible(name) and self._is_held_up_whole(now, name):
            return Difference.LOST_TURN
        if (why := self._why_held_up(now, name)) not in (None, Difference.LOST_TURN):
            return why
        if why := next(filter(None, (self._why_held_up(now, each) for each in sorted(oracle.ahead(now, name)))), None):
            return why
        if any(by_chance != verdict for by_chance in oracle.by_chance(now, name)):
            return Difference.EQUAL_SHARES
        if any(self._fits_in_part(now, each) for each in oracle.ahead(now, name)):
            return Difference.FLAVOR_SEARCH
        # Kueue stops at a flavor in which one resource can be had by preemption, even if all together cannot.
        may_have_stopped = oracle.queue(name).fungibility.stop_to_preempt and oracle.has_a_choice(name)
        if (may_have_stopped or name in now.preemptors) and oracle.resources_disagree(now, name):
            return Difference.SEVERAL_RESOURCES
        # With this preference Kueue can take a flavor to fit when only the borrowed resource does, and tries for ever.
        stuck = (oracle.resources_disagree(now, each) for each in {name} | oracle.ahead(now, name))
        if oracle.queue(name).fungibility.prefer_preemption and any(stuck):
            return Difference.SEVERAL_RESOURCES
        return None

    def _has_lost_verdict(self, path, name):
        """Another decision of this move has taken the quota or the victims that it would have had."""
        *earlier, present = (self._oracle.alone(situation, name) for situation in path)
        return any(verdict not in (None, present) for verdict in earlier)

    def _why_unshielded(self, path, now, name):
        """Why Kueue gave out quota that the hub sets aside."""
        if now.stopping:
            return Difference.WHILE_STOPPING
        oracle = self._oracle
        blocked = oracle.blocked(now, name)
        if not oracle.among_blocked(now, name):
            if oracle.with_whole(blocked).among_blocked(now, name):
                return Difference.SET_ASIDE
            # A head that fitted as the cycle began is skipped, and nothing is set aside for it until the next.
            skipped = {each for each in blocked if self._has_lost_verdict(path, each)}
            if oracle.among_blocked(now.without(skipped), name):
                return Difference.LOST_TURN
            in_parts = {each for each in blocked if self._fits_in_part(now, each)}
            if oracle.among_blocked(now.without(in_parts), name):
                return Difference.FLAVOR_SEARCH
        elif any(self._is_held_up(now, head) for head in oracle.strict_heads(now, name)):
            return Difference.LOST_TURN  # Kueue skips such a head, and sets nothing aside for it.
        parked = set(filter(self._is_parked, self._oracle.ahead(now, name)))
        if parked and self._is_active(name) and (first := self._oracle.first(now.without(parked))):
            return Difference.LATE_RETRY if first.name == name else None
        return None

    def _is_held_up(self, now, name):
        return self._why_held_up(now, name) is not None

    def _is_held_up_whole(self, now, name):
        """Kueue then waits for the whole, where the hub goes on to fewer pods."""
        oracle = self._oracle.with_whole({name})
        return oracle.alone(now, name) and not oracle.among_blocked(now, name)

    def _why_held_up(self, now, name):
        """It would fit, but for quota that Kueue sets aside for the head of another queue."""
        oracle = self._oracle
        if not (verdict := oracle.alone(now, name)):
            return None
        if verdict != oracle.among_blocked(now, name) or self._is_held_up_whole(now, name):
            return Difference.LOST_TURN
        if verdict != oracle.with_whole(oracle.blocked(now, name)).among_blocked(now, name):
            return Difference.SET_ASIDE
        with with_overdrawn_cohorts():
            if verdict != oracle.among_blocked(now, name):
                return Difference.SET_ASIDE
        restless = (head for head in oracle.blocked(now, name) if self._fits_in_part(now, head))
        if any(verdict != each.among_blocked(now, name) for head in restless for each in oracle.in_each_flavor(head)):
            return Difference.FLAVOR_SEARCH
        return None

    def _with_kueues_reasons(self, verdict):
        """Whether a preemptor is within its nominal quota depends on which victims count as gone."""
        if verdict is None:
            return None
        victims = frozenset((name, self._final[name].preempted or reason) for name, reason in verdict.victims)
        return verdict._replace(victims=victims)

    def _in_each_flavor(self, now, name):
        return (oracle.alone(now, name) for oracle in self._oracle.in_each_flavor(name))

    def _may_resume_search(self, path, name):
        """Kueue goes on from the next flavor if one suited at the last try, and the workload was not admitted."""
        earlier = [each for each in (self._before, *path[:-1]) if name in each.pending]
        return (
            any(self._is_between_flavors(each, name) for each in earlier)
            or self._fits_in_part(path[-1], name)
            or self._is_held_up(path[-1], name)
        )

    def _is_between_flavors(self, earlier, name):
        oracle = self._oracle
        return oracle.has_a_choice(name) and (
            oracle.alone(earlier.counting_on(()), name) or self._fits_in_part(earlier, name)
        )

    def _fits_in_part(self, now, name):
        """It needs several flavors and finds one, so Kueue has flavors left to try and goes on at once."""
        oracle, parts = self._oracle, self._oracle.parts(name)
        if len(parts) == 1 or not oracle.has_a_choice(name):
            return False
        return any(oracle.as_if(name, part).alone(now, name) for part in parts)

    def _is_parked(self, name):
        """Kueue tries a StrictFIFO head, a preemptor and a newcomer at once, and the inadmissible a second later."""
        before = self._before
        return name in before.pending and name not in before.preemptors and not self._oracle.queue(name).strict

    def _is_active(self, name):
        """Kueue also keeps trying one that is held up or has flavors left to try, and so never parks those behind."""
        before = self._before
        return not self._is_parked(name) or any(
            each in before.preemptors or self._is_held_up(before, each) or self._fits_in_part(before, each)
            for each in {name} | self._oracle.ahead(before, name)
        )


def _subsets(names):
    return (subset for size in range(len(names)) for subset in combinations(sorted(names), size))
