"""What researchers do who chain jobs, cap their sweeps and hold what they have submitted."""

import asyncio
import json
from contextlib import suppress
from dataclasses import dataclass, field

from hub.api import keys
from hub.api.aggregated.backlog import Action
from hub.controllers.backlog.amendments import order_of
from hub.controllers.backlog.changes.amendment import Amendment
from hub.errors import DatabaseError
from hub.jobs.dependencies import Dependencies
from hub.lifecycle.model.backlog import GroupKey
from hub.lifecycle.model.causes import UNMET_DEPENDENCIES
from hub.store.backlog.changing import Selection
from tests.simulation.actors.pod_owners import TOKEN
from tests.simulation.infrastructure.api_server import RefusedError
from tests.simulation.world import TEAMS

_UNMET = list(map(str, UNMET_DEPENDENCIES))
_GIVEN_UP = f"""
    SELECT labels ->> '{TOKEN}' AS token, reason FROM hub.workloads WHERE NOT closed AND reason = ANY(%s)
    UNION ALL
    SELECT b.manifest::jsonb #>> '{{metadata,labels,{TOKEN}}}', l.reason
    FROM hub.submitted_lots l JOIN hub.backlog b ON b.lot_id = l.id WHERE l.reason = ANY(%s) ORDER BY 1"""
_ON_HOLD = """
    SELECT DISTINCT namespace, submission FROM hub.submitted_lots WHERE reason = 'OnHold' AND jobs > 0 ORDER BY 1, 2"""


@dataclass(eq=False)
class Step:
    """One job on the manager, or one submission."""

    name: str
    namespace: str
    jobs: list
    manifests: list
    is_submission: bool
    after: list = field(default_factory=list)
    after_any: list = field(default_factory=list)
    cap: int | None = None
    is_in_a_cycle: bool = False
    earlier_run: "Step | None" = None
    """The step that had its name before."""

    def __str__(self):
        return f"{self.namespace}/{self.name}"


class Chains:
    def __init__(self, world, tenants):
        self.steps = {}
        """By the token of each of their jobs."""
        self.on_unmet = lambda job, reason: None
        self._world = world
        self._tenants = tenants
        self._random = world.random
        self._manager = world.manager.api

    async def work(self, seconds):
        await asyncio.gather(self._chain(seconds), self._chain(seconds), self._sweep(seconds), self._reused_name())

    async def mend(self):
        """The owners release what they hold, and cancel what the hub says can never start."""
        for key, job in list(self._manager.objects["jobs"].items()):
            if keys.HOLD in (job["metadata"].get("annotations") or ()):
                self._hold(key, None)
        with suppress(DatabaseError):
            async with self._world.database.transaction(self._tenants.process):
                rows = self._world.database.postgres.rows
                given_up, on_hold = rows(_GIVEN_UP, _UNMET, _UNMET), rows(_ON_HOLD)
            for namespace, name in on_hold:
                await self._amend(Action.RELEASE, namespace, name)
            for token, reason in given_up:
                self.on_unmet(job := self._tenants.jobs[token], reason)
                if not self._tenants.delete(job) and job.from_backlog:
                    job.is_withdrawn = True
                    await self._amend(Action.CANCEL, job.namespace, self.steps[token].name)

    async def _chain(self, seconds):
        random, team = self._random, self._random.choice(TEAMS)
        await asyncio.sleep(random.uniform(0, seconds / 2))
        steps = [self._step(team, random.choice((0, 0, 2))) for _ in range(random.randint(2, 3))]
        for number, step in enumerate(steps[1:], 1):
            for earlier in random.sample(steps[:number], random.randint(1, number)):
                (step.after if random.random() < 0.7 else step.after_any).append(earlier)
        if random.random() < 0.1:
            steps[0].after.append(steps[1])
            steps[0].is_in_a_cycle = True
        for step in random.sample(steps, len(steps)):
            await self._submit(step)
            await asyncio.sleep(random.uniform(0, 2))

    async def _reused_name(self):
        """The chain is applied a second time, backwards. The first success must not count for it."""
        old = self._step(self._random.choice(TEAMS), 0)
        await self._submit(old)
        for _ in range(10):
            await asyncio.sleep(1)
        if old.jobs[0].shown_result and self._tenants.delete(old.jobs[0]):
            first, second = self._step(old.namespace, 0, old.name), self._step(old.namespace, 0)
            first.earlier_run = old
            second.after.append(first)
            await self._submit(second)
            await asyncio.sleep(self._random.uniform(0, 4))
            self._tenants.delete(old.jobs[0])  # A restore of the manager may have brought it back.
            await self._submit(first)

    async def _sweep(self, seconds):
        random, team = self._random, self._random.choice(TEAMS)
        step = self._step(team, random.randint(5, 8))
        step.cap = random.choice((None, 1, 1, 2))
        await self._submit(step)
        for _ in range(3):
            await asyncio.sleep(random.uniform(0, seconds / 4))
            action = random.choice((Action.LIMIT, Action.LIMIT, Action.HOLD, Action.RELEASE))
            with suppress(DatabaseError):
                await self._amend(action, team, step.name, max_running=random.choice((1, 1, 2, 3)))
            for job in step.jobs if action is not Action.LIMIT else ():
                self._hold((team, job.name), "true" if action is Action.HOLD else None)

    def _step(self, team, count, name=None):
        """Without a `count` it is a job on the manager."""
        new = [self._tenants.new_job(team, name, pods=1, cpus=1, from_backlog=bool(count)) for _ in range(count or 1)]
        jobs, manifests = map(list, zip(*new, strict=True))
        step = Step(f"sweep-{jobs[0].token}" if count else jobs[0].name, team, jobs, manifests, bool(count))
        self.steps |= {job.token: step for job in jobs}
        return step

    async def _submit(self, step):
        wanted = ((keys.AFTER, step.after), (keys.AFTER_ANY, step.after_any))
        annotations = {key: ",".join(each.name for each in earlier) for key, earlier in wanted if earlier}
        for manifest in step.manifests:
            manifest["metadata"]["annotations"] = dict(annotations)
        if annotations or step.cap:
            self._world.tell("user", f"gives {step} the cap {step.cap} and {json.dumps(annotations)}")
        if step.is_submission:
            group = GroupKey(step.namespace, "Job", "queue", None, 0, "alike", Dependencies.of(annotations).text)
            new = list(zip(step.jobs, step.manifests, strict=True))
            await self._tenants.store(step.name, group, new, max_running=step.cap)
        else:
            self._tenants.create(step.jobs[0], step.manifests[0])

    def _hold(self, key, value):
        with suppress(RefusedError):
            self._manager.patch("jobs", key, {"metadata": {"annotations": {keys.HOLD: value}}})
            self._world.tell("user", f"{'holds' if value else 'releases'} {'/'.join(key)}")

    async def _amend(self, action, namespace, submission, max_running=None):
        amendment = Amendment(action, Selection(namespace, ["Job"], submission), max_running=max_running)
        telling = f"orders {action} {max_running if action is Action.LIMIT else ''} of {namespace}/{submission}"
        await self._tenants.order(*order_of(amendment), telling)
