"""Submits jobs while it breaks things. The seed fixes the jobs and the faults, though not how they interleave."""

import pickle
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from statistics import median

from hub.api import keys, resources
from hub.api.resources import CLUSTER_QUEUES, JOBS, PODS, WORKLOADS
from tests.faults import checker
from tests.faults.checker import Way
from tests.faults.injection import LOST_AFTER, Injector
from tests.faults.job_record import JobRecord
from tests.faults.submitter import PATIENCE_SECONDS, Planned, Submitter, plan
from tests.support.actors.kube import RefusedError, is_true
from tests.support.waiting import eventually

QUOTAS = {"steady": 24, "contested": 8}
_MOST_UNFINISHED = 100
_FAULTS_AT_ONCE = 2
_RESULTS = {"succeeded": "Complete", "failed": "Failed", "deleted": "Deleted"}


class Chaos:
    def __init__(self, fleet, team, directory, seed, sabotage=None):
        self.history = checker.History(QUOTAS, LOST_AFTER)
        self.injector = Injector(fleet, directory, self.history.outages, sabotage)
        self.submitter = Submitter(fleet, team.name, directory, self.history)
        self._fleet, self._team, self._rng = fleet, team, random.Random(seed)
        self._ended = 0
        self._waits = Counter()
        self._jobs = JobRecord(fleet.sandbox, team.name)
        self._saved = directory / "history.pickle"

    def __enter__(self):
        team = self._team
        for name, cpu in QUOTAS.items():
            preemption = {"withinClusterQueue": "LowerPriority" if name == "contested" else "Never"}
            team.queue({"cpu": cpu}, name=name, preemption=preemption)
            for worker in self._fleet.sandbox.queued_workers:
                team.queue({"cpu": cpu}, name=name, on=self._fleet.workers[worker])
        team.make(resources.WORKLOAD_PRIORITY_CLASSES, value=100)
        with ExitStack() as stack:
            for part in (self._jobs, self.injector):
                stack.callback(part.stop)
                part.start()
            stack.enter_context(self.submitter)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def run(self, jobs, faults):
        """Each fault begins once its share of the jobs has been submitted."""
        planned = self.injector.plan(faults, self._rng)
        self._preempt_a_group()
        with ThreadPoolExecutor(_FAULTS_AT_ONCE) as pool:
            begun = []
            for together in plan(jobs - len(self.history.submitted), self._rng):
                number = len(self.history.submitted)
                while len(begun) < faults and number + len(together) > (len(begun) + 0.5) * jobs / (faults + 1):
                    with self._spent_on("earlier faults"):
                        eventually(lambda: sum(not each.done() for each in begun) < _FAULTS_AT_ONCE, PATIENCE_SECONDS)
                    begun.append(pool.submit(planned[len(begun)]))
                with self._spent_on("earlier jobs"):
                    self._wait_for_room(number)
                with self._spent_on(f"submitting {together[0].job.way}"):
                    self.submitter.submit(together)
            for each in begun:
                each.result()

    def _preempt_a_group(self):
        """By chance alone, a short run would seldom evict a Pod. The first faults then meet its replacements."""
        member = checker.Submission("contested", 2, 0, "Requeue", True, way=Way.GROUP, group="first-group")
        self.submitter.submit([Planned(name, member, 8) for name in ("member0", "member1")])
        eventually(lambda: checker.read_runs(self._fleet.sandbox, self._team.name))
        rival = checker.Submission("contested", QUOTAS["contested"], 0, "Requeue", False)
        self.submitter.submit([Planned("rival", rival, 0, is_urgent=True)])

    @contextmanager
    def _spent_on(self, what):
        began = time.monotonic()
        yield
        self._waits[what] += time.monotonic() - began

    def _wait_for_room(self, submitted):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while submitted - self._ended >= _MOST_UNFINISHED:
            assert time.monotonic() < deadline, f"no progress with {submitted - self._ended} jobs unfinished"
            time.sleep(1)
            self._count_ended()

    def _count_ended(self):
        runs = checker.read_runs(self._fleet.sandbox, self._team.name)
        self._ended = len({run.job for run in runs if run.exit not in (None, checker.KILLED)})

    def settle(self):
        """Waits until all is over, or for longer than any backoff. Then it gathers what the checker needs."""
        history, deadline = self.history, time.monotonic() + PATIENCE_SECONDS
        while True:
            self._count_ended()
            late = time.monotonic() > deadline
            if late or self._ended == len(history.submitted):
                self._read_results()
                history.leftovers = self._leftovers()
                if late or (all(map(history.results.get, history.submitted)) and not history.leftovers):
                    break
            time.sleep(1)
        history.runs = checker.read_runs(self._fleet.sandbox, self._team.name, self._jobs.lifetimes)
        self._saved.write_bytes(pickle.dumps(history))  # For a closer look at a run that fails.
        return history

    def _read_results(self):
        """Those of Pods come from their owner."""
        history, namespace = self.history, self._team.name
        for job in self._fleet.manager.list(JOBS, namespace):
            if history.submitted[name := job["metadata"]["name"]].way is Way.JOB:
                history.results[name] = next((type_ for type_ in ("Complete", "Failed") if is_true(job, type_)), None)
        states = "SELECT job_name, array_agg(state) AS states FROM report.workloads WHERE namespace = %s GROUP BY 1"
        for row in self._fleet.sql(states, namespace):
            if (job := history.submitted.get(row["job_name"])) and job.way is Way.BACKLOG:
                # A job that was created twice has two results, which the checker takes for a wrong one.
                results = [_RESULTS.get(state) for state in row["states"]]
                history.results[row["job_name"]] = " and ".join(results) if all(results) else None

    def _leftovers(self):
        fleet, namespace, left = self._fleet, self._team.name, []
        for name, worker in fleet.workers.items():
            for kind in (JOBS, PODS, WORKLOADS):
                with suppress(RefusedError):  # A plain worker has no Workloads.
                    left += [f"{kind.kind} {_described(x)} on {name}" for x in worker.list(kind, namespace)]
        left += [f"Pod {_described(pod)} on the manager" for pod in fleet.manager.list(PODS, namespace)]
        expired = fleet.manager.list(JOBS, namespace, labelSelector=keys.SUBMISSION)
        left += [f"Job {job['metadata']['name']} of the backlog on the manager" for job in expired]
        waiting = fleet.sql("SELECT job_name FROM report.backlog WHERE namespace = %s", namespace)
        left += [f"{row['job_name']} in the backlog" for row in waiting]
        for workload in fleet.manager.list(WORKLOADS, namespace):
            if workload["metadata"].get("finalizers") or not is_true(workload, "Finished"):
                left.append(f"open Workload {workload['metadata']['name']}")
        queues = (fleet.manager.get(CLUSTER_QUEUES, f"{namespace}-{queue}") for queue in QUOTAS)
        return left + [f"quota in {q['metadata']['name']}" for q in queues if q["status"]["reservingWorkloads"]]

    def summary(self, seconds):
        history, injector = self.history, self.injector
        repeated = [name for name, runs in checker.by_job(history).items() if len({r.attempt for r in runs}) > 1]
        moved = sum(not history.submitted[name].preemptible for name in repeated)
        lines = [
            f"{len(history.submitted)} jobs and {injector.done.total()} faults in {seconds:.0f} s",
            *(f"  {count:4} {fault}" for fault, count in sorted(injector.done.items())),
            f"seconds of waiting for: { {what: round(seconds) for what, seconds in self._waits.most_common()} }",
            f"by way: {dict(Counter(str(job.way) for job in history.submitted.values()))}",
            f"Pods that were evicted and replaced: {len(history.deleted)}",
            f"pods by worker: {dict(Counter(run.worker for run in history.runs))}",
            f"ran more than once: {len(repeated) - moved} preemptible jobs, and {moved} others",
            f"pods that a worker's Job controller made twice: {len(checker.repeats(history))}",
            *(
                f"takeover after {kind}: median {median(times):.1f} s, longest {max(times):.1f} s, of {len(times)}"
                for kind, times in sorted(injector.takeovers.items())
            ),
            f"violations: {len(checker.violations(history))}",
        ]
        return "\n".join(lines)


def _described(leftover):
    """The sandbox is gone by the time that someone reads this."""
    metadata = leftover["metadata"]
    deleted, finalizers = metadata.get("deletionTimestamp"), metadata.get("finalizers")
    return f"{metadata['name']} (deleted: {deleted}, finalizers: {finalizers})"
