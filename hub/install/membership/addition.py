"""`hub cluster add`. Each step looks at what is there, so a repeat goes on from wherever the last run ended."""

import base64
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Self

from hub.api import keys
from hub.api.meta import key_of
from hub.api.model import Json
from hub.api.resources import (
    ADMISSION_CHECKS,
    CLUSTER_ROLES,
    MULTIKUEUE_CLUSTERS,
    MULTIKUEUE_CONFIGS,
    SECRETS,
    SERVICE_ACCOUNTS,
    Key,
    Resource,
)
from hub.config import Config
from hub.errors import ClusterError, ConfigError, NotFoundError
from hub.install.membership import address, plan
from hub.install.membership.changes import PlannedWrite, Side, Verb, polled, replanned, require_hub
from hub.install.membership.objects import Member, Objects
from hub.install.membership.reading import holds
from hub.jobs.manifest import annotation
from hub.jobs.paths import find
from hub.jobs.registry import JobKinds
from hub.kube.credentials.account_tokens import lifetime_of, request_token
from hub.kube.credentials.expiry import expiry_of
from hub.kube.credentials.kubeconfig import kubeconfig_in
from hub.lifecycle.workers.connection import as_shown, fingerprint_of

_TOKEN_SECONDS = 20
_ROUNDING = timedelta(seconds=2)


@dataclass(frozen=True)
class Request:
    name: str
    settings: Config
    has_config_file: bool
    to: str | None
    server: str | None
    lifetime: timedelta | None
    """Of the token. 0 is for a long-lived one, and None for the same as before."""
    proxy: str | None = None
    allows_exec: bool | None = None
    """None for the same as before."""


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
    renews: bool = False
    """The worker grants shorter tokens than `lifetime`, so the hub renews them."""
    allows_exec: bool = False
    is_changed: bool = False
    """The hub had another kubeconfig for it."""

    @classmethod
    async def checked(cls, request: Request, manager: Side, worker: Side) -> Self:
        """Only reads, and raises if the worker cannot be added."""
        admins = address.admins_entry(worker.cluster, request.server, request.proxy)
        await require_hub(manager.cluster)
        member = Member(request.name, request.settings.namespace, await manager.identity())
        identity = await worker.identity()
        if identity == member.manager or (request.server or "").rstrip("/") == manager.cluster.server:
            raise ConfigError(
                "the worker is the manager itself. --context names the worker, and --manager-context the manager; "
                "a ClusterQueue without a MultiKueue check runs its jobs on the manager"
            )
        secret = await manager.cluster.get(SECRETS, member.key(SECRETS, member.name))
        earlier = plan.entry_in(member, secret) if secret and member.made(secret) else None
        entry = await address.hubs_entry(worker.cluster, admins, earlier or {}, request.server, request.proxy)
        addition = cls(request, manager, worker, member, identity, entry, request.lifetime)
        if secret and earlier and request.lifetime is None:
            addition.lifetime = plan.lifetime_in(secret)
            addition.renews = annotation(secret, keys.TOKEN_SECONDS) is not None
        role = await worker.cluster.get(CLUSTER_ROLES, Key("", member.account))
        addition.allows_exec = plan.allows_exec(role) if request.allows_exec is None else request.allows_exec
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
        is_capped = bool(self.lifetime and lifetime_of(token) < self.lifetime - _ROUNDING)
        if self.renews != is_capped:
            self.renews = is_capped
            await self._make_account()
        await self._register(token)
        if self.lifetime:
            await self._delete(SECRETS)  # The long-lived token.
        return expiry_of(token)

    async def rotate(self) -> datetime | None:
        """Makes the account anew, since nothing less revokes every token. One may have asked for others, and a Secret
        that is made again under the same account may get the very token that it had before."""
        await self._delete(SECRETS, SERVICE_ACCOUNTS)
        return await self.carry_out()

    async def connection(self, seconds: float) -> Json | None:
        """The MultiKueueCluster, once it is Active or the time is up. None unless the hub has tried this kubeconfig."""
        manager, member = self.manager.cluster, self.member
        secret = await manager.get(SECRETS, member.key(SECRETS, member.name))
        digest = as_shown(fingerprint_of(kubeconfig_in(secret or {})))

        async def read() -> Json | None:
            worker = await manager.get(MULTIKUEUE_CLUSTERS, Key("", member.name))
            return worker if find(worker, "status.credentialsDigest") == digest else None

        # A failure is final only if it is new, since the hub may try an unchanged kubeconfig again in time.
        return await polled(read, lambda worker: holds(worker, "Active") or (worker and self.is_changed), seconds)

    def worker_part(self) -> Objects:
        return self.member.account_objects(
            JobKinds(self.request.settings),
            long_lived=not self.lifetime,
            renews=self.renews,
            allows_exec=self.allows_exec,
        )

    async def manager_part(self) -> Objects:
        """Without the Secret."""
        _, _, *others = await self._on_manager(token="")
        return [self.member.cluster(self.identity), *((each.resource, plan.as_declared(each)) for each in others)]

    async def secret_part(self) -> Objects:
        if not (token := await self._token(0)):
            raise ConfigError("the worker has no token for the hub yet; first apply `--part worker` there")
        return [self.member.secret(self.identity, self.entry, token, self._renewed_for)]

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
        changes = await self._on_manager(token)
        self.is_changed |= changes[0].verb is Verb.CONFIGURE
        await self.manager.make(changes)

    async def _on_worker(self) -> list[PlannedWrite]:
        return [
            plan.change_to(self.member, resource, wanted, await self.worker.cluster.get(resource, key_of(wanted)))
            for resource, wanted in self.worker_part()
        ]

    async def _on_manager(self, token: str) -> list[PlannedWrite]:
        manager, member = self.manager.cluster, self.member
        worker = await manager.get(MULTIKUEUE_CLUSTERS, Key("", member.name))
        secret = await manager.get(SECRETS, member.key(SECRETS, member.name))
        registration = plan.change_to(member, *member.cluster(self.identity), worker)
        plan.require_same_cluster(member, self.identity, worker, secret)
        credentials = plan.change_to(
            member, *member.secret(self.identity, self.entry, token, self._renewed_for), secret
        )
        configs, checks = await manager.listed(MULTIKUEUE_CONFIGS), await manager.listed(ADMISSION_CHECKS)
        self.config = plan.chosen_config(member.name, self.request.to, configs)
        return [credentials, registration, *plan.joining(member, self.config, configs, checks)]

    @property
    def _renewed_for(self) -> timedelta | None:
        return self.lifetime if self.renews else None

    @property
    def _token_key(self) -> Key:
        return self.member.key(SECRETS, self.member.account)

    async def _token(self, seconds: float) -> str:
        """Empty if there is none yet."""
        worker = self.worker.cluster
        if lifetime := self.lifetime:
            try:
                return await request_token(worker, self._token_key, lifetime)
            except NotFoundError:
                return ""

        async def read() -> str:
            secret = await worker.get(SECRETS, self._token_key) or {}
            if seconds and not secret:  # After a rotation, the token controller may take it for the old account's.
                await self._make_account()
            return base64.b64decode(secret.get("data", {}).get("token", "")).decode()

        return await polled(read, bool, seconds)

    @replanned
    async def _delete(self, *resources: Resource) -> None:
        found = [(each, await self.worker.cluster.get(each, self._token_key)) for each in resources]
        changes = [
            PlannedWrite(Verb.DELETE, resource, each) for resource, each in found if each and self.member.made(each)
        ]
        await self.worker.rehearse(changes)
        await self.worker.make(changes)
