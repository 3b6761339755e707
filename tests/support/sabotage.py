"""Changes to a hub, made in its own process before it starts. The product has no switch for any of them."""

import asyncio
import json
import os
import signal

from hub.api.resources import JOBS
from hub.controllers.ledger import Ledger
from hub.controllers.term import Term
from hub.errors import DatabaseError
from hub.kube import client
from hub.kube.informer import Informer
from hub.lifecycle.outage import Outage
from hub.store import migrate, workloads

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
    client.WATCH_SECONDS, client.CALL_SECONDS = 1, 3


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

    save, commit, send = workloads.save, Ledger.commit, client.Cluster._send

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

    workloads.save, Ledger.commit, client.Cluster._send = saving, committing, sending
