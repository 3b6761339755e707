"""The scheduling cycle. It is pure: the same board, fleet and time give the same decisions.

The simple algorithm: take the head of each ClusterQueue, order them, and admit each that still
fits; repeat until no head is left. Two shortcuts make the cost follow what changed. A cohort tree
in which nothing has changed is not visited. And a refusal stands for every workload of that shape,
until the tree's usage, a worker's room or a deadline gives cause to try again.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from hub.api import keys
from hub.api.resources import Key
from hub.lifecycle.model.causes import AWAITS_VICTIMS, PREEMPTING, QUEUED, Cause
from hub.lifecycle.model.records import Assignment
from hub.scheduling.admission_order import Contender, Cursor, by_fair_share
from hub.scheduling.assignment import Fit, Miss, judge
from hub.scheduling.cache.pending_queue import Lane, Place, Shape
from hub.scheduling.cache.scheduler_cache import Board, Changes
from hub.scheduling.config.policy import ClusterQueue, Policy
from hub.scheduling.placement.worker_snapshot import Fleet
from hub.scheduling.quota.cohorts import Forest, Node
from hub.scheduling.quota.preemption import Victim
from hub.scheduling.quota.snapshot import PATIENCE, Scene

_AWAITING_PODS = Cause("Waiting", "waiting for all admitted workloads to be in PodsReady condition")
_BEHIND_BACKLOG = Cause(QUEUED.reason, "An earlier job is on its way from the backlog")


@dataclass(frozen=True, slots=True)
class Admission:
    key: Key
    queue: ClusterQueue
    assignments: tuple[Assignment, ...]
    worker: str | None
    """None also if the worker is left to `dispatchers`."""
    aim: str | None = None


@dataclass(frozen=True, slots=True)
class Preemption:
    """The start of a preemption. Without victims, the wait for earlier ones or its end, as the cause says."""

    key: Key
    queue: ClusterQueue
    victims: list[Victim]
    cause: Cause


@dataclass(frozen=True, slots=True)
class Refusal:
    shape: Shape
    cause: Cause


Decision = Admission | Preemption | Refusal


class JudgementError(Exception):
    """Judging this workload raised an error. The scheduler must not be used again."""

    def __init__(self, key: Key, error: Exception) -> None:
        self.key = key
        self.error = error


def _judged(scene: Scene, fleet: Fleet, shape: Shape, place: Place) -> Fit | Miss:
    try:
        return judge(scene, fleet, shape, place)
    except Exception as error:
        raise JudgementError(place.key, error) from error


class _Block(NamedTuple):
    """A head that holds up its ClusterQueue."""

    key: Key | None
    own: Cause
    others: Cause


class _Head(NamedTuple):
    cursor: Cursor
    shape: Shape
    place: Place
    verdict: Fit | Miss


@dataclass
class _Memory:
    """What the last visit to a tree found."""

    refused: dict[Shape, Miss] = field(default_factory=dict)
    judged: dict[Shape, Place] = field(default_factory=dict)
    blocks: dict[str, _Block] = field(default_factory=dict)
    has_claims: bool = False
    """Some quota was set aside for a waiting head, so the refusals hold only as long as it waits."""
    claims_room: bool = False

    def keep_only(self, waiting: Sequence[Collection[Lane]]) -> None:
        """In a tree where nothing is admitted for weeks, refusals would otherwise pile up."""
        if len(self.judged) > sum(map(len, waiting)):
            shapes = {lane.shape for lanes in waiting for lane in lanes}
            self.refused = {shape: miss for shape, miss in self.refused.items() if shape in shapes}
            self.judged = {shape: place for shape, place in self.judged.items() if shape in shapes}


class Scheduler:
    """For one policy. A new policy gets a new scheduler, which tries everything."""

    def __init__(self, policy: Policy, board: Board) -> None:
        self.policy = policy
        self._board = board
        self._forest = Forest(policy)
        self._memory: dict[Node, _Memory] = defaultdict(_Memory)
        self._awake = {node.root for node in self._forest.queues.values()}
        self._deadlines: dict[Node, datetime] = {}
        self._next_sample: datetime | None = None

    @property
    def wakes_at(self) -> datetime | None:
        sample = self._next_sample if self.policy.shared_by_use else None
        return min(filter(None, (sample, *self._deadlines.values())), default=None)

    def reason_for(self, key: Key) -> Cause | None:
        """Why a pending workload was last passed over."""
        shape = self._board.spots[key][0].shape
        if self.policy.one_at_a_time and self._board.unready:
            return _AWAITING_PODS
        memory = self._memory[self._forest.queues[shape.cluster_queue].root]
        block, miss = memory.blocks.get(shape.cluster_queue), memory.refused.get(shape)
        if block and (block.key == key or miss is None):
            return block.own if block.key == key else block.others
        return miss.cause if miss else None

    def cycle(self, fleet: Fleet, now: datetime) -> Iterator[Decision]:
        """Decisions in order. The caller may pause or stop at any one, and must then apply those that it took."""
        self._wake(now)
        if self.policy.one_at_a_time and self._board.unready:
            return
        scene, cursors = self._open(now)
        while cursors:
            heads: dict[Node, _Head] = {}
            for cursor in cursors:
                yield from self._nominate(scene, fleet, cursor, heads)
            for turn, head in enumerate(self._in_order(scene, heads)):
                verdict = _judged(scene, fleet, head.shape, head.place) if turn else head.verdict
                decision = self._settle(scene, head, verdict)
                yield decision
                if self.policy.one_at_a_time and isinstance(decision, Admission):
                    return
            cursors = [head.cursor for head in heads.values()]
        self._awake.clear()

    def _wake(self, now: datetime) -> None:
        board, queues = self._board, self._forest.queues
        for root in {queues[name].root for name in board.changes.endings if name in queues}:
            for node in root.queues:
                board.pardon(node.name)
        changes, board.changes = board.changes, Changes()
        if self._next_sample is None or self._next_sample <= now:
            self._next_sample = board.recent_use.sample(self.policy.shared_by_use, board.tallies, now)
            changes.lines.update(name for name, queue in self.policy.cluster_queues.items() if queue.by_recent_use)
        stale = {queues[name].root for name in changes.holdings if name in queues}
        stale.update(root for root, deadline in self._deadlines.items() if deadline <= now)
        if changes.room:
            stale.update(
                r for r, m in self._memory.items() if m.has_claims or any(x.for_room for x in m.refused.values())
            )
        self._awake |= stale | {queues[name].root for name in changes.lines if name in queues}
        if self._awake:
            # Trees share workers, so room that a preemptor waits for must be set aside in every cycle.
            self._awake.update(root for root, memory in self._memory.items() if memory.claims_room)
        for root in self._awake:
            if root in stale or self._memory[root].has_claims:
                self._memory[root] = _Memory()
                self._deadlines.pop(root, None)
        for shape, place in changes.fronts:
            memory = self._memory[queues[shape.cluster_queue].root] if shape.cluster_queue in queues else _Memory()
            if shape in memory.refused and place < memory.judged[shape]:
                del memory.refused[shape]

    def _open(self, now: datetime) -> tuple[Scene, list[Cursor]]:
        board = self._board
        roots = sorted(self._awake, key=lambda root: (root.name, root.is_queue))
        for root in roots:
            self._memory[root].blocks.clear()
            self._memory[root].keep_only([board.line.lanes(node.name) for node in root.queues])
        waiting = [node for root in roots for node in root.queues if board.line.lanes(node.name)]
        scene = Scene(self.policy, self._forest, board, dict.fromkeys(node.root for node in waiting), now)
        return scene, [Cursor(self.policy.cluster_queues[node.name], board) for node in waiting]

    def _nominate(self, scene: Scene, fleet: Fleet, cursor: Cursor, heads: dict[Node, _Head]) -> Iterator[Decision]:
        """Finds the queue's first workload that has a chance, or under StrictFIFO simply its first."""
        node = self._forest.queues[cursor.queue.name]
        refused = self._memory[node.root].refused
        while found := cursor.head(refused):
            shape, place = found
            verdict = refused.get(shape) or _judged(scene, fleet, shape, place)
            if isinstance(verdict, Fit) or cursor.queue.strict:
                heads[node] = _Head(cursor, shape, place, verdict)
                return
            yield self._refuse(_Head(cursor, shape, place, verdict), verdict)
        if cursor.is_gated:
            self._memory[node.root].blocks[node.name] = _Block(None, _BEHIND_BACKLOG, _BEHIND_BACKLOG)

    def _in_order(self, scene: Scene, heads: dict[Node, _Head]) -> Iterator[_Head]:
        contenders = []
        for node, (_, shape, place, verdict) in heads.items():
            choice = verdict.choice if isinstance(verdict, Fit) else verdict.awaited
            charges = choice.charges if choice else {}
            level = verdict.level if isinstance(verdict, Fit) else scene.books.borrowing_level(node, charges)
            contenders.append(Contender(not shape.preempting, level, place, node, charges))
        ordered = by_fair_share(contenders, scene.books) if self.policy.fair_strategies else sorted(contenders)
        return (heads[contender.node] for contender in ordered)

    def _settle(self, scene: Scene, head: _Head, verdict: Fit | Miss) -> Decision:
        queue, key = head.cursor.queue, head.place.key
        node = self._forest.queues[queue.name]
        if isinstance(verdict, Miss):
            if queue.strict:
                self._block(head, verdict.cause, f"ClusterQueue {queue.name} is StrictFIFO, and its head does not fit")
                self._shield(scene, queue, verdict)
            return self._refuse(head, verdict)
        if verdict.placement:
            verdict.placement.take()
        if verdict.victims is None:
            scene.hold(node, verdict.choice.charges)
            head.cursor.admit_head(verdict.choice.charges)
            direct = self.policy.dispatcher in (keys.BY_FREE_QUOTA, keys.ALL_AT_ONCE)
            chosen = verdict.placement
            aim = chosen.worker if chosen and direct and not chosen.queued else None
            worker = aim if aim and chosen and chosen.confirms() else None
            return Admission(key, queue, verdict.choice.assignments, worker, aim)
        scene.set_aside(node, verdict.choice.charges)
        since = min((h.stopping_since or scene.now for h in scene.leaving[node.root].values()), default=scene.now)
        self._wake_at(node.root, since + PATIENCE)
        scene.leaving[node.root].update({victim.holder.key: victim.holder for victim in verdict.victims})
        self._memory[node.root].has_claims = True
        self._memory[node.root].claims_room |= verdict.placement is not None
        reason = PREEMPTING if verdict.victims or head.shape.preempting else "AwaitingEvictions"
        cause = Cause(reason, f"{AWAITS_VICTIMS}: {len(scene.leaving[node.root])} of them")
        self._block(head, cause, f"The head of ClusterQueue {queue.name} waits for evicted workloads to stop")
        return Preemption(key, queue, verdict.victims, cause) if reason == PREEMPTING else Refusal(head.shape, cause)

    def _refuse(self, head: _Head, miss: Miss) -> Refusal | Preemption:
        shape, node = head.shape, self._forest.queues[head.shape.cluster_queue]
        self._memory[node.root].refused[shape] = miss
        self._memory[node.root].judged[shape] = head.place
        if miss.until:
            self._wake_at(node.root, miss.until)
        if not shape.preempting:
            return Refusal(shape, miss.cause)
        # Its preemption has come to nothing, so it goes back to its own place in the line.
        self._memory[node.root].has_claims = True
        return Preemption(head.place.key, head.cursor.queue, [], miss.cause)

    def _wake_at(self, root: Node, time: datetime) -> None:
        self._deadlines[root] = min(time, self._deadlines.get(root, time))

    def _block(self, head: _Head, own: Cause, message: str) -> None:
        """The head may be another tenant's, so the others are told what it lacks and not who it is."""
        name = head.cursor.queue.name
        others = Cause("Blocked", f"{message}: {own.message}")
        self._memory[self._forest.queues[name].root].blocks[name] = _Block(head.place.key, own, others)
        head.cursor.close()

    def _shield(self, scene: Scene, queue: ClusterQueue, miss: Miss) -> None:
        """Stops later heads from borrowing what a blocked head waits for, unless it could take that back anyway."""
        node = self._forest.queues[queue.name]
        if miss.awaited is None or node.parent is None or queue.preemption.reclaim == "Any":
            return
        usage, borrows = scene.books.usage[node], scene.books.borrowing_level(node, miss.awaited.charges)
        ceiling = node.capacity if borrows else node.quota
        scene.set_aside(node, {s: max(0, min(n, ceiling[s] - usage[s])) for s, n in miss.awaited.charges.items()})
        self._memory[node.root].has_claims = True
