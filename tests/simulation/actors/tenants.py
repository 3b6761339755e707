"""What the teams and the operator do: submit, change their minds, and mend what only a person may."""

import asyncio
import json
import math
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from hub.api import keys, resources
from hub.api.aggregated import operations
from hub.api.aggregated.backlog import Action
from hub.controllers.backlog.amendments import order_of
from hub.controllers.backlog.changes.amendment import Amendment
from hub.errors import DatabaseError
from hub.lifecycle.model.backlog import GroupKey
from hub.store.backlog import receiving
from hub.store.backlog.changing import Selection
from hub.store.leader import orders
from tests.simulation.actors.pod_owners import TOKEN, PodOwners, members_of
from tests.simulation.infrastructure.api_server import RefusedError, is_deleting, key_of, label
from tests.simulation.infrastructure.replicas import Process
from tests.simulation.world import TEAMS
from tests.support.objects import manifests


@dataclass(frozen=True)
class Mix:
    """What the teams submit. Each seed draws its own."""

    backlog_share: float = 0
    long_share: float = 0
    longest_seconds: float = 30
    burst: int = 1
    """How many submissions come together, on average."""
    changed_share: float = 0.15
    """Those that their owners delete, make again or deactivate."""
    changed_within_seconds: float = 3
    kinds: tuple[str, ...] = ("Job", "Pod", "Group", "Group", "Elastic", "Elastic")
    """In a world that has Pods."""

    @classmethod
    def drawn(cls, random):
        return cls(random.choice((0.03, 0.1, 0.3)), random.choice((0.05, 0.15, 0.4)), burst=random.choice((1, 4, 10)))


@dataclass(eq=False)
class SubmittedJob:
    token: str
    namespace: str
    name: str
    exit_code: int
    submitted_at: float
    from_backlog: bool = False
    time_limit: int | None = None
    is_hopeless: bool = False
    """It can never run, and must say why."""
    is_withdrawn: bool = False
    """Its owner has deleted or cancelled it, or a restore has taken it away."""
    was_deactivated: bool = False
    has_been_on_manager: bool = False
    shown_result: str | None = None
    stored_result: str | None = None
    attempts: list = field(default_factory=list)
    kind: str = "Job"
    """One of `Mix.kinds`."""
    size: int = 1
    """Of a group."""
    has_lost_a_pod: bool = False
    resized_before_its_start: bool = False

    @property
    def is_made_of_pods(self):
        return self.kind in ("Pod", "Group")

    def __str__(self):
        return f"{self.namespace}/{self.name}"


class Tenants:
    def __init__(self, world, mix=None):
        self.jobs = {}
        """By token."""
        self.released_backlog = lambda: None
        self.on_new_job = lambda job, manifest: None
        self._world = world
        self._random = world.random
        self._manager = world.manager.api
        self.process = Process("user")
        self._pod_owners = PodOwners(world)
        self._mix = mix or Mix.drawn(world.random)

    def job_of(self, manifest):
        return self.jobs.get(label(manifest, TOKEN))

    async def work(self, jobs, seconds):
        """Submits about that many in about that time."""
        self._submit_hopeless_jobs()
        self._add_other_peoples_jobs()
        wanted = len(self.jobs) + jobs
        paused_at = len(self.jobs)
        while len(self.jobs) < wanted:
            before, team, roll = len(self.jobs), self._random.choice(TEAMS), self._random.random()
            if roll < self._mix.backlog_share:
                await self._submit_to_backlog(team, min(wanted - before, self._random.randint(2, 8)))
            elif roll > 0.88:
                self._submit(*self.new_job("calm", seconds=0.5, pods=1, cpus=1))
            elif self._world.has_pods and (kind := self._random.choice(self._mix.kinds)) != "Job":
                job, manifest = self.new_job(team, cpus=1)
                job.kind = kind
                self._submit(job, manifest)
            else:
                self._submit(*self.new_job(team))
            if self._random.random() < 1 / self._mix.burst and len(self.jobs) < wanted:
                await asyncio.sleep(self._random.uniform(0, 2) * (len(self.jobs) - paused_at) * seconds / jobs)
                paused_at = len(self.jobs)

    async def mend(self):
        """What an operator and the owners do once the faults are over."""
        for key, workload in list(self._manager.objects["workloads"].items()):
            if workload["spec"].get("active") is False:
                self._set_active(key, active=True)
        with suppress(DatabaseError):
            async with self._world.database.transaction(self.process):
                rows = self._world.database.postgres.rows
                is_held = rows("SELECT FROM hub.lots WHERE state = 'held' AND jobs > 0 LIMIT 1")
                refused = rows(
                    "SELECT DISTINCT namespace FROM hub.lots WHERE state = 'refused' AND jobs > 0 ORDER BY 1"
                )
                is_braked = rows("SELECT FROM hub.settings WHERE name = 'brake' AND value = 'engaged'")
            if is_held:
                self.released_backlog()
                await self.order(operations.RELEASE_BACKLOG.plural, "", "releases the backlog")
            for (team,) in refused:
                retry = Amendment(Action.RETRY, Selection(team, ["Job"]))
                await self.order(*order_of(retry), f"retries what the manager refused of {team}'s backlog")
            if is_braked:
                await self.order(operations.RELEASE_BRAKE.plural, "", "releases the brake")

    def new_job(self, team, name=None, *, seconds=None, pods=None, cpus=None, from_backlog=False):
        random, token = self._random, str(len(self.jobs) + 1)
        seconds = seconds or round(
            random.uniform(5, self._mix.longest_seconds)
            if random.random() < self._mix.long_share
            else random.uniform(0.2, 3),
            1,
        )
        pods, cpus = pods or random.choice((1, 1, 1, 2)), cpus or random.choice((1, 1, 1, 2))
        code, now = int(random.random() < 0.1), self._world.loop.time()
        job = SubmittedJob(token, team, name or f"job-{token}", code, now, from_backlog)
        manifest = manifests.job(
            job.name,
            team,
            f"sleep {seconds}; exit {code}",
            requests={"cpu": str(1 if pods > 1 else cpus)},
            labels={TOKEN: token},
            pod={"terminationGracePeriodSeconds": 3},
            parallelism=pods,
            completions=pods,
        )
        manifest["spec"]["template"]["metadata"] = {"labels": {TOKEN: token}}
        if self._world.has_plans and team in TEAMS and random.random() < 0.8:
            job.time_limit = math.ceil(seconds) + random.choice((2, 5, 20))
            manifest["metadata"]["labels"][keys.MAX_EXECUTION_TIME] = str(job.time_limit)
        self.jobs[token] = job
        self.on_new_job(job, manifest)
        return job, manifest

    def _submit(self, job, manifest):
        is_usual = job.namespace in TEAMS and not job.is_hopeless
        if is_usual and self._random.random() < 0.2:
            manifest["metadata"]["labels"][keys.PRIORITY_CLASS] = "high"
        self.create(job, manifest)
        if is_usual and self._random.random() < self._mix.changed_share:
            change = self._random.choice((self.delete, self._make_again, self._deactivate))
            self._world.later(self._random.uniform(0, self._mix.changed_within_seconds), change, job)

    def create(self, job, manifest):
        """As the webhook leaves it."""
        manifest["spec"] |= {"suspend": True, "managedBy": keys.MULTIKUEUE}
        if job.kind == "Elastic":
            self._pod_owners.make_elastic(job, manifest)
        if job.is_made_of_pods:
            self._pod_owners.submit(job, manifest)
        else:
            self._manager.create("jobs", manifest)
        self._world.tell("user", f"submits {job}")

    def _submit_hopeless_jobs(self):
        job, manifest = self.new_job("red", pods=1)
        job.is_hopeless = True
        limits = manifest["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"]
        limits |= self._random.choice(({"cpu": "1000"}, {"memory": "-1m"}, {"example.com/device": "1"}))
        self._submit(job, manifest)

    def _add_other_peoples_jobs(self):
        """One has the name that a job of ours will have. The others are another hub's."""
        for worker in self._world.shared_workers:
            labels = {keys.ORIGIN: "another", keys.ATTEMPT: "theirs"}
            name = f"job-{self._random.randint(2, 12)}" if worker.name == "plain" else "theirs"
            job = manifests.job(name, "red", queue=None, labels={} if worker.name == "plain" else labels, suspend=True)
            worker.add(resources.JOBS, name, "red", metadata=job["metadata"], spec=job["spec"])

    def delete(self, job):
        if job.is_made_of_pods:
            job.is_withdrawn = True
            self._world.tell("user", f"deletes {job}")
            return self._pod_owners.delete(job)
        found = self._manager.get("jobs", (job.namespace, job.name))
        if found is None or self.job_of(found) is not job or is_deleting(found):
            return False
        job.is_withdrawn = True
        self._world.tell("user", f"deletes {job}")
        return self._manager.delete("jobs", key_of(found))

    def _make_again(self, job):
        if self.delete(job):
            self._submit(*self.new_job(job.namespace, job.name))

    def _deactivate(self, job):
        members = members_of(self._manager, job)
        found = members[0] if members else self._manager.get("jobs", (job.namespace, job.name))
        for _, workload in self._world.manager.dependents(found) if found else ():
            self.job_of(found).was_deactivated = True
            self._set_active(key_of(workload), active=False)
            self._world.later(self._random.uniform(0, 4), partial(self._set_active, key_of(workload), active=True))

    def _set_active(self, key, *, active):
        with suppress(RefusedError):
            owner = self._manager.patch("workloads", key, {"spec": {"active": active}})["metadata"]["ownerReferences"][
                0
            ]
            self._world.tell("user", f"{'activates' if active else 'deactivates'} {key[0]}/{owner['name']}")

    async def _submit_to_backlog(self, team, count):
        new = [self.new_job(team, pods=1, cpus=1, from_backlog=True) for _ in range(count)]
        name, group = f"sweep-{new[0][0].token}", GroupKey(team, "Job", "queue", None, 0, "alike")
        if await self.store(name, group, new) and self._random.random() < 0.3:
            (job, _), cancel = new[-1], Action.CANCEL
            job.is_withdrawn = True
            chosen = Selection(namespace=team, kinds=["Job"], job=job.name, submission="")
            with suppress(DatabaseError):
                await self.order(*order_of(Amendment(cancel, chosen)), f"cancels {job}")

    async def store(self, name, group, new, max_running=None):
        team = group.namespace
        entries = [receiving.Entry(job.name, group, json.dumps(manifest)) for job, manifest in new]
        caller = {"user": "researcher", "groups": []}
        try:
            async with self._world.database.transaction(self.process) as transaction:
                submission = await receiving.begin(
                    transaction, receiving.Identity(name, "researcher", team), caller, ""
                )
                await receiving.append(transaction, submission, entries, {group: team})
                await receiving.seal(transaction, submission, caller, max_running)
            self._world.tell("user", f"submits {', '.join(str(job) for job, _ in new)} to the backlog")
        except DatabaseError:
            for job, _ in new:
                job.is_withdrawn = True
            return False
        return True

    async def order(self, action, subject, telling):
        async with self._world.database.transaction(self.process) as transaction:
            await orders.place(transaction, action, subject, "researcher")
        self._world.tell("user", telling)
