"""Changes to a hub, made in its own process before it starts. The product has no switch for any of them."""

import asyncio
import gc
import json
import os
import signal
from collections import Counter
from dataclasses import replace

from hub.api.resources import JOBS, Key
from hub.controllers.cycle.staging import Staging
from hub.controllers.dispatch.steps import job_creation
from hub.controllers.leader.term import Term
from hub.controllers.workers import token_renewal
from hub.errors import DatabaseError
from hub.jobs.job import Job
from hub.jobs.pods.pod_sets import PodSet, PodSetSpec
from hub.kube import client
from hub.kube.http import connection
from hub.kube.informer import Informer
from hub.lifecycle.transitions import state_machine
from hub.lifecycle.workers.outage import Outage
from hub.scheduling.planning import calendar
from hub.store import migrate
from hub.store.state import workloads

CRASH_POINTS = [f"{when} {what}" for what in ("commit", "manager call", "worker call") for when in ("before", "after")]


def _die():
    os.kill(os.getpid(), signal.SIGKILL)


def die_after_a_delete():
    delete = client.Cluster.delete

    async def fatal(*arguments, **options):
        await delete(*arguments, **options)
        _die()

    client.Cluster.delete = fatal


def shorten_deadlines():
    client.WATCH_SECONDS = 1
    client.CALL_SECONDS = connection.CALL_SECONDS = 3


def stall_the_first_watch_on_jobs():
    follow, stalled = Informer.follow_forever, []

    async def following(self):
        if self.resource == JOBS and not stalled:
            stalled.append(self)
            await asyncio.Future()
        await follow(self)

    Informer.follow_forever = following


def lose_the_database_while_stopping():
    run = Term.run

    async def running(self):
        try:
            await run(self)
        finally:
            raise DatabaseError("the server has gone")

    Term.run = running


def migrate_with(scripts):
    migrate.shipped = lambda folder: scripts


def fail_by_label():
    """A job's label `fails` names a stage, which then raises for it as for a bug that nobody has found yet."""

    def failing(stage, owner, name, labels_of):
        original = getattr(owner, name)

        def patched(*arguments):
            if labels_of(*arguments).get("fails") == stage:
                raise ZeroDivisionError(f"a bug in {stage}")
            return original(*arguments)

        setattr(owner, name, patched)

    latest, step = {}, state_machine.step

    def stepping(workload, seen, now):
        latest[workload.key] = labels = seen.job.meta.labels if seen.job else {}
        if labels.get("fails") == "resting":
            return replace(workload, arrival=workload.arrival + 1)
        return step(workload, seen, now)

    state_machine.step = stepping
    failing("parsing", Job, "of", lambda kind, job: job["metadata"].get("labels", {}) if "spec" in job else {})
    failing("stepping", state_machine, "step", lambda workload, seen, now: seen.job.meta.labels if seen.job else {})
    failing("scheduling", calendar, "assign", lambda snapshot, fleet, shape, place: latest[place.key])
    failing("encoding", workloads, "_workload_row", lambda each: each.labels if each.demand.pod_sets else {})
    failing("acting", job_creation, "remote_job", lambda job, *_: job.meta.labels)


def fail_the_first_term():
    run = Term.run

    async def failing(self):
        Term.run = run
        raise ZeroDivisionError("a bug that belongs to no workload")

    Term.run = failing


def count_on_order(file, namespace):
    """After SIGUSR1 it writes how much of that namespace's jobs it still has in memory."""

    def is_theirs(each):
        if isinstance(each, Key):
            return each.namespace == namespace and each.name.startswith("job-")
        if isinstance(each, PodSetSpec):
            return namespace.encode() in each.template
        return isinstance(each, PodSet) and namespace in repr(each.constraints)

    def count(*_):
        gc.collect()
        file.write_text(json.dumps(Counter(type(each).__name__ for each in gc.get_objects() if is_theirs(each))))

    signal.signal(signal.SIGUSR1, count)


def renew_tokens_at_once():
    token_renewal.LOOK_SECONDS, token_renewal.RENEWAL_AGE = 3, 0


def give_up_workers_at_once():
    Outage.gives_up = lambda self, policy: True


def crash_on_order(order_file, manager):
    """After SIGUSR1 it dies at the point that the file names, once it has passed it as often as the file says."""
    order = {}
    signal.signal(signal.SIGUSR1, lambda *_: order.update(json.loads(order_file.read_text())))

    def passing(point):
        if order.get("point") == point:
            order["passes"] -= 1
            if order["passes"] < 0:
                _die()

    save, commit, send = workloads.save, Staging.commit, client.Cluster._send

    async def saving(transaction, changes, *rest):
        await save(transaction, changes, *rest)
        if changes:
            passing("before commit")

    async def committing(self, policy):
        if (result := await commit(self, policy)).changes:
            passing("after commit")
        return result

    async def sending(self, method, path, *rest, **named):
        is_write = method != "GET" and not path.endswith("accessreviews")
        what = "manager call" if self.server == manager else "worker call"
        passing(is_write and f"before {what}")
        response = await send(self, method, path, *rest, **named)
        passing(is_write and f"after {what}")
        return response

    workloads.save, Staging.commit, client.Cluster._send = saving, committing, sending
