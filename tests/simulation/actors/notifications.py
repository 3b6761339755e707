"""Two receivers of notifications, and who chooses them. One fails in every way, and its Secret goes missing.

Red's LocalQueue chooses for its jobs, and blue's jobs choose for themselves.
"""

import asyncio
import base64
import json

from hub.api import keys, resources
from hub.api.extensions.receivers import Answer
from tests.simulation.world import HOME, TEAMS

RECEIVERS = ("flaky", "steady")
SETTINGS = {"notifications": {"workerReceivers": RECEIVERS, "workerDownAfter": "3s", "timeout": "2s"}}
_ANSWERS = (Answer(500, "error"), Answer(404, "not found"), Answer(429, "busy", 4), Answer(None, "no connection"))


def choice(events, receivers=RECEIVERS):
    return {keys.NOTIFY: ",".join(receivers), keys.NOTIFY_ON: events}


class Receivers:
    def __init__(self, world, tenants=None):
        """Without `tenants` nobody chooses them."""
        self.received = {name: {} for name in RECEIVERS}
        """The bodies that each has taken, by their ids."""
        self.requests = {name: [] for name in RECEIVERS}
        """When each was asked."""
        self.fixed_answer = None
        """Of the flaky one."""
        self._world = world
        self._random = world.random
        self._failing_share = world.random.choice((0.2, 0.5, 1)) if tenants else 0
        world.receivers = self
        self.declare_missing()
        if tenants:
            self._choose(tenants)

    def _choose(self, tenants):
        for team in TEAMS:
            self.annotate("clusterqueues", ("", team), choice("budget"))
            events = "ended,each-job,waiting=2s,budget" if team == "red" else "budget"
            self.annotate("localqueues", (team, "queue"), choice(events))

        def choose_for_itself(job, manifest):
            if job.namespace == "blue":
                manifest["metadata"]["annotations"] = choice("ended,waiting=2s")

        tenants.on_new_job = choose_for_itself

    def annotate(self, plural, key, annotations):
        self._world.manager.api.patch(plural, key, {"metadata": {"annotations": annotations}})

    def declare_missing(self):
        for name in (name for name in RECEIVERS if not self._world.manager.api.get("secrets", (HOME, name))):
            data = {"url": base64.b64encode(f"https://{name}.invalid".encode()).decode()}
            self._world.manager.add(resources.SECRETS, name, HOME, type=keys.RECEIVER, data=data)

    async def work(self, seconds):
        await asyncio.sleep(self._random.uniform(0, seconds / 2))
        self._world.manager.api.delete("secrets", (HOME, "flaky"))
        self._world.tell("admin", "deletes the Secret of the flaky receiver")
        await asyncio.sleep(self._random.uniform(0, seconds / 2))
        self.declare_missing()

    async def mend(self):
        self._failing_share = 0
        self.declare_missing()

    async def post(self, process, address, notification_id, body):
        name = address.url.removeprefix("https://").removesuffix(".invalid")
        self.requests[name].append(self._world.loop.time())
        await asyncio.sleep(self._random.uniform(0, 0.1))
        if name == "flaky" and self.fixed_answer:
            return self.fixed_answer
        fails = name == "flaky" and self._random.random() < self._failing_share
        if fails and self._random.random() < 0.6:
            return self._random.choice(_ANSWERS)
        if process.is_alive and not (fails and self._random.random() < 0.5):
            self.received[name][notification_id] = taken = json.loads(body)
            self._world.tell(name, f"hears: {taken['text'][:150]}")
        # One that hangs may have taken it or not.
        await asyncio.sleep(60 if fails else self._random.uniform(0, 0.1))
        return Answer(200, "OK")
