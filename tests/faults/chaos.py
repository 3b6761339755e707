"""Submits jobs while it breaks things. The seed fixes the jobs and the faults, though not how they interleave."""

import pickle
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from statistics import median

import requests

from hub.api import keys, resources
from hub.api.resources import CLUSTER_QUEUES, JOBS, PODS, WORKLOADS
from hub.sandbox.layout import MANAGER
from tests.faults import checker
from tests.faults.injection import LOST_AFTER, Injector
from tests.faults.job_record import JobRecord
from tests.support import manifests
from tests.support.kube import Kube, RefusedError, is_true
from tests.support.waiting import eventually

QUOTAS = {"steady": 24, "contested": 8}
_MOST_UNFINISHED = 100
_FAULTS_AT_ONCE = 2
_SETTLE_SECONDS = 400


class Chaos:
    def __init__(self, fleet, team, directory, seed, sabotage=None):
        self.history = checker.History(QUOTAS, LOST_AFTER)
        self.injector = Injector(fleet, directory, self.history.outages, sabotage)
        self._fleet, self._team, self._rng = fleet, team, random.Random(seed)
        self._ended = 0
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
        self._jobs.start()
        self.injector.start()
        return self

    def __exit__(self, *_):
        self._jobs.stop()
        self.injector.stop()

    def run(self, jobs, faults):
        """Each fault begins once its share of the jobs has been submitted."""
        planned = self.injector.plan(faults, self._rng)
        with ThreadPoolExecutor(_FAULTS_AT_ONCE) as pool, Kube(self._fleet.sandbox, MANAGER) as manager:
            begun = []
            for number in range(jobs):
                while len(begun) < faults and number >= (len(begun) + 0.5) * jobs / (faults + 1):
                    eventually(lambda: sum(not each.done() for each in begun) < _FAULTS_AT_ONCE, _SETTLE_SECONDS)
                    begun.append(pool.submit(planned[len(begun)]))
                self._wait_for_room(number)
                self.submit(manager, f"job{number}", *self._next_job())
            for each in begun:
                each.result()

    def _next_job(self):
        rng = self._rng
        contested = rng.random() < 0.15
        urgent = contested and rng.random() < 0.3
        job = checker.Submission(
            queue="contested" if contested else "steady",
            cpu=rng.choice([1, 1, 2]),
            exit=int(rng.random() < 0.05),
            policy=rng.choice(["Requeue", "Requeue", "Requeue", "Wait"]),
            preemptible=contested and not urgent,
            at=time.time(),
        )
        return job, rng.choices([0, 1, 3, 15], [50, 35, 13, 2])[0], urgent

    def submit(self, manager, name, job, seconds, urgent=False):
        labels = {keys.PRIORITY_CLASS: self._team.name} if urgent else {}
        command, cpu = f"sleep {seconds}; exit {job.exit}", {"cpu": job.cpu}
        manifest = manifests.job(name, self._team.name, command, queue=job.queue, requests=cpu, labels=labels)
        manifest["metadata"]["annotations"] = {keys.ON_WORKER_LOST: job.policy}
        self.history.submitted[name] = job

        def accepted():
            try:
                return manager.create(JOBS, manifest)
            except RefusedError as error:
                return error.code == 409
            except requests.RequestException:
                return False

        eventually(accepted, _SETTLE_SECONDS)

    def _wait_for_room(self, submitted):
        deadline = time.monotonic() + _SETTLE_SECONDS
        while submitted - self._ended >= _MOST_UNFINISHED:
            assert time.monotonic() < deadline, f"no progress with {submitted - self._ended} jobs unfinished"
            time.sleep(1)
            self._count_ended()

    def _count_ended(self):
        runs = checker.read_runs(self._fleet.sandbox, self._team.name)
        self._ended = len({run.job for run in runs if run.exit not in (None, checker.KILLED)})

    def settle(self):
        """Waits until all is over, or for longer than any backoff. Then it gathers what the checker needs."""
        history, deadline = self.history, time.monotonic() + _SETTLE_SECONDS
        while True:
            self._count_ended()
            late = time.monotonic() > deadline
            if late or self._ended == len(history.submitted):
                history.results, history.leftovers = self._results(), self._leftovers()
                if late or (all(history.results.values()) and not history.leftovers):
                    break
            time.sleep(1)
        history.runs = checker.read_runs(self._fleet.sandbox, self._team.name, self._jobs.lifetimes)
        self._saved.write_bytes(pickle.dumps(history))  # For a closer look at a run that fails.
        return history

    def _results(self):
        return {
            job["metadata"]["name"]: next((type_ for type_ in ("Complete", "Failed") if is_true(job, type_)), None)
            for job in self._fleet.manager.list(JOBS, self._team.name)
        }

    def _leftovers(self):
        fleet, namespace, left = self._fleet, self._team.name, []
        for name, worker in fleet.workers.items():
            for kind in (JOBS, PODS, WORKLOADS):
                with suppress(RefusedError):  # A plain worker has no Workloads.
                    left += [f"{kind.kind} {x['metadata']['name']} on {name}" for x in worker.list(kind, namespace)]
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
            f"pods by worker: {dict(Counter(run.worker for run in history.runs))}",
            f"ran more than once: {len(repeated) - moved} preemptible jobs, and {moved} others",
            *(
                f"takeover after {kind}: median {median(times):.1f} s, longest {max(times):.1f} s, of {len(times)}"
                for kind, times in sorted(injector.takeovers.items())
            ),
            f"violations: {len(checker.violations(history))}",
        ]
        return "\n".join(lines)
