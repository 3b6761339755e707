"""Turns the verdict on a queue's head into a decision, and books it for the rest of the pass."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

from hub.api import keys
from hub.api.preemption_messages import AWAITS_VICTIMS
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.records import MANAGER
from hub.scheduling.admission_order import Cursor
from hub.scheduling.assignment import Assignment, NoFit
from hub.scheduling.cache.admitted import AdmittedWorkload
from hub.scheduling.cache.pending_queue import EquivalenceClass, SortKey
from hub.scheduling.config.policy import ClusterQueue
from hub.scheduling.decisions import Admission, Decision, Preemption, Refusal, Withdrawal
from hub.scheduling.placement.claims import Claims
from hub.scheduling.placement.worker_snapshot import WorkerSnapshot
from hub.scheduling.planning.calendar import Calendar
from hub.scheduling.quota.preemption.victims import Victim
from hub.scheduling.quota.snapshot import STOP_TIMEOUT
from hub.scheduling.tree_memory import Block, TreeMemory, Trees


class Head(NamedTuple):
    cursor: Cursor
    equivalence_class: EquivalenceClass
    sort_key: SortKey
    verdict: Assignment | NoFit
    is_planned: bool = False
    """If it cannot start, it gets a reserved start."""


class Settlement:
    def __init__(self, calendar: Calendar, trees: Trees, claims: Claims) -> None:
        self._calendar, self._snapshot, self._fleet = calendar, calendar.snapshot, calendar.fleet
        self._nodes = calendar.snapshot.forest.queues
        self._trees = trees
        self._claims = claims

    def settle(self, head: Head, verdict: Assignment | NoFit) -> Decision:
        queue = head.cursor.queue
        if isinstance(verdict, NoFit):
            if queue.strict:
                self._block(head, verdict.cause, f"ClusterQueue {queue.name} is StrictFIFO, and its head does not fit")
                self._shield(queue, verdict)
            return self.refuse(head, verdict)
        running = [victim for victim in verdict.victims or () if victim.admitted_workload.order.has_started]
        has_to_wait = running or self._snapshot.leaving[self._nodes[queue.name].root]
        if verdict.victims is None or not has_to_wait:
            return self._admit(head, verdict)
        return self._await_victims(head, verdict, running)

    def withdraw(self, admitted: AdmittedWorkload) -> Withdrawal:
        self._calendar.withdraw(admitted.key)
        del self._snapshot.just_admitted[admitted.cluster_queue][admitted.key]
        self._snapshot.remove(admitted, 1)
        self._claims.keep_only(lambda key: key != admitted.key)
        if admitted.worker and isinstance(worker := self._fleet(admitted.worker), WorkerSnapshot):
            worker.give_back(admitted.key)
        self._memory_of(admitted.cluster_queue).has_claims = True
        return Withdrawal(admitted.key)

    def refuse(self, head: Head, no_fit: NoFit) -> Refusal | Preemption:
        equivalence_class, node = head.equivalence_class, self._nodes[head.equivalence_class.cluster_queue]
        memory = self._trees.memory[node.root]
        memory.refused[equivalence_class], memory.tried[equivalence_class] = no_fit, head.sort_key
        if no_fit.until:
            self._trees.wake_at(node.root, no_fit.until)
        if not equivalence_class.preempting:
            return Refusal(equivalence_class, no_fit.cause)
        # Its preemption has come to nothing, so it goes back to its own place in the queue.
        memory.has_claims = True
        return Preemption(head.sort_key.key, head.cursor.queue, [], no_fit.cause)

    def _admit(self, head: Head, verdict: Assignment) -> Admission:
        queue, key, choice, chosen = head.cursor.queue, head.sort_key.key, verdict.choice, verdict.placement
        self._snapshot.hold(self._nodes[queue.name], choice.charges)
        head.cursor.admit_head(choice.charges)
        worker = chosen.worker if chosen else None
        admitted = AdmittedWorkload.just_now(head.sort_key, queue.name, choice.charges, worker)
        self._snapshot.just_admitted[queue.name][key] = admitted
        had_start = key in self._calendar.starts
        self._calendar.start(admitted)
        admission = partial(Admission, key, queue, must_end_by=self._calendar.next_booking(queue, head.sort_key))
        if chosen is None:
            return admission(choice.assignments, None)
        planned = (replace(each, added=own.added) for each, own in zip(chosen.take(), choice.assignments, strict=True))
        is_direct = not queue.multikueue or self._snapshot.policy.dispatcher in (keys.BY_FREE_QUOTA, keys.ALL_AT_ONCE)
        if chosen.queued or not is_direct or queue.other_checks(choice.assignments):
            if (head.equivalence_class.preempting or had_start) and not chosen.queued:
                self._claims.add(key, chosen.worker, self._fleet)
            return admission(choice.assignments, None)
        if chosen.worker == MANAGER:
            return admission(tuple(planned), None)
        return admission(tuple(planned), chosen.worker if chosen.confirms() else None, chosen.worker)

    def _await_victims(self, head: Head, verdict: Assignment, victims: list[Victim]) -> Preemption | Refusal:
        queue, key = head.cursor.queue, head.sort_key.key
        node, worker = self._nodes[queue.name], verdict.placement.worker if verdict.placement else None
        preemptor = AdmittedWorkload.just_now(head.sort_key, queue.name, verdict.choice.charges, worker)
        self._calendar.start(preemptor, awaits_victims=True)
        for victim in victims:
            self._calendar.evict(victim.admitted_workload)
        if verdict.placement:
            verdict.placement.take()
            self._claims.add(key, verdict.placement.worker, self._fleet)
        self._snapshot.set_aside(node, verdict.choice.charges)
        leaving, now = self._snapshot.leaving[node.root], self._snapshot.now
        stopping_since = min((each.stopping_since or now for each in leaving.values()), default=now)
        self._trees.wake_at(node.root, stopping_since + STOP_TIMEOUT)
        leaving.update({victim.admitted_workload.key: victim.admitted_workload for victim in victims})
        memory = self._memory_of(queue.name)
        memory.has_claims = True
        memory.claims_room |= verdict.placement is not None
        is_preempting = verdict.victims or head.equivalence_class.preempting
        reason = Reason.PREEMPTING if is_preempting else Reason.AWAITING_EVICTIONS
        cause = Cause(reason, f"{AWAITS_VICTIMS}: {len(leaving)} of them")
        self._block(head, cause, f"The head of ClusterQueue {queue.name} waits for evicted workloads to stop")
        return Preemption(key, queue, victims, cause) if is_preempting else Refusal(head.equivalence_class, cause)

    def _block(self, head: Head, own: Cause, message: str) -> None:
        """The head may be another tenant's, so the others are told what it lacks and not who it is."""
        name = head.cursor.queue.name
        others = Cause(Reason.BLOCKED, f"{message}: {own.message}")
        self._memory_of(name).blocks[name] = Block(head.sort_key.key, own, others)
        head.cursor.close()

    def _shield(self, queue: ClusterQueue, no_fit: NoFit) -> None:
        """Stops later heads from borrowing what a blocked head waits for, unless it could take that back anyway."""
        node = self._nodes[queue.name]
        if no_fit.awaited is None or node.parent is None or queue.preemption.reclaim == "Any":
            return
        usage, charges = self._snapshot.cohort_usage, no_fit.awaited.charges
        ceiling = node.capacity if usage.borrowing_level(node, charges) else node.quota
        unused = {slot: max(0, ceiling[slot] - usage.usage[node][slot]) for slot in charges}
        self._snapshot.set_aside(node, {slot: min(amount, unused[slot]) for slot, amount in charges.items()})
        self._memory_of(queue.name).has_claims = True

    def _memory_of(self, queue: str) -> TreeMemory:
        return self._trees.memory[self._nodes[queue].root]
