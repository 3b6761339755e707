"""`hub cluster add`. Each step looks at what is there, so a repeat goes on from wherever the last run ended."""

import base64
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Self

from hub.api.meta import key_of
from hub.api.model import Json
from hub.api.resources import ADMISSION_CHECKS, MULTIKUEUE_CLUSTERS, MULTIKUEUE_CONFIGS, SECRETS, SERVICE_ACCOUNTS, Key
from hub.config import Config
from hub.errors import ClusterError, ConfigError, KubeconfigError, NotFoundError
from hub.install.membership import plan
from hub.install.membership.changes import Change, Side, Verb, polled, replanned, require_hub
from hub.install.membership.objects import Member, Objects
from hub.install.membership.reading import holds
from hub.jobs.registry import JobKinds
from hub.kube.expiry import expiry_of
from hub.kube.kubeconfig import configuration_for
from hub.kube.own_kubeconfig import public_entry

_TOKEN_SECONDS = 20


@dataclass(frozen=True)
class Request:
    name: str
    settings: Config
    has_config_file: bool
    to: str | None
    server: str | None
    lifetime: timedelta | None
    """Of the token. 0 is for a long-lived one, and None for the same as before."""


@dataclass
class Addition:
    request: Request
    manager: Side
    worker: Side
    member: Member
    identity: str
    entry: Json
    """The cluster entry of the hub's kubeconfig."""
    lifetime: timedelta | None
    config: str = ""
    has_moved: bool = False
    """The hub knew it at another address."""

    @classmethod
    async def checked(cls, request: Request, manager: Side, worker: Side) -> Self:
        """Only reads, and raises if the worker cannot be added."""
        entry = _secure_entry(request, worker)
        await require_hub(manager.cluster)
        member = Member(request.name, request.settings.namespace, await manager.identity())
        identity = await worker.identity()
        if identity == member.manager or (request.server or "").rstrip("/") == manager.cluster.server:
            raise ConfigError(
                "the worker is the manager itself. --context names the worker, and --manager-context the manager; "
                "a ClusterQueue without a MultiKueue check runs its jobs on the manager"
            )
        addition = cls(request, manager, worker, member, identity, entry, request.lifetime)
        await addition._on_manager(token="")
        for change in await addition._on_worker():
            if not request.has_config_file:
                plan.require_same_kinds(change)
        return addition

    async def carry_out(self) -> datetime | None:
        """Returns when the token ends."""
        await self._rehearse()
        await self._make_account()
        token = await self._token(_TOKEN_SECONDS)
        if not token:
            raise ClusterError(
                f"the worker has put no token in Secret {self._token_key} within {_TOKEN_SECONDS} s, "
                "so it may run no token controller; repeat the command with --expires-in"
            )
        await self._register(token)
        if self.lifetime:
            await self._revoke_long_lived_token()
        return expiry_of(token)

    async def connection(self, seconds: float) -> Json | None:
        """The MultiKueueCluster, once it is Active or the time is up."""
        read = partial(self.manager.cluster.get, MULTIKUEUE_CLUSTERS, Key("", self.member.name))
        # Until the hub has tried a new address, the status is about the old one, so only a change is news.
        stale = self.has_moved and holds(await read(), "Active")
        return await polled(read, lambda worker: holds(worker, "Active") != stale, seconds)

    def worker_part(self) -> Objects:
        return self.member.account_objects(JobKinds(self.request.settings), long_lived=not self.lifetime)

    async def manager_part(self) -> Objects:
        """Without the Secret."""
        _, _, *others = await self._on_manager(token="")
        return [self.member.cluster(self.identity), *((each.resource, plan.as_declared(each)) for each in others)]

    async def secret_part(self) -> Objects:
        if not (token := await self._token(0)):
            raise ConfigError("the worker has no token for the hub yet; first apply `--part worker` there")
        return [self.member.secret(self.identity, self.entry, token)]

    @replanned
    async def _rehearse(self) -> None:
        try:
            await self.worker.rehearse(await self._on_worker(), in_sequence=True)
            await self.manager.rehearse(await self._on_manager(token=""))
        except ClusterError as error:
            raise type(error)(f"{error}. Nothing was changed", error.status) from None

    @replanned
    async def _make_account(self) -> None:
        await self.worker.make(await self._on_worker())

    @replanned
    async def _register(self, token: str) -> None:
        await self.manager.make(await self._on_manager(token))

    async def _on_worker(self) -> list[Change]:
        return [
            plan.change_to(self.member, resource, wanted, await self.worker.cluster.get(resource, key_of(wanted)))
            for resource, wanted in self.worker_part()
        ]

    async def _on_manager(self, token: str) -> list[Change]:
        manager, member = self.manager.cluster, self.member
        worker = await manager.get(MULTIKUEUE_CLUSTERS, Key("", member.name))
        secret = await manager.get(SECRETS, member.key(SECRETS, member.name))
        registration = plan.change_to(member, *member.cluster(self.identity), worker)
        plan.require_same_cluster(member, self.identity, worker, secret)
        if secret and member.made(secret) and (earlier := plan.server_in(member, secret)):
            self.entry["server"] = self.request.server or earlier
            self.has_moved |= self.entry["server"] != earlier
            self.lifetime = plan.lifetime_in(secret) if self.lifetime is None else self.lifetime
        credentials = plan.change_to(member, *member.secret(self.identity, self.entry, token), secret)
        configs, checks = await manager.listed(MULTIKUEUE_CONFIGS), await manager.listed(ADMISSION_CHECKS)
        self.config = plan.chosen_config(member.name, self.request.to, configs)
        return [credentials, registration, *plan.joining(member, self.config, configs, checks)]

    @property
    def _token_key(self) -> Key:
        return self.member.key(SECRETS, self.member.account)

    async def _token(self, seconds: float) -> str:
        """Empty if there is none yet."""
        worker = self.worker.cluster
        if lifetime := self.lifetime:
            body = {"spec": {"expirationSeconds": int(lifetime.total_seconds())}}
            try:
                answer = await worker.call("POST", SERVICE_ACCOUNTS.path(*self._token_key, "token"), body)
            except NotFoundError:
                return ""
            return str(answer["status"]["token"])

        async def read() -> str:
            secret = await worker.get(SECRETS, self._token_key) or {}
            return base64.b64decode(secret.get("data", {}).get("token", "")).decode()

        return await polled(read, bool, seconds)

    async def _revoke_long_lived_token(self) -> None:
        if (secret := await self.worker.cluster.get(SECRETS, self._token_key)) and self.member.made(secret):
            await self.worker.make([Change(Verb.DELETE, SECRETS, secret)])


def _secure_entry(request: Request, worker: Side) -> Json:
    """Before any call, which would carry the admin's credentials."""
    try:
        entry = public_entry(worker.cluster)
    except KubeconfigError as error:
        raise ConfigError(f"the worker's context is not secure: {error}") from None
    if request.server:
        entry["server"] = request.server
        try:
            configuration_for(entry)
        except KubeconfigError as error:
            raise ConfigError(f"--server: {error}") from None
    return entry
