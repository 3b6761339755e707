"""Shows the connections on each MultiKueueCluster, and on the hub's own AdmissionChecks whether they can be used."""

import asyncio
from collections.abc import Mapping
from typing import Any, NoReturn

from hub import clock
from hub.api import conditions, keys
from hub.api.conditions import Verdict
from hub.api.declared import Declared
from hub.api.meta import timestamp
from hub.api.model import Json
from hub.api.resources import (
    ADMISSION_CHECKS,
    MULTIKUEUE_CLUSTERS,
    MULTIKUEUE_CONFIGS,
    PROVISIONING_REQUEST_CONFIGS,
    Resource,
)
from hub.api.v1beta2.checks import AdmissionCheckSpec
from hub.controllers.capacity.worker_limits import FleetLimits
from hub.controllers.dispatch.deletion_brake import DeletionBrake
from hub.controllers.pods.leftovers import leftovers_on
from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.runtime.topics import ConfigChanged
from hub.controllers.workers.connections import Connections
from hub.controllers.workers.lost_worker_timers import LostWorkerTimers
from hub.kube.informer import Informer
from hub.lifecycle.offers.worker_limits import closed_message
from hub.lifecycle.workers.connection import ConnectionReason, as_shown
from hub.lifecycle.workers.outage import OutageState

_GATHER_SECONDS_PER_WORKER = 0.002
_NAMES_SHOWN = 8
_ACTIVE = Verdict(True, "Active", "The admission check is active")
_LOST = {
    OutageState.LOST: Verdict(True, "TimedOut", "Its jobs were given up, except those whose policy is Wait"),
    OutageState.FORGOTTEN: Verdict(True, "Forgotten", "An operator gave up all its jobs"),
}


def _unusable(resource: Resource, name: str | None, config: Declared[Any] | None) -> str:
    missing = f'{resource.kind} "{name}" not found' if name else f"they must name a {resource.kind}"
    return f"Cannot load the AdmissionChecks parameters: {config.problem if config else missing}"


class WorkerStatus(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._connections = context.use(Connections)
        self._lost_workers = context.use(LostWorkerTimers)
        self._brake = context.use(DeletionBrake)
        self._fleet_limits = context.use(FleetLimits)
        self._checks_are_due = asyncio.Event()
        self.queue = context.work_queue("status write", self._write, 2)
        context.topics.config_changed.subscribe(self._config_changed)
        context.topics.worker_changed.subscribe(self._worker_changed)
        context.topics.brake_changed.subscribe(lambda _: self._refresh_workers())
        context.topics.worker_limits_changed.subscribe(lambda worker: self.queue.add((MULTIKUEUE_CLUSTERS, worker)))

    async def load(self) -> None:
        self._refresh_workers()
        self._refresh_checks()

    def _config_changed(self, change: ConfigChanged) -> None:
        if change.resource is MULTIKUEUE_CLUSTERS:
            self._worker_changed(change.meta.name)
        elif change.resource is ADMISSION_CHECKS:
            self.queue.add((ADMISSION_CHECKS, change.meta.name))
        elif change.resource in (MULTIKUEUE_CONFIGS, PROVISIONING_REQUEST_CONFIGS):
            self._refresh_checks()

    def _worker_changed(self, worker: str) -> None:
        self.queue.add((MULTIKUEUE_CLUSTERS, worker))
        self._checks_are_due.set()

    async def run(self) -> NoReturn:
        """A check's message covers all its workers, and each new one makes a new policy. So changes are gathered."""
        while True:
            await self._checks_are_due.wait()
            self._checks_are_due.clear()
            self._refresh_checks()
            await asyncio.sleep(len(self._connections) * _GATHER_SECONDS_PER_WORKER)

    def _refresh_workers(self) -> None:
        for worker in self._config_cache.workers:
            self.queue.add((MULTIKUEUE_CLUSTERS, worker.meta.name))

    def _refresh_checks(self) -> None:
        for check in self._config_cache.checks:
            self.queue.add((ADMISSION_CHECKS, check.meta.name))

    async def _write(self, item: tuple[Resource, str]) -> None:
        resource, name = item
        if resource is ADMISSION_CHECKS:
            check = self._config_cache.checks.named(name)
            if check and check.spec and check.spec.controller_name == keys.MULTIKUEUE:
                await self._show(self._config_cache.checks, name, {"Active": self._check_verdict(check.spec)}, {})
            elif check and check.spec and check.spec.controller_name == keys.PROVISIONING:
                await self._show(
                    self._config_cache.checks, name, {"Active": self._provisioning_verdict(check.spec)}, {}
                )
            return
        connector = self._connections.connector(name)
        if connector and connector.state.reason is not ConnectionReason.CONNECTING:
            state, limits = connector.state, self._fleet_limits.of(name)
            details = {
                "workerKind": state.kind,
                "failedAttempts": state.failed_attempts,
                "nextAttemptTime": state.next_attempt_at and timestamp(state.next_attempt_at),
                "credentialsDigest": state.fingerprint and as_shown(state.fingerprint),
                "cordoned": limits.cordoned or None,
                "jobsLeft": self._jobs_on(name) if limits.closed else None,
            }
            verdicts: dict[str, Verdict | None] = {"Active": Verdict(state.active, state.reason, state.message)}
            verdicts |= {
                "Duplicate": self._duplicate(name),
                "Braked": self._braked(name),
                "Lost": self._lost(name),
                "Closed": self._closed(name),
                "Maintenance": self._maintenance(name),
            }
            if connector.session:
                costs = connector.session.access.costs()
                verdicts["Restricted"] = Verdict(True, "MissingPermissions", costs) if costs else None
                verdicts["Leftovers"] = leftovers_on(connector.session, clock.now())
            await self._show(self._config_cache.workers, name, verdicts, details)

    async def _show(
        self, informer: Informer[Any], name: str, verdicts: Mapping[str, Verdict | None], details: Json
    ) -> None:
        if (seen := informer.named(name)) is None:
            return
        listed = [c for c in seen.status.get("conditions", []) if verdicts.get(c["type"], True)]
        for type_, verdict in verdicts.items():
            if verdict:
                listed = conditions.with_condition(listed, type_, verdict, clock.now(), seen.meta.generation)
        status = details | {"conditions": listed}
        if any(seen.status.get(field) != value for field, value in status.items()):
            informer.wrote(await self._manager.patch(informer.resource, seen.meta, {"status": status}, "status"))

    def _duplicate(self, worker: str) -> Verdict | None:
        aliases = [name for name in self._connections.names_of(worker)[: _NAMES_SHOWN + 1] if name != worker]
        message = (
            f"The same cluster is also registered as {', '.join(aliases[:_NAMES_SHOWN])}; its capacity counts once"
        )
        return Verdict(True, "SameCluster", message) if aliases else None

    def _braked(self, worker: str) -> Verdict | None:
        advice = "See `hub gc --dry-run`, and `hub brake release`"
        if (outage := self._lost_workers.of(worker)) and outage.state is OutageState.HELD:
            return Verdict(True, "MassLoss", f"Most of the fleet is unreachable, so it is not given up. {advice}")
        if self._brake.holds_on(worker):
            return Verdict(
                True, "BulkDeletion", f"Too many running jobs have lost their owner to delete them. {advice}"
            )
        return None

    def _closed(self, worker: str) -> Verdict | None:
        limits, jobs = self._fleet_limits.of(worker), self._jobs_on(worker)
        if not limits.closed:
            return None
        reason = ("Draining" if jobs else "Drained") if limits.drain_by else "NoNewWork"
        return Verdict(True, reason, closed_message(limits.closed, jobs, self._fleet_limits.deadline(worker)))

    def _maintenance(self, worker: str) -> Verdict | None:
        limits = self._fleet_limits.of(worker)
        if not limits.maintenance:
            return None
        window, *later = limits.maintenance
        rest = f". The next window is {later[0]}" if later else ""
        if limits.in_maintenance:
            return Verdict(True, "InProgress", f"It is in maintenance {window}{rest}")
        return Verdict(False, "Scheduled", f"It will be in maintenance {window}, and takes jobs that end before{rest}")

    def _jobs_on(self, worker: str) -> int:
        return len(self._workload_cache.scheduler_cache.worker_usage.requests[worker])

    def _lost(self, worker: str) -> Verdict | None:
        outage = self._lost_workers.of(worker)
        return _LOST.get(outage.state) if outage else None

    def _provisioning_verdict(self, check: AdmissionCheckSpec) -> Verdict:
        name = check.parameters_of(PROVISIONING_REQUEST_CONFIGS)
        config = self._config_cache.provisioning_configs.named(name) if name else None
        if config and config.spec:
            return _ACTIVE
        return Verdict(False, "BadParametersRef", _unusable(PROVISIONING_REQUEST_CONFIGS, name, config))

    def _check_verdict(self, check: AdmissionCheckSpec) -> Verdict:
        name = check.parameters_of(MULTIKUEUE_CONFIGS)
        config = self._config_cache.configs.named(name) if name else None
        if config is None or config.spec is None:
            return Verdict(False, "BadConfig", _unusable(MULTIKUEUE_CONFIGS, name, config))
        groups: dict[str, list[str]] = {"Missing": [], "Inactive": []}
        for worker in config.spec.clusters:
            connector = self._connections.connector(worker)
            if not self._config_cache.workers.named(worker):
                groups["Missing"].append(worker)
            elif not (connector and connector.state.active):
                groups["Inactive"].append(worker)
        message = ", ".join(f"{what} clusters: [{' '.join(names)}]" for what, names in groups.items() if names)
        if not message:
            return _ACTIVE
        usable = sum(map(len, groups.values())) < len(config.spec.clusters)
        return Verdict(usable, "SomeActiveClusters" if usable else "NoUsableClusters", message)
