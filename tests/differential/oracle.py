"""The questions that the hub's scheduler is asked about a `Situation` of Kueue's."""

from collections import Counter
from dataclasses import replace
from datetime import timedelta
from itertools import permutations, product
from unittest.mock import patch

from hub.scheduling import assignment
from hub.scheduling.quota.cohorts import CohortUsage
from hub.scheduling.quota.preemption.fair import FairSharing
from tests.differential.replay import Replay

_LONG = timedelta(days=1)


class Oracle:
    def __init__(self, arrivals, policy):
        self._arrivals = arrivals
        self._policy = policy

    def queue(self, name):
        return self._policy.cluster_queues[self._arrivals[name].queue]

    def has_a_choice(self, name):
        return any(len(group.flavors) > 1 for group in self.queue(name).groups)

    def has_several_pod_sets(self, name):
        return len(self._arrivals[name].pod_sets) > 1

    def is_flexible(self, name):
        return any(pod_set.min_count for pod_set in self._arrivals[name].pod_sets)

    def parts(self, name):
        """What needs a flavor: each pod set, in each group of which it requests a resource."""
        pod_sets = (
            replace(pod_set, requests={r: n for r, n in pod_set.requests.items() if r in group.resources})
            for pod_set in self._arrivals[name].pod_sets
            for group in self.queue(name).groups
        )
        return [pod_set for pod_set in pod_sets if pod_set.requests]

    def as_if(self, name, pod_set):
        """An oracle for which the workload asks for this and no more."""
        return Oracle(self._arrivals | {name: replace(self._arrivals[name], pod_sets=(pod_set,))}, self._policy)

    def with_flavors(self, name, flavors):
        """An oracle for which the workload's queue offers only these, group by group."""
        queue = self.queue(name)
        groups = tuple(replace(group, flavors=some) for group, some in zip(queue.groups, flavors, strict=True))
        queues = {**self._policy.cluster_queues, queue.name: replace(queue, groups=groups)}
        return Oracle(self._arrivals, replace(self._policy, cluster_queues=queues))

    def in_each_flavor(self, name):
        choices = ([(flavor,) for flavor in group.flavors] for group in self.queue(name).groups)
        return (self.with_flavors(name, one) for one in product(*choices))

    def in_each_pool(self, name):
        """An oracle for each way in which the workload's pod sets can be given flavors of the first group."""
        arrival, pools = self._arrivals[name], [flavor.name for flavor in self.queue(name).groups[0].flavors]
        for chosen in product(*([each.pool] if each.pool else pools for each in arrival.pod_sets)):
            pod_sets = tuple(replace(each, pool=pool) for each, pool in zip(arrival.pod_sets, chosen, strict=True))
            yield Oracle(self._arrivals | {name: replace(arrival, pod_sets=pod_sets)}, self._policy)

    def resources_disagree(self, situation, name):
        """Whether one resource lacks quota in a flavor in which another of the workload's would be borrowed."""
        replay = Replay(self._arrivals, self._policy, situation.seen)
        for part, flavor in product(self.parts(name), self.queue(name).flavor_names):
            standings = {replay.standing(name, flavor, r, part.count * int(n)) for r, n in part.requests.items()}
            if len(standings) > 1 and not all(fits for fits, _ in standings) and any(level for _, level in standings):
                return True
        return False

    def ahead(self, situation, name):
        def place(each):
            is_first = each in situation.preemptors and not self.queue(each).strict
            return not is_first, -self._arrivals[each].priority, each

        return {each for each in self._in_queue_of(situation, name) if place(each) < place(name)}

    def behind(self, situation, name):
        return self._in_queue_of(situation, name) - self.ahead(situation, name) - {name}

    def first(self, situation):
        """The next decision. Queues take one turn each per round, so those that have had fewer are asked first."""
        turns = Counter(self.queue(name).name for name in situation.admitted)
        for turn in range(max(turns.values(), default=0) + 1):
            later = {name for name in situation.pending if turns[self.queue(name).name] > turn}
            if decision := self._decide(situation.without(later)):
                return decision
        return None

    def goes_before(self, situation, name, other):
        """If both were heads in the same round."""
        first = self._decide(situation.without(situation.pending - {name, other}))
        return first is not None and first.name == name

    def alone(self, situation, name, *, first_choice=False):
        """The verdict if nothing else were pending."""
        with patch.object(assignment, "_MOST_CHOICES", 1 if first_choice else assignment._MOST_CHOICES):
            return self._decide(situation.without(situation.pending - {name}))

    def strict_heads(self, situation, name):
        """Of the other queues."""
        others = situation.pending - self._in_queue_of(situation, name)
        return {each for each in others if self.queue(each).strict and not self.ahead(situation, each)}

    def blocked(self, situation, name):
        """The heads of other queues for which quota may be set aside: under StrictFIFO, or as preemptors."""
        others = situation.pending - self._in_queue_of(situation, name)
        heads = {each for each in others if self.queue(each).strict or each in situation.preemptors}
        return {each for each in heads if not self.ahead(situation, each) and not self.alone(situation, each)}

    def among_blocked(self, situation, name):
        """The verdict if only those were pending beside it."""
        return self._decide(situation.without(situation.pending - self.blocked(situation, name) - {name}))

    def with_whole(self, names):
        """An oracle for which these workloads allow no partial admission."""
        arrivals = dict(self._arrivals)
        for name in names:
            pod_sets = tuple(replace(pod_set, min_count=None) for pod_set in arrivals[name].pod_sets)
            arrivals[name] = replace(arrivals[name], pod_sets=pod_sets)
        return Oracle(arrivals, self._policy)

    def by_chance(self, situation, name):
        """The verdict for each order in which cohorts of equal share can give way."""
        for order in permutations(self._policy.cohorts) if self._policy.fair_strategies else ():
            rank = {cohort: place for place, cohort in enumerate(order)}
            with patch.object(FairSharing, "_one_of", lambda _, tied, rank=rank: min(tied, key=lambda c: rank[c.name])):
                verdict = self.alone(situation, name)
            yield verdict

    def has_tie(self, situation, verdict, hub):
        """Whether the victims depend on the order of admissions within one second, or within one step.

        `hub` is what the hub showed before this step. Admissions in different steps have one order on both sides.
        """
        if not (verdict and verdict.victims):
            return False
        alone = situation.without(situation.pending - {verdict.name})
        holders = alone.seen.keys() - alone.pending
        timed = {name for name in holders if name in hub and hub[name].reserved_at}
        in_hubs_order = {
            name: alone.seen[name]._replace(reserved_at=hub[name].reserved_at - _LONG, uid=name) for name in timed
        }
        others = (alone, replace(alone, seen=alone.seen | in_hubs_order))
        return any(verdict != self._decide(each, lowest_uid_first=each is not alone) for each in others)

    def _in_queue_of(self, situation, name):
        return {each for each in situation.pending if self.queue(each) is self.queue(name)}

    def _decide(self, situation, *, lowest_uid_first=True):
        """Of those admitted in one second, Kueue evicts the lowest UID first. Here that one is made the latest."""
        seen = dict(situation.seen)
        holders = sorted(seen.keys() - situation.pending, key=lambda name: seen[name].uid, reverse=lowest_uid_first)
        for rank, name in enumerate(holders):
            seen[name] = seen[name]._replace(reserved_at=seen[name].reserved_at + timedelta(microseconds=rank))
        return Replay(self._arrivals, self._policy, seen, situation.preemptors).first_decision()


def with_overdrawn_cohorts():
    """While this holds, what is set aside beyond a cohort's quota is taken from what its members do not lend."""
    available = CohortUsage.available

    def overdrawn(usage, node, slot):
        deficit = min(0, usage.available(node.parent, slot)) if node.parent else 0
        return available(usage, node, slot) + deficit

    return patch.object(CohortUsage, "available", overdrawn)
