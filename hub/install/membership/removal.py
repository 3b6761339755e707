"""`hub cluster remove`. It deletes the MultiKueueCluster that it is given, and besides only what `add` made."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial

from hub.api.extensions.annotations import CORDONED
from hub.api.meta import Meta
from hub.api.model import Json
from hub.api.resources import ADMISSION_CHECKS, CLUSTER_QUEUES, MULTIKUEUE_CLUSTERS, MULTIKUEUE_CONFIGS, SECRETS
from hub.api.wording import counted
from hub.errors import ClusterError, ConfigError, NotFoundError
from hub.install.membership import plan
from hub.install.membership.changes import PlannedWrite, Side, Verb, polled, replanned, require_hub
from hub.install.membership.objects import ACCOUNT, Member
from hub.install.membership.reading import identity_in, name_of, secret_of
from hub.jobs.paths import find
from hub.kube.client import Cluster
from hub.lifecycle.offers.worker_limits import own_limits

# A new worker has no status until the hub's first call has ended, which can take 15 s.
_ANSWER_SECONDS = 20
# A scheduling pass that began before the cordon may still place a job, and the count follows within 0.5 s.
_SETTLING_SECONDS = 1


@dataclass(frozen=True)
class _Plan:
    registration: Json | None
    on_manager: list[PlannedWrite]
    on_worker: list[PlannedWrite]
    notes: list[str]


async def remove(name: str, namespace: str, manager: Side, worker: Side | None, *, force: bool) -> list[str]:
    """Returns a note on each thing that stays."""
    await require_hub(manager.cluster)
    member = Member(name, namespace, await manager.identity())

    if worker and await worker.identity() == member.manager:
        raise ConfigError("--context names the worker, but leads to the manager; name that with --manager-context")

    @replanned
    async def rehearse() -> _Plan:
        planned = await _plan(member, manager, worker)
        await manager.rehearse(planned.on_manager)
        if worker:
            await worker.rehearse(planned.on_worker)
        return planned

    @replanned
    async def carry_out() -> list[str]:
        planned = await _plan(member, manager, worker)
        await manager.make(planned.on_manager)
        if worker:
            await worker.make(planned.on_worker)
        return planned.notes

    first = await rehearse()
    if not (first.on_manager or first.on_worker):
        raise ClusterError(f"there is no MultiKueueCluster {name!r}, and nothing is left of one")
    if force or first.registration is None:
        return await carry_out()
    async with _idle(manager.cluster, Meta.of(first.registration)):
        return await carry_out()


async def _plan(member: Member, manager: Side, worker: Side | None) -> _Plan:
    everything = manager.cluster.listed
    workers = {name_of(each): each for each in await everything(MULTIKUEUE_CLUSTERS)}
    registration = workers.pop(member.name, None)
    configs, checks = await everything(MULTIKUEUE_CONFIGS), await everything(ADMISSION_CHECKS)
    changes, notes = plan.leaving(member, configs, checks, await everything(CLUSTER_QUEUES))
    if registration:
        changes.append(PlannedWrite(Verb.DELETE, MULTIKUEUE_CLUSTERS, registration))
    secret = await manager.cluster.get(SECRETS, member.key(SECRETS, member.name))
    secret = secret if secret and member.made(secret) else None
    if secret and (sharers := [name for name, other in workers.items() if secret_of(other) == member.name]):
        notes.append(f"its Secret and account stay, since {', '.join(sharers)} uses them too")
        return _Plan(registration, changes, [], notes)
    if secret:
        changes.append(PlannedWrite(Verb.DELETE, SECRETS, secret))
    elif registration and not member.made(registration):
        notes.append("its credentials stay, since `hub cluster add` did not make them")
    identity = identity_in(registration) or identity_in(secret)
    if worker is None:
        if identity:
            notes.append(
                f"its account stays on the worker; `hub cluster remove {member.name} --context CTX` deletes it"
            )
        return _Plan(registration, changes, [], notes)
    if identity not in (None, await worker.identity()):
        raise ConfigError(f"worker {member.name} is another cluster than this context's; check --context")
    found = [(each, await worker.cluster.get(each, member.key(each, member.account))) for each in reversed(ACCOUNT)]
    account = [PlannedWrite(Verb.DELETE, resource, each) for resource, each in found if each and member.made(each)]
    return _Plan(registration, changes, account, notes)


@asynccontextmanager
async def _idle(manager: Cluster, worker: Meta) -> AsyncIterator[None]:
    """The hub counts a worker's jobs once it has stopped sending more. A failure undoes the cordon."""

    async def cordon(value: str | None) -> None:
        changes = {"metadata": {"annotations": {CORDONED.key: value}}}
        await manager.patch(MULTIKUEUE_CLUSTERS, worker, changes, if_unchanged=False)

    async def count() -> int:
        return jobs_left(await _noticed(manager, worker))

    # What the status says of an earlier cordon must not pass for the answer to this one.
    seen = await _noticed(manager, worker)
    before = Meta.of(seen).annotations.get(CORDONED.key)
    try:
        if before != "true":
            await cordon("true")
        if jobs := await count() or await polled(count, bool, _SETTLING_SECONDS):
            raise ClusterError(
                f"worker {worker.name} has {counted(jobs, 'live job')}. "
                f"Run `hub cluster drain {worker.name} --wait`, or `hub cluster forget {worker.name}` "
                "if it is gone for good. --force removes it all the same"
            )
        yield
    except BaseException:
        if before != "true":
            with suppress(NotFoundError):
                await cordon(before)
        raise


async def _noticed(manager: Cluster, worker: Meta) -> Json:
    found = await polled(
        partial(manager.get, MULTIKUEUE_CLUSTERS, worker.key),
        lambda each: each is None or is_current(each),
        _ANSWER_SECONDS,
    )
    if found is None:
        raise ClusterError(f"worker {worker.name} was deleted meanwhile; repeat the command for what is left of it")
    if not is_current(found):
        raise ClusterError(
            f"the hub has not said within {_ANSWER_SECONDS} s whether worker {worker.name} has jobs; "
            "check that it runs and is no older than this command, or use --force"
        )
    return found


def is_current(worker: Json) -> bool:
    """Whether its status agrees with the cordon or drain that the worker has now."""
    return bool(find(worker, "status.cordoned", False)) == own_limits(Meta.of(worker)).cordoned


def jobs_left(worker: Json) -> int:
    return int(find(worker, "status.jobsLeft", 0))
