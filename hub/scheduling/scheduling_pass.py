"""One pass over the cohort trees that are awake: nominate each queue's head, order the heads, and settle each."""

from collections.abc import Iterator

from hub.api.resources import Key
from hub.lifecycle.model.causes import Cause, Reason
from hub.scheduling.admission_order import Contender, Cursor, by_fair_share
from hub.scheduling.assignment import Assignment, NoFit
from hub.scheduling.cache.pending_queue import EquivalenceClass, SortKey
from hub.scheduling.decisions import Admission, Decision, StartReservation
from hub.scheduling.placement.claims import Claims
from hub.scheduling.planning.backfill_order import BackfillCursor
from hub.scheduling.planning.calendar import Calendar
from hub.scheduling.planning.foresight import around_own_claim, judge_with_foresight
from hub.scheduling.planning.planner import Planner
from hub.scheduling.quota.cohorts import QuotaNode
from hub.scheduling.settlement import Head, Settlement
from hub.scheduling.tree_memory import Block, Trees

_BEHIND_BACKLOG = Cause(Reason.QUEUED, "An earlier job is on its way from the backlog")


class AssignmentError(Exception):
    """Judging this workload raised an error. The scheduler must not be used again."""

    def __init__(self, key: Key, error: Exception) -> None:
        self.key = key
        self.error = error


class SchedulingPass:
    def __init__(self, calendar: Calendar, trees: Trees, claims: Claims, planner: Planner) -> None:
        self.had_turn: set[Key] = set()
        self.is_complete = False
        """False if it has left off after one admission, as `waitForPodsReady` may ask."""
        self._calendar, self._snapshot = calendar, calendar.snapshot
        self._nodes = calendar.snapshot.forest.queues
        self._trees = trees
        self._claims = claims
        self._planner = planner
        self._settlement = Settlement(calendar, trees, claims)
        self._paused: set[str] = set()
        """A queue of which an admission was withdrawn gets its next turn in the next cycle."""

    def run(self, cursors: list[Cursor]) -> Iterator[Decision]:
        while cursors:
            heads: dict[QuotaNode, Head] = {}
            for cursor in cursors:
                yield from self._nominate(cursor, heads)
            for turn, head in enumerate(self._in_order(heads)):
                if head.cursor.queue.name in self._paused:
                    continue
                verdict = self._judge(head.equivalence_class, head.sort_key) if turn else head.verdict
                for decision in self._take_turn(head, verdict):
                    yield decision
                    if self._snapshot.policy.one_at_a_time and isinstance(decision, Admission):
                        return
            cursors = [head.cursor for head in heads.values() if head.cursor.queue.name not in self._paused]
        self.is_complete = True

    def _take_turn(self, head: Head, verdict: Assignment | NoFit) -> Iterator[Decision]:
        for victim, _ in (verdict.victims or ()) if isinstance(verdict, Assignment) else ():
            if not victim.order.has_started:
                self._paused.add(victim.cluster_queue)
                yield self._settlement.withdraw(victim)
        self.had_turn.add(head.sort_key.key)
        self._claims.release(head.sort_key.key, self._calendar.fleet)
        yield self._settlement.settle(head, verdict)
        if head.is_planned and isinstance(verdict, NoFit):
            yield from self._reserve_start(head)

    def _nominate(self, cursor: Cursor, heads: dict[QuotaNode, Head]) -> Iterator[Decision]:
        """Finds the queue's first workload that has a chance of starting or of a reserved start.

        Under StrictFIFO that is simply its first.
        """
        node = self._nodes[cursor.queue.name]
        refused = self._trees.memory[node.root].refused
        while found := cursor.head(refused):
            equivalence_class, sort_key = found
            is_planned = isinstance(cursor, BackfillCursor) and cursor.head_is_planned()
            known = None if is_planned else refused.get(equivalence_class)
            stands = known if known and known.holds_for(sort_key, self._snapshot.now) else None
            verdict = stands or self._judge(equivalence_class, sort_key)
            if isinstance(verdict, Assignment) or cursor.queue.strict or is_planned:
                heads[node] = Head(cursor, equivalence_class, sort_key, verdict, is_planned)
                return
            yield self._settlement.refuse(Head(cursor, equivalence_class, sort_key, verdict), verdict)
        if cursor.is_gated:
            self._trees.memory[node.root].blocks[node.name] = Block(None, _BEHIND_BACKLOG, _BEHIND_BACKLOG)

    def _in_order(self, heads: dict[QuotaNode, Head]) -> Iterator[Head]:
        contenders = []
        for node, (_, equivalence_class, sort_key, verdict, _) in heads.items():
            choice = verdict.choice if isinstance(verdict, Assignment) else verdict.awaited
            charges = choice.charges if choice else {}
            level = (
                verdict.level
                if isinstance(verdict, Assignment)
                else self._snapshot.cohort_usage.borrowing_level(node, charges)
            )
            contenders.append(Contender(not equivalence_class.preempting, level, sort_key, node, charges))
        ordered = (
            by_fair_share(contenders, self._snapshot.cohort_usage)
            if self._snapshot.policy.fair_strategies
            else sorted(contenders)
        )
        return (heads[contender.node] for contender in ordered)

    def _judge(self, equivalence_class: EquivalenceClass, sort_key: SortKey) -> Assignment | NoFit:
        """An unexpected error names the workload, so that the cycle can put it in quarantine."""
        try:
            calendar = around_own_claim(self._calendar, equivalence_class, sort_key)
            with self._claims.open_to(sort_key.key, self._calendar.fleet):
                return judge_with_foresight(calendar, equivalence_class, sort_key)
        except Exception as error:
            raise AssignmentError(sort_key.key, error) from error

    def _reserve_start(self, head: Head) -> Iterator[StartReservation]:
        key, root = head.sort_key.key, self._nodes[head.cursor.queue.name].root
        before = self._calendar.starts[key][0] if key in self._calendar.starts else None
        assert isinstance(head.cursor, BackfillCursor)
        try:
            start, again_at = self._planner.revise(self._calendar, head.cursor, head.equivalence_class, head.sort_key)
        except Exception as error:
            raise AssignmentError(key, error) from error
        self._trees.memory[root].has_claims |= start is not None
        if again_at:
            self._trees.wake_at(root, again_at)
        if start != before:
            yield StartReservation(key, start)
