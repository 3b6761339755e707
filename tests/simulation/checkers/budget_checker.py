"""Checks that no job is admitted on a spent budget that holds, and that each commit has the right counts.

It works out what is spent from the stored attempts and prices, without the hub's own sums. These count under P5.
"""

from datetime import UTC, timedelta
from fractions import Fraction
from itertools import pairwise

from tests.simulation.actors.pod_owners import TOKEN

_ROUNDING = Fraction(1, 10**12)
_RUNS = """
    SELECT w.namespace, a.worker, a.started_at, least(a.unseen_since, a.ended_at) AS until,
           (a.requests #>> '{0,amount}')::int / 1000 AS cpus
    FROM hub.attempts a JOIN hub.workloads w ON w.id = a.workload_id WHERE a.started_at IS NOT NULL"""
_ADMISSIONS = f"""
    SELECT r.id, at, w.labels ->> '{TOKEN}' AS token
    FROM hub.reservations r JOIN hub.workloads w ON w.id = r.workload_id, unnest(ARRAY[reserved_at, admitted_at]) at
    WHERE at IS NOT NULL ORDER BY at, r.id"""


class BudgetChecker:
    def __init__(self, world, tenants, budgets, fail):
        self._tenants = tenants
        self._budgets = budgets
        self._fail = fail
        self._now = world.loop.now
        self._rows = world.database.postgres.rows
        self._admissions = set()
        self._restored_at = self._now()

    def database_restored(self):
        """What the hub adopts afterwards was admitted before."""
        self._restored_at = self._now()

    def committed(self):
        for row in self._rows(_ADMISSIONS):
            if (row.id, row.at) not in self._admissions and row.at > self._restored_at:
                self._admissions.add((row.id, row.at))
                self._check_admission(self._tenants.jobs[row.token], row.at)
        by_key = {budget.key: budget for budget in self._budgets.declared}
        for row in self._rows("SELECT * FROM hub.budgets ORDER BY 1, 2"):
            spent = self._spent(by_key[row.namespace, row.queue], row.counted_at)
            if abs(Fraction(row.spent) - spent) > _ROUNDING:
                self._fail("P5", f"the count of {row.namespace}/{row.queue} is {row.spent}, and not {float(spent)}")

    def stops(self, job, at):
        budgets = (each for each in self._budgets.declared if each.team == job.namespace and each.action == "Stop")
        return any(self._spent(budget, at) > Fraction(budget.amount) - _ROUNDING for budget in budgets)

    def _check_admission(self, job, at):
        for budget in self._budgets.declared if not self._budgets.are_raised else ():
            if budget.team == job.namespace and budget.holds and self._spent(budget, at) >= Fraction(budget.amount):
                self._fail("P5", f"{job} is admitted although the budget {budget} is spent", job)

    def _spent(self, budget, at):
        midnight = at.astimezone(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
        days = {"day": 0, "week": midnight.weekday(), "month": midnight.day - 1}[budget.period]
        prices, total = self._rows("SELECT * FROM hub.prices ORDER BY source DESC"), Fraction()
        for run in (run for run in self._rows(_RUNS) if run.namespace == budget.team):
            start, end = max(run.started_at, midnight - timedelta(days=days)), min(run.until or at, at)
            edges = sorted({start, end, *(price.since for price in prices), *(p.until or end for p in prices)})
            for since, until in pairwise(edge for edge in edges if start <= edge <= end):
                weight = _price(prices, run.worker, since) if budget.measure == "cost" else 1
                total += run.cpus * weight * Fraction((until - since) // timedelta(microseconds=1), 3600 * 10**6)
        return total


def _price(prices, worker, at):
    """`prices` has the offers' first."""
    holding = (each for each in prices if each.since <= at and (each.until is None or at < each.until))
    return next((Fraction(each.price) for each in holding if each.source == "flavor" or each.name == worker), 0)
