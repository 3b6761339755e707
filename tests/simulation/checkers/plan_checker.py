"""Checks that no job is admitted against a Reservation, or into a maintenance window, that its leader knew of.

A replica knows of what was declared before it had read its watch of that kind to the end.
"""

from datetime import timedelta

from tests.simulation.actors.pod_owners import TOKEN
from tests.simulation.world import TEAMS

_LONGEST = timedelta(days=1)
# Windows are opened and closed twice a second.
_SLACK = timedelta(seconds=1)
_HELD = f"""
    SELECT r.id, r.cluster_queue, r.reserved_at, w.state, w.labels ->> '{TOKEN}' AS token,
        (SELECT sum((a #>> '{{charges,0,amount}}')::int * (1 - (a ->> 'reclaimed')::float / (a ->> 'count')::int))
         FROM jsonb_array_elements(r.assignments) a) / 1000 AS cpus
    FROM hub.reservations r JOIN hub.workloads w ON w.id = r.workload_id
    WHERE r.released_at IS NULL AND r.cluster_queue != 'calm' ORDER BY r.reserved_at, r.id"""


class PlanChecker:
    def __init__(self, world, tenants, plans, fail):
        self._world = world
        self._tenants = tenants
        self._plans = plans
        self._fail = fail
        self._seen = set()
        self._first_admitted_at = {}

    def tick(self):
        world = self._world
        for call, watch in world.network.open_watches(world.manager):
            if watch.is_read and not call.process.is_frozen:
                for window in self._plans.windows:
                    if window.plural == call.request.plural and window.declared_at < world.loop.time():
                        window.known_since.setdefault(call.process, world.loop.now())

    def is_out_of_time(self, job):
        return job.time_limit and self._world.loop.now() >= self._ends_no_sooner_than(job)

    def has_had_maintenance(self, worker, since):
        windows = (each for each in self._plans.windows if each.name == worker)
        return any(each.start <= self._world.loop.now() and since < each.end + _SLACK for each in windows)

    def committed(self, process, *, adopts):
        """After a restore the leader `adopts` what was admitted earlier, which is no decision of its own."""
        held = self._world.database.postgres.rows(_HELD)
        new = [row for row in held if row.id not in self._seen]
        for row in new:
            self._seen.add(row.id)
            self._first_admitted_at.setdefault(self._tenants.jobs[row.token], row.reserved_at)
        for row in () if adopts else new:
            for window in self._known(process, row.reserved_at):
                if window.team not in (None, row.cluster_queue):
                    self._check_quota(window, row, held)

    def assigned(self, process, attempt, at):
        for window in self._known(process, at):
            if window.name == attempt.worker and self._runs_into(attempt.job, at, window):
                self._fail("P5", f"{attempt} is sent into the maintenance {window.text}", attempt.job)

    def _check_quota(self, window, row, held):
        """A Reservation within the nominal quota leaves others all of theirs, and what they borrow can be preempted."""
        job, team_cpus = self._tenants.jobs[row.token], self._world.team_cpus
        if window.cpus <= team_cpus or not self._runs_into(job, row.reserved_at, window):
            return
        moment = max(window.start, row.reserved_at)
        lasting = {
            other: each.cpus
            for each in held
            if each.cluster_queue == row.cluster_queue and each.state != "stopping"
            if (other := self._tenants.jobs[each.token]) is job or self._ends_no_sooner_than(other) > moment
        }
        if (used := sum(lasting.values())) > len(TEAMS) * team_cpus - window.cpus:
            what = f"{job} is admitted, so that its queue holds {used:g} CPUs beside Reservation {window.name}"
            self._fail("P5", what, *lasting)

    def _known(self, process, at):
        windows = (each for each in self._plans.windows if each.known_since.get(process, at) < at)
        return filter(self._plans.stands, windows)

    def _runs_into(self, job, at, window):
        return at < window.end and (window.start <= at or window.start < self._ends_no_sooner_than(job))

    def _ends_no_sooner_than(self, job):
        """By its limit, which all its admissions share."""
        since = self._first_admitted_at.get(job) or self._world.loop.now()
        return since + (timedelta(seconds=job.time_limit) if job.time_limit else _LONGEST)
