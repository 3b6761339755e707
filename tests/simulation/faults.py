"""The faults. Each is a function that breaks something, and arranges for it to be mended."""

import asyncio
from functools import partial

import aiohttp

from hub.api import keys
from tests.simulation.checkers.pod_checker import copies_on
from tests.simulation.infrastructure.api_server import condition, is_deleting, key_of, label
from tests.simulation.infrastructure.network import Fate, Trouble
from tests.simulation.world import LOST_SECONDS, ORIGIN

POINTS = [
    "before a commit",
    "after a commit",
    *(f"{when} a write to {where}" for when in ("before", "during", "after") for where in ("the manager", "a worker")),
]
_MIXED = tuple(fate for fate in Fate if fate not in (Fate.UNAUTHORIZED, Fate.FORBIDDEN))
_OUTAGES = (Fate.UNREACHABLE, Fate.LOST, Fate.UNAUTHORIZED, Fate.FORBIDDEN, Fate.FAILED)

OF_REPLICAS = ("crash", "crash_at_a_point", "terminate", "freeze", "freeze_at_a_point", "cut_off_the_leader")
OF_THE_DATABASE = ("database_restart", "slow_database", "lost_commit_answers")
OF_THE_MANAGER = ("manager_outage", "flaky_manager", "manager_watches")
OF_WORKERS = ("worker_outage", "flaky_worker", "late_writes", "worker_watches")
ON_WORKERS = ("remote_job_deleted", "evicted_by_worker", "smaller_offer")
RESTORES = ("database_restore", "manager_restore")
KINDS = (*OF_REPLICAS, *OF_THE_DATABASE, *OF_THE_MANAGER, *OF_WORKERS, *ON_WORKERS, *RESTORES)


def chosen_kinds(random):
    """Each seed has only some, so that those meet more often.

    The database and the manager are each other's backup, so no seed restores both.
    """
    if random.random() < 0.15:
        return [*OF_WORKERS, *ON_WORKERS]
    left_out = random.choice(RESTORES)
    return random.sample([kind for kind in KINDS if kind != left_out], random.randint(3, 10))


class Faults:
    def __init__(self, world, checker):
        self.count = 0
        self.lasting = 0
        """How many have not been mended yet."""
        self._world = world
        self._checker = checker
        self._random = world.random
        self._network = world.network
        self._snapshot = None

    async def inject(self, kinds, count, seconds):
        """That many in about that time. One that finds nothing to break does not count."""
        for _ in range(20 * count):
            if self.count >= count:
                break
            await asyncio.sleep(self._random.uniform(0, 2) * seconds / count)
            for kind in self._random.sample(kinds, len(kinds)):
                if getattr(self, kind)() is not False:
                    break
        for process in self._world.replicas:
            process.traps.clear()

    def _begin(self, telling, seconds=0, mend=lambda: None, *, reaches_all=True):
        """Unless it `reaches_all`, the calm team must not notice it."""

        def end():
            self.lasting -= 1
            mend()
            if seconds:
                self._world.tell("fault", f"over: {telling}")

        self.count += 1
        self.lasting += 1
        if reaches_all:
            self._checker.hub_is_troubled(seconds)
        self._world.tell("fault", telling + (f", for {seconds:.1f} s" if seconds else ""))
        self._world.later(seconds, end)

    def _seconds(self):
        """Mostly short. Now and then it outlasts the time-out for a lost worker."""
        span = (LOST_SECONDS, 2.5 * LOST_SECONDS) if self._random.random() < 0.25 else (0.2, 6)
        return self._random.uniform(*span)

    # Replicas

    def _victim(self):
        running = [process for process in self._world.replicas if not (process.is_frozen or process.task.cancelling())]
        return self._world.leader if self._world.leader in running else next(iter(running), None)

    def crash(self, process=None, where=""):
        if (process := process or self._victim()) is None:
            return False
        process.kill()
        return self._begin(f"{process.name} crashes{where}", self._random.uniform(0.1, 3), self._world.start_replica)

    def terminate(self):
        if (process := self._victim()) is None:
            return False
        process.traps.clear()
        process.task.cancel()
        return self._begin(f"{process.name} gets SIGTERM", self._random.uniform(0.1, 3), self._world.start_replica)

    def freeze(self, process=None, where=""):
        if (process := process or self._victim()) is None or process.is_frozen:
            return False
        process.is_frozen = True
        return self._begin(f"{process.name} freezes{where}", self._seconds(), partial(self._world.loop.thaw, process))

    def crash_at_a_point(self):
        return self._set_trap(self.crash)

    def freeze_at_a_point(self):
        return self._set_trap(self.freeze)

    def _set_trap(self, fault):
        """It counts as a fault once it springs."""
        if (process := self._victim()) is None:
            return False
        point = self._random.choice(POINTS)
        process.traps[point] = partial(fault, process, f" {point}")
        return None

    def cut_off_the_leader(self):
        if (process := self._victim()) is None:
            return False
        return self._outage(self._random.choice([self._world.manager, *self._world.shared_workers]), process)

    # The database

    def database_restart(self):
        database = self._world.database
        if database.is_down:
            return False
        database.is_down = True
        database.restart()
        return self._begin("the database is down", self._seconds(), partial(setattr, database, "is_down", False))

    def slow_database(self):
        self._world.database.slowness = self._random.choice((0.02, 0.1, 0.4))
        self._begin("the database is slow", self._seconds(), partial(setattr, self._world.database, "slowness", 0))

    def lost_commit_answers(self):
        self._world.database.lost_answers = 0.3
        mend = partial(setattr, self._world.database, "lost_answers", 0)
        self._begin("answers to commits get lost", self._random.uniform(0.2, 6), mend)

    def database_restore(self):
        database, is_empty = self._world.database, self._random.random() < 0.25
        if not database.is_idle:
            return False
        dump = database.postgres.empty if is_empty else database.postgres.dump()
        backup = self._checker.backup(is_empty=is_empty)

        def restore():
            database.restart()
            database.postgres.load(dump)
            # As in a new database, which has another oid.
            database.postgres.run("UPDATE hub.settings SET value = 'elsewhere' WHERE name = 'backlog home'")
            self._checker.database_restored(backup)
            self._world.tell("fault", f"the database is {'replaced by an empty one' if is_empty else 'restored'}")

        telling = "the database will be lost" if is_empty else "the database is backed up, and will be restored"
        return self._begin(telling, self._random.uniform(0.5, 12), restore)

    # Clusters

    def manager_restore(self):
        if self._snapshot:
            return False
        manager = self._world.manager
        self._snapshot = manager.api.snapshot()

        def restore():
            manager.restore(self._snapshot)
            self._snapshot = None
            self._cut(manager.rest.watches())
            self._checker.manager_restored()
            self._world.tell("fault", "the manager is restored")

        return self._begin("the manager is backed up, and will be restored", self._random.uniform(0.5, 8), restore)

    def manager_outage(self):
        self._outage(self._world.manager)

    def worker_outage(self):
        self._outage(self._random.choice(self._world.shared_workers))

    def _outage(self, cluster, process=None):
        fate = self._random.choice(_OUTAGES)
        watches = [watch for _, watch in self._network.open_watches(cluster, process)]
        if fate is not Fate.LOST:
            self._cut(watches)
        how = {Fate.UNREACHABLE: "is down", Fate.LOST: "is silent"}.get(fate, f"answers {fate.value}")
        telling = f"{cluster.name} {how}" + (f" to {process.name}" if process else "")
        self._trouble(telling, Trouble(cluster, (fate,), process=process), watches)

    def flaky_manager(self):
        self._trouble("calls to the manager are flaky", Trouble(self._world.manager, _MIXED, 0.3))

    def flaky_worker(self):
        worker = self._random.choice(self._world.shared_workers)
        self._trouble(f"calls to {worker.name} are flaky", Trouble(worker, _MIXED, 0.3))

    def late_writes(self):
        worker = self._random.choice(self._world.shared_workers)
        trouble = Trouble(worker, (Fate.LATE, Fate.SLOW), 0.5, only_writes=True)
        self._trouble(f"writes to {worker.name} arrive late", trouble)

    def manager_watches(self):
        return self._break_watches(self._world.manager)

    def worker_watches(self):
        return self._break_watches(self._random.choice(self._world.shared_workers))

    def _break_watches(self, cluster):
        watches = [watch for _, watch in self._network.open_watches(cluster) if self._random.random() < 0.5]
        if not watches:
            return False
        if self._random.random() < 0.5:
            return self._trouble(f"some watches on {cluster.name} lag", Trouble(cluster, (), 0), watches)
        if is_compacted := self._random.random() < 0.5:
            cluster.api.compact()
        self._cut(watches)
        telling = f"some watches on {cluster.name} are cut{' and have expired' * is_compacted}"
        return self._begin(telling, reaches_all=cluster is self._world.manager)

    def _cut(self, watches):
        for watch in watches:
            watch.fail(aiohttp.ClientPayloadError())

    def _trouble(self, telling, trouble, stalled=()):
        def mend():
            self._network.troubles.remove(trouble)
            for watch in stalled:
                watch.stall(is_stalled=False)

        self._network.troubles.append(trouble)
        for watch in stalled:
            watch.stall(is_stalled=watch.is_open)
        self._begin(telling, self._seconds(), mend, reaches_all=trouble.cluster is self._world.manager)

    # Other people on workers

    def remote_job_deleted(self):
        jobs = [
            (worker, job)
            for worker in self._world.shared_workers
            for job in (*worker.api.objects["jobs"].values(), *copies_on(worker))
            if label(job, keys.ORIGIN) == ORIGIN and not is_deleting(job)
        ]
        if not jobs:
            return False
        worker, job = self._random.choice(jobs)
        self._checker.someone_deletes(job)
        worker.api.delete(f"{job['kind'].lower()}s", key_of(job), self._random.choice(("Foreground", "Background")))
        return self._begin(f"someone deletes {'/'.join(key_of(job))} on {worker.name}", reaches_all=False)

    def evicted_by_worker(self):
        workloads = [each for each in self._world.worker_queue.admitted() if not condition(each, "Evicted")]
        if not workloads:
            return False
        self._world.worker_queue.evict(workload := self._random.choice(workloads))
        return self._begin(f"the worker's queue evicts {'/'.join(key_of(workload))}", reaches_all=False)

    def smaller_offer(self):
        self._world.set_offer(cpus := self._random.randint(0, 1))
        self._checker.offer_has_shrunk = True
        mend = partial(self._world.set_offer, self._world.offered_cpus)
        self._begin(f"the offer shrinks to {cpus} CPUs", self._seconds(), mend, reaches_all=False)
