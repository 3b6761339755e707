"""What one cycle decides in, with its decisions so far."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from hub.api.resources import Key
from hub.scheduling.cache.scheduler_cache import Board, Holder
from hub.scheduling.config.policy import Policy
from hub.scheduling.quota.cohorts import Books, Charges, Forest, Node

PATIENCE = timedelta(minutes=15)
"""A holder that takes longer to stop is no longer counted on, so that it holds up nobody."""


class Scene:
    def __init__(self, policy: Policy, forest: Forest, board: Board, roots: Iterable[Node], now: datetime) -> None:
        self.policy = policy
        self.forest = forest
        self.board = board
        self.now = now
        self.leaving: dict[Node, dict[Key, Holder]] = {
            root: {
                holder.key: holder
                for node in root.queues
                for holder in board.holders[node.name].values()
                if holder.stopping_since and holder.reachable and now < holder.stopping_since + PATIENCE
            }
            for root in roots
        }
        """By root: the holders that are stopping, or that this cycle has evicted."""
        self.books = Books.of(board.tallies, *self.leaving)
        self.held = self.books
        """The books without what is only set aside, which must not make a queue look like a borrower."""

    def hold(self, node: Node, charges: Charges, sign: int = 1) -> None:
        self.books.add(node, charges, sign)
        if self.held is not self.books:
            self.held.add(node, charges, sign)

    def set_aside(self, node: Node, charges: Charges) -> None:
        if self.held is self.books:
            self.held = self.books.copy()
        self.books.add(node, charges)
