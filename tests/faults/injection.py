"""The faults of a chaos run, and the two replicas that suffer most of them."""

import json
import signal
import threading
import time
from collections import Counter, defaultdict
from contextlib import suppress
from functools import partial

from hub.sandbox import control
from hub.sandbox.layout import MANAGER, LinkMode
from tests.faults.checker import Outage
from tests.support.fleets import sabotage
from tests.support.fleets.hub_process import HubProcess
from tests.support.waiting import eventually

LOST_AFTER = 8
QUEUING_PODS = {"integrations": {"frameworks": ["batch/job", "pod"]}}
_CONFIG = QUEUING_PODS | {
    "multiKueue": {"workerLostTimeout": f"{LOST_AFTER}s", "gcInterval": "5s"},
    "auditInterval": "10s",
    "backlog": {"window": 5, "keepFinished": "1s"},
}
_PATIENCE_SECONDS = 120


class Injector:
    def __init__(self, fleet, directory, outages, other_sabotage):
        self.done = Counter()
        self.takeovers = defaultdict(list)
        """Seconds from a leader's end until the other replica leads, when nothing else was broken."""
        self._fleet, self._sandbox, self._outages = fleet, fleet.sandbox, outages
        self._order = directory / "crash.json"
        self._sabotage = other_sabotage or partial(sabotage.crash_on_order, self._order, self._sandbox.server(MANAGER))
        self._locks = {target: threading.Lock() for target in ("hub", "postgres", *self._sandbox.clusters)}
        self._disturbances = 0
        self.replicas = []
        for name in ("first", "second"):
            (directory / name).mkdir()
            self.replicas.append(HubProcess(self._sandbox, directory / name, replica=True))

    def start(self):
        self._fleet.hub.stop()  # Or it would hold the lease while the replicas start.
        for replica in self.replicas:
            replica.start(_CONFIG, until=None, sabotage=self._sabotage)
        # In a cluster a Service would send webhooks and uploads to whichever replica is up. Here a third takes them.
        self._fleet.hub.start(_CONFIG, role="api", until="serving")
        for replica in self.replicas:
            self._restart(replica)
        eventually(lambda: len(self._leader().logged("ready for work")) == len(self._sandbox.workers))

    def stop(self):
        for replica in self.replicas:
            replica.stop()

    def plan(self, count, rng):
        """Each kind of fault comes once before any comes again."""

        def deck():
            worker = partial(rng.choice, self._sandbox.workers)
            return [
                partial(self.end_leader, "kill", signal.SIGKILL),
                partial(self.end_leader, "SIGTERM", signal.SIGTERM),
                partial(self.freeze_leader, rng.uniform(1, 9)),
                partial(self.kill_postgres, rng.uniform(0, 4)),
                *(partial(self.break_link, worker(), LinkMode.CUT, seconds) for seconds in (rng.uniform(1, 5), 12)),
                partial(self.break_link, worker(), LinkMode.FROZEN, rng.uniform(2, 20)),
                partial(self.restart_api_server, rng.choice(self._sandbox.clusters)),
                *(partial(self.crash, point, rng.randrange(4)) for point in sabotage.CRASH_POINTS),
            ]

        planned = []
        while len(planned) < count:
            planned += rng.sample(cards := deck(), len(cards))
        return planned[:count]

    def end_leader(self, name, signum):
        with self._locks["hub"]:
            leader = self._leader()
            leader.signal(signum)
            self._time_takeover(name, leader)
            leader.exit_status()
            self._restart(leader)
            self.done[f"{name} of the leader"] += 1

    def freeze_leader(self, seconds):
        with self._locks["hub"]:
            leader = self._leader()
            leader.signal(signal.SIGSTOP)
            thaws_at = time.monotonic() + seconds
            if seconds > 5:
                self._time_takeover("freeze", leader)
            time.sleep(max(0, thaws_at - time.monotonic()))
            leader.signal(signal.SIGCONT)
            with suppress(AssertionError):
                eventually(lambda: not all(replica.is_leading for replica in self.replicas), 15)
            self.done["freeze of the leader"] += 1

    def crash(self, point, passes):
        with self._locks["hub"]:
            leader = self._leader()
            self._order.write_text(json.dumps({"point": point, "passes": passes}))
            leader.signal(signal.SIGUSR1)
            try:
                eventually(lambda: not leader.is_running, 10)
                self.done[f"crash {point}"] += 1
            except AssertionError:
                leader.kill()
                self.done["kill of a leader that did not reach its crash point"] += 1
            self._restart(leader)

    def kill_postgres(self, seconds):
        with self._locks["postgres"]:
            self._disturbances += 1
            control.stop_process(self._sandbox, "postgres")
            time.sleep(seconds)
            control.start_process(self._sandbox, "postgres")
            self.done["kill of Postgres"] += 1

    def break_link(self, worker, mode, seconds):
        with self._locks[worker]:
            began = time.time()
            control.set_link(self._sandbox, worker, mode)
            time.sleep(seconds)
            control.set_link(self._sandbox, worker, LinkMode.OPEN)
            self._outages.append(Outage(worker, began, time.time()))
            self.done[f"{mode} link to a worker"] += 1

    def restart_api_server(self, cluster):
        with self._locks[cluster]:
            began = time.time()
            self._disturbances += 1
            control.start_process(self._sandbox, f"{cluster}-apiserver")
            self._outages.append(Outage(cluster, began, time.time(), is_restart=True))
            self.done[f"restart of {'the manager' if cluster == MANAGER else 'a worker'}'s API server"] += 1

    def _restart(self, replica):
        """A hub that starts while the manager is down exits, and Kubernetes would start it again."""

        def is_up():
            if not replica.is_running:
                replica.start(_CONFIG, until=None, sabotage=self._sabotage)
            return replica.logged("leading") or replica.logged("standing by")

        eventually(is_up, _PATIENCE_SECONDS)

    def _leader(self):
        return eventually(lambda: next((each for each in self.replicas if each.is_leading), None), _PATIENCE_SECONDS)

    def _time_takeover(self, kind, leader):
        calm = not any(self._locks[target].locked() for target in ("postgres", MANAGER))
        began, disturbances = time.monotonic(), self._disturbances
        (other,) = (replica for replica in self.replicas if replica is not leader)
        eventually(lambda: other.is_leading, _PATIENCE_SECONDS)
        if calm and disturbances == self._disturbances:
            self.takeovers[kind].append(time.monotonic() - began)
