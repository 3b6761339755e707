"""The jobs of a chaos run, and the four ways in which they reach the hub."""

import time
from typing import NamedTuple

import requests
import yaml

from hub.api import keys
from hub.api.resources import JOBS, PODS
from hub.sandbox.layout import MANAGER
from tests.faults.checker import Submission, Way
from tests.faults.pod_owner import PodOwner
from tests.support.actors.kube import Kube, RefusedError
from tests.support.fleets import queued_pods
from tests.support.objects import manifests
from tests.support.waiting import eventually

PATIENCE_SECONDS = 400
# How often each comes in a round, and how many jobs or Pods it then has.
_ROUND = {Way.JOB: (22, [1]), Way.BACKLOG: (1, range(8, 17)), Way.POD: (6, [1]), Way.GROUP: (2, [2, 3])}

# Nearly all of its queue's quota, so that it preempts whatever runs there.
_URGENT_CPUS = 7


class Planned(NamedTuple):
    name: str
    job: Submission
    seconds: int
    is_urgent: bool = False


def plan(count, rng):
    """Lists of jobs that are submitted together. Each Pod of a group counts as a job."""
    number = 0
    while True:
        ways = [way for way, (times, _) in _ROUND.items() for _ in range(times)]
        for way in rng.sample(ways, len(ways)):
            names = [f"job{each}" for each in range(number, min(count, number + rng.choice(_ROUND[way][1])))]
            if not names:
                return
            number += len(names)
            yield _group(names, rng) if way is Way.GROUP else [_job(name, way, rng) for name in names]


def _job(name, way, rng):
    is_pod = way in (Way.POD, Way.GROUP)
    contested = rng.random() < (0.4 if is_pod else 0.15)
    urgent = contested and rng.random() < (0.1 if is_pod else 0.4)
    job = Submission(
        queue="contested" if contested else "steady",
        cpu=_URGENT_CPUS if urgent and way is not Way.GROUP else rng.choice([1, 1, 2]),
        exit=int(rng.random() < 0.05),
        policy=rng.choice(["Requeue", "Requeue", "Requeue", "Wait"]),
        preemptible=contested and not urgent,
        way=way,
    )
    return Planned(name, job, _seconds(job, rng), urgent)


def _group(names, rng):
    """None of its Pods fails, since the group would wait for a replacement that does not."""
    first = _job(names[0], Way.GROUP, rng)
    job = first.job._replace(exit=0, group=f"group-of-{first.name}")
    return [Planned(name, job, _seconds(job, rng), first.is_urgent) for name in names]


def _seconds(job, rng):
    """One that may be preempted stays for long enough."""
    seconds = rng.choices([0, 1, 3, 15], [50, 35, 13, 2])[0]
    return max(seconds, 3) if job.preemptible else seconds


class Submitter:
    def __init__(self, fleet, namespace, directory, history):
        self._fleet, self._namespace, self._history = fleet, namespace, history
        self._file = directory / "jobs.yaml"
        self._manager = Kube(fleet.sandbox, MANAGER)
        self._pod_owner = PodOwner(fleet.sandbox, namespace, history)

    def __enter__(self):
        self._pod_owner.start()
        return self

    def __exit__(self, *_):
        self._pod_owner.stop()
        self._manager.__exit__()

    def submit(self, together):
        """Tries until they are accepted."""
        self._history.submitted |= {each.name: each.job._replace(at=time.time()) for each in together}
        made = [self._manifest(each, len(together)) for each in together]
        match together[0].job.way:
            case Way.JOB:
                self._create(JOBS, made[0])
            case Way.BACKLOG:
                self._send_to_backlog(made)
            case Way.POD | Way.GROUP:
                for pod in made:
                    self._create(PODS, pod)
                self._pod_owner.adopt(made)

    def _manifest(self, planned, size):
        name, job, seconds, is_urgent = planned
        labels = {keys.PRIORITY_CLASS: self._namespace} if is_urgent else {}
        annotations = {keys.ON_WORKER_LOST: job.policy}
        if job.group:
            labels[keys.POD_GROUP_NAME], annotations[keys.POD_GROUP_COUNT] = job.group, str(size)
        make = queued_pods.pod if job.way in (Way.POD, Way.GROUP) else manifests.job
        command = f"sleep {seconds}; exit {job.exit}"
        manifest = make(name, self._namespace, command, queue=job.queue, requests={"cpu": job.cpu}, labels=labels)
        manifest["metadata"]["annotations"] = annotations
        return manifest

    def _create(self, resource, manifest):
        def accepted():
            try:
                return self._manager.create(resource, manifest)
            except RefusedError as error:
                return error.code == 409
            except requests.RequestException:
                return False

        eventually(accepted, PATIENCE_SECONDS)

    def _send_to_backlog(self, jobs):
        """A submission that a fault has broken off is repeated, which must not make any job twice."""
        self._file.write_text(yaml.safe_dump_all(jobs))
        eventually(lambda: self._fleet.run("submit", "-f", self._file), PATIENCE_SECONDS)
