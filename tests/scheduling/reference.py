"""Plain versions of what the scheduler does cleverly: the quota rules by recursion, and a cycle without memory."""

from hub.config import AdmissionFairSharing
from hub.lifecycle.model.records import State
from hub.scheduling.admission_order import Contender, by_fair_share
from hub.scheduling.assignment import Assignment, assign
from hub.scheduling.cache import pending_queue as line_module
from hub.scheduling.cache.admitted import AdmittedWorkload
from hub.scheduling.cache.pending_queue import sort_key_of
from hub.scheduling.cache.scheduler_cache import SchedulerCache
from hub.scheduling.quota.cohorts import Forest
from hub.scheduling.quota.snapshot import Snapshot


def within_limits(policy, usage, slots):
    """`usage` is by ClusterQueue and slot."""

    def figures(name, node, slot):
        """Its quota, what it keeps and its usage; raises if it or a node below is over its limit."""
        members = [(n, q) for n, q in policy.cluster_queues.items() if q.cohort == name]
        members += [(n, c) for n, c in policy.cohorts.items() if c.parent == name]
        below = [figures(*member, slot) for member in members]
        own = node.quotas.get(slot)
        quota = (own.nominal if own else 0) + sum(q - kept for q, kept, _ in below)
        used = usage.get((name, slot), 0) + sum(max(0, u - kept) for _, kept, u in below)
        limit = 0 if parent_of(node) is None else own.borrowing_limit if own else None
        if limit is not None and used > quota + limit:
            raise OverflowError
        return quota, max(0, quota - own.lending_limit) if own and own.lending_limit is not None else 0, used

    def parent_of(node):
        return node.cohort if hasattr(node, "cohort") else node.parent

    try:
        for name, node in (policy.cluster_queues | policy.cohorts).items():
            for slot in slots if parent_of(node) is None else ():
                figures(name, node, slot)
    except OverflowError:
        return False
    return True


def plain_cycle(policy, workloads, now, barred):
    """Takes one head from each queue's sorted list, decides them one at a time, and repeats.

    Nothing is remembered from earlier cycles, and the usage is summed anew for every verdict.
    """
    forest, scheduler_cache = Forest(policy), SchedulerCache(AdmissionFairSharing())
    for workload in workloads:
        if workload.reservation:
            scheduler_cache.replace(None, workload)
    roots = dict.fromkeys(node.root for node in forest.queues.values())
    admitted, set_aside, evicted, refused, decisions = [], [], [], set(), []

    def bucket_of(workload):
        return line_module.bucket_of(workload, may_preempt=workload.key not in barred)

    def snapshot():
        fresh = Snapshot(policy, forest, scheduler_cache, roots, now)
        for holder in admitted:
            fresh.hold(forest.queues[holder.cluster_queue], holder.charges)
            fresh.just_admitted[holder.cluster_queue][holder.key] = holder
        for node, charges in set_aside:
            fresh.set_aside(node, charges)
        for holder in evicted:
            fresh.leaving[forest.queues[holder.cluster_queue].root][holder.key] = holder
        return fresh

    def verdict_on(workload):
        return assign(snapshot(), str, bucket_of(workload).equivalence_class, sort_key_of(workload))

    def contender(queue, line):
        while line:
            verdict = None if bucket_of(line[0]).equivalence_class in refused else verdict_on(line[0])
            if isinstance(verdict, Assignment) or queue.strict:
                choice, node = (
                    verdict.choice if isinstance(verdict, Assignment) else verdict.awaited,
                    forest.queues[queue.name],
                )
                charges = choice.charges if choice else {}
                level = (
                    verdict.level
                    if isinstance(verdict, Assignment)
                    else snapshot().cohort_usage.borrowing_level(node, charges)
                )
                return Contender(
                    not bucket_of(line[0]).equivalence_class.preempting, level, sort_key_of(line[0]), node, charges
                )
            refused.add(bucket_of(line.pop(0)).equivalence_class)
        return None

    def line_of(queue):
        waiting = [w for w in workloads if w.state is State.PENDING and w.cluster_queue == queue.name]
        return sorted(
            waiting, key=lambda w: (queue.strict or not bucket_of(w).equivalence_class.preempting, sort_key_of(w))
        )

    lines = {name: line_of(queue) for name, queue in policy.cluster_queues.items()}
    while heads := [c for name, line in lines.items() if (c := contender(policy.cluster_queues[name], line))]:
        while heads:
            head = next(by_fair_share(heads, snapshot().cohort_usage)) if policy.fair_strategies else min(heads)
            heads.remove(head)
            node, queue, line = head.node, policy.cluster_queues[head.node.name], lines[head.node.name]
            if not line:
                continue
            first, verdict = line[0], verdict_on(line[0])
            if isinstance(verdict, Assignment):
                running = [victim for victim in verdict.victims or () if victim.admitted_workload not in admitted]
                for holder in [holder for holder, _ in verdict.victims or () if holder in admitted]:
                    admitted.remove(holder)
                    decisions = [each for each in decisions if each[0] != holder.key]
                    lines[holder.cluster_queue].clear()
                if verdict.victims is None or not (running or snapshot().leaving[node.root]):
                    admitted.append(
                        AdmittedWorkload.just_now(sort_key_of(first), queue.name, verdict.choice.charges, None)
                    )
                    decisions.append((first.key, verdict.choice.assignments))
                    del line[:1]
                    continue
                set_aside.append((node, verdict.choice.charges))
                evicted += [holder for holder, _ in running]
                if running:
                    decisions.append((first.key, running))
            elif not queue.strict:
                refused.add(bucket_of(line[0]).equivalence_class)
                continue
            elif verdict.awaited and node.parent and queue.preemption.reclaim != "Any":
                cohort_usage, wanted = snapshot().cohort_usage, verdict.awaited.charges
                most = node.capacity if cohort_usage.borrowing_level(node, wanted) else node.quota
                set_aside.append(
                    (node, {s: max(0, min(n, most[s] - cohort_usage.usage[node][s])) for s, n in wanted.items()})
                )
            line.clear()
    return decisions
