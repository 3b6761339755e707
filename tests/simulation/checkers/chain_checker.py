"""Checks that no job passes its dependencies or its submission's cap. These count under P5."""

from collections import Counter

from tests.simulation.actors.pod_owners import TOKEN

_OUT_OF_LINE = ("suspended", "inadmissible", "deleted")
_CAPS = "SELECT name, max_running FROM hub.submissions"
_WITH_QUOTA = f"""
    SELECT w.labels ->> '{TOKEN}' AS token, r.id FROM hub.reservations r JOIN hub.workloads w ON w.id = r.workload_id
    WHERE r.released_at IS NULL ORDER BY r.id"""


class ChainChecker:
    def __init__(self, world, chains, fail):
        self.was_restored = False
        self._steps = chains.steps
        self._fail = fail
        self._rows = world.database.postgres.rows
        self._results = {}
        """By job. A restore does not undo that it has ended."""
        self._out_of_time = set()
        self._recorded = set()
        self._reservations = set()
        self._allowed = {}
        """By submission: its highest cap since the last admission, which a cycle that was under way may still use."""
        chains.on_unmet = self._unmet

    def transition(self, job, row):
        self._recorded.add(job)
        if row.state in ("succeeded", "failed"):
            self._results[job] = row.state
        if row.reason == "DeactivatedDueToMaximumExecutionTimeExceeded":
            self._out_of_time.add(job)
        if (step := self._steps.get(job.token)) is None or row.state in _OUT_OF_LINE:
            return
        for earlier in (each for each in step.after if not self._has_succeeded(each)):
            self._fail("P5", f"{job} is {row.state} before {earlier} has succeeded", job, *earlier.jobs)
        for earlier in (each for each in step.after_any if not self._has_ended(each)):
            self._fail("P5", f"{job} is {row.state} before {earlier} has ended", job, *earlier.jobs)

    def committed(self):
        caps = {row.name: row.max_running or 1000 for row in self._rows(_CAPS)}
        self._allowed = {name: max(cap, self._allowed.get(name, 0)) for name, cap in caps.items()}
        with_quota = self._rows(_WITH_QUOTA)
        new = [row for row in with_quota if row.id not in self._reservations]
        self._reservations.update(row.id for row in new)
        # After a restore, the hub adopts whatever runs.
        if not new or self.was_restored:
            return
        counts = Counter(self._steps.get(row.token) for row in with_quota)
        for step in dict.fromkeys(self._steps.get(row.token) for row in new):
            if step and counts[step] > (cap := self._allowed.get(step.name, 1000)):
                self._fail("P5", f"{counts[step]} jobs of {step} have quota, under a cap of {cap}", step, *step.jobs)
        self._allowed = caps

    def _has_succeeded(self, step):
        # A restore of the manager has taken it before the hub saw it, so nothing is left to say that it was there.
        if step.earlier_run and step.jobs[0].is_withdrawn and step.jobs[0] not in self._recorded:
            return self._has_succeeded(step.earlier_run)
        return all(self._results.get(job) == "succeeded" for job in step.jobs)

    def _has_ended(self, step):
        return all(job in self._results or self._is_cut_short(job) for job in step.jobs) or self._is_behind_a_failure(
            step
        )

    def _has_failed(self, step):
        return any(self._results.get(job) == "failed" or self._is_cut_short(job) for job in step.jobs)

    def _is_cut_short(self, job):
        return job.is_withdrawn or job in self._out_of_time

    def _is_behind_a_failure(self, step):
        return any(self._has_failed(each) for each in _upstream(step, lambda each: each.after))

    def _unmet(self, job, reason):
        """The hub says that it can never start. A restore can take any job's history away."""
        upstream = _upstream(self._steps[job.token], lambda each: each.after + each.after_any)
        causes = {
            "DependencyFailed": self._is_behind_a_failure(self._steps[job.token]),
            "DependencyNotFound": any(job.is_withdrawn for each in upstream for job in each.jobs),
            "DependencyCycle": any(each.is_in_a_cycle for each in upstream),
        }
        if not (causes[reason] or self.was_restored):
            self._fail("P6", f"{job} waits as {reason}, for which nothing gave cause", job)


def _upstream(step, earlier_of):
    found = list(earlier_of(step))
    for each in found:
        found += [earlier for earlier in earlier_of(each) if earlier not in found]
    return found
