"""What must hold for any cohort tree and any arrivals. Each seed is one random world, run in the simulator."""

import os
import random
from collections import Counter
from dataclasses import replace
from datetime import timedelta

import pytest

from hub.config import Config
from hub.lifecycle.model.records import Demand, State
from hub.scheduling.decisions import Admission, Preemption, to_apply
from hub.scheduling.simulator.replay import Replay, Stream
from tests.scheduling.reference import plain_cycle, within_limits
from tests.support.objects.queues import cohort, cq, policy, quota
from tests.support.objects.values import pods

SEEDS = range(int(os.environ.get("HUB_TEST_WORLDS", "150")))
SLOTS = [("f", "cpu"), ("g", "cpu")]


def random_policy(rng):
    def quotas(has_parent):
        def one():
            nominal = rng.randint(0, 6)
            limits = [rng.choice([None, None, rng.randint(0, most)]) for most in (4, nominal)]
            return quota(nominal, *limits) if has_parent else quota(nominal)

        return {flavor: one() for flavor in rng.choice(["f", "f", "fg", "gf"])}

    names, objects = [f"c{n}" for n in range(rng.randint(1, 4))], []
    for index, name in enumerate(names):
        parent = rng.choice([None, *names[:index], *names[:index]])
        objects.append(cohort(name, parent, rng.choice([None, quotas(parent)]), rng.randint(1, 3)))
    for number in range(rng.randint(2, 5)):
        parent, reclaim = rng.choice([None, *names * 4]), rng.choice(["Never", "LowerPriority", "Any", "Any"])
        search = {
            field: rng.choice(["MayStopSearch", "TryNextFlavor"]) for field in ("whenCanBorrow", "whenCanPreempt")
        }
        queue = cq(
            f"q{number}",
            quotas(parent),
            parent,
            within=rng.choice(["Never", "LowerPriority", "LowerOrNewerEqualPriority"]),
            reclaim=reclaim,
            borrow=None if reclaim == "Never" else rng.choice([None, None, {}, {"maxPriorityThreshold": 0}]),
            weight=rng.choice([0, 1, 1, 2]),
            min_run=rng.choice([None, None, None, "5s"]),
            queueingStrategy=rng.choice(["StrictFIFO", "BestEffortFIFO", "BestEffortFIFO"]),
            flavorFungibility=search,
        )
        objects.append(queue)
    return policy(objects, **rng.choice([{}, {"fairSharing": {}}]))


def could_fit(rules, usage, queue, demand):
    (pod_set,) = demand.pod_sets
    amount = (pod_set.min_count or pod_set.count) * dict(pod_set.charges)["cpu"]
    flavors = rules.cluster_queues[queue].quotas
    return any(within_limits(rules, usage + Counter({(queue, slot): amount}), SLOTS) for slot in flavors)


def world(seed):
    rng = random.Random(seed)
    rules, streams = random_policy(rng), []
    for _ in range(rng.randint(4, 12)):
        queue, count = rng.choice(list(rules.cluster_queues)), rng.choice([1, 1, 1, 3])
        pod_set = replace(pods(count, cpu=rng.randint(1, 4)), min_count=rng.choice([None, 1]) if count > 1 else None)
        demand = Demand("queue", (pod_set,), rng.randint(0, 2))
        if could_fit(rules, Counter(), queue, demand) or not rules.cluster_queues[queue].strict:
            seconds = (rng.choice([3, 10, 1000]), rng.randint(0, 20), rng.randint(0, 4))
            streams.append(Stream(queue, "ns", demand, rng.randint(1, 5), *(timedelta(seconds=s) for s in seconds)))
    return rules, Replay(rules, Config(), streams, timedelta(seconds=rng.choice([0, 2]))).simulation


def usage_of(workloads):
    usage = Counter()
    for workload in workloads:
        if workload.reservation:
            usage.update({(workload.cluster_queue, slot): n for slot, n in workload.reservation.held().items()})
    return usage


@pytest.mark.parametrize("first", range(5))
def test_the_invariants_hold_in_random_worlds(first):
    seen = Counter()
    for seed in SEEDS[first::5]:
        try:
            seen += _run(seed)
        except AssertionError as error:
            error.add_note(f"seed {seed}")
            raise
    assert seen["admissions"] > 10 * len(SEEDS[first::5]) and seen["preemptions"] > len(SEEDS[first::5]) // 2


@pytest.mark.parametrize("seed", [242, 580])
def test_worlds_in_which_priority_and_fair_shares_would_chase_each_other_settle(seed, monkeypatch):
    assert _run(seed)["preemptions"]
    monkeypatch.setattr("hub.scheduling.cache.scheduler_cache.MOST_PREEMPTIONS", 10**9)
    with pytest.raises(AssertionError, match="in a cycle"):
        _run(seed)


def _run(seed):
    rules, simulation = world(seed)
    real_cycle, seen, preemptions_since = simulation.scheduler.cycle, Counter(), Counter()

    def checked_cycle(fleet, now):
        workloads = list(simulation.workloads.values())
        usage = usage_of(workloads)
        assert within_limits(rules, usage, SLOTS), "a quota or limit is exceeded"

        decisions = to_apply(real_cycle(fleet, now))
        summary = [(d.key, d.assignments if isinstance(d, Admission) else d.victims) for d in decisions]
        summary = [(key, given_or_evicted) for key, given_or_evicted in summary if given_or_evicted]
        barred = {
            key
            for key, (bucket, _) in simulation.scheduler_cache.spots.items()
            if not bucket.equivalence_class.may_preempt
        }
        assert summary == plain_cycle(rules, workloads, now, barred), (
            "the batched cycle decides otherwise than the plain one"
        )

        gone = {w.key for w in workloads if w.state is State.STOPPING}
        for decision in decisions:
            if isinstance(decision, Preemption) and decision.victims:
                gone |= {holder.key for holder, _ in decision.victims}
                remaining, demand = (
                    usage_of(w for w in workloads if w.key not in gone),
                    simulation.workloads[decision.key].demand,
                )
                assert could_fit(rules, remaining, decision.queue.name, demand), "victims were evicted in vain"
                for holder, _ in decision.victims:
                    nominal = rules.cluster_queues[holder.cluster_queue].quotas
                    borrows = any(usage[holder.cluster_queue, slot] > nominal[slot].nominal for slot in nominal)
                    assert borrows or holder.cluster_queue == decision.queue.name, "a queue lost what was its own"
                progress = seen["arrivals and ends"]
                preemptions_since[progress, decision.key] += 1
                assert preemptions_since[progress, decision.key] < 10, "workloads preempt each other in a cycle"
                seen["preemptions"] += 1
            if isinstance(decision, Admission):
                (given,) = decision.assignments
                usage.update({(decision.queue.name, (c.flavor, c.resource)): c.amount for c in given.charges})
                seen["admissions"] += 1

        waiting = [w for w in workloads if w.state is State.PENDING]
        if not (decisions or gone or any(rules.cluster_queues[w.cluster_queue].strict for w in waiting)):
            assert not any(could_fit(rules, usage, w.cluster_queue, w.demand) for w in waiting), "quota lies idle"
        return decisions

    simulation.scheduler.cycle = checked_cycle
    for change in simulation.run():
        seen["arrivals and ends"] += change.old is None or change.new.ended_at is not None
    for left in simulation.workloads.values():
        assert not could_fit(rules, Counter(), left.cluster_queue, left.demand), "a workload that fits never ran"
    return seen
