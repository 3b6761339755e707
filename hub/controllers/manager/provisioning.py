"""The controller of provisioning checks. Like any check's controller, it works through the Workload alone.

It keeps no state: an attempt's number is the check's `retryCount`, and its outcome is on its request.
"""

import asyncio
from typing import NoReturn

import structlog

from hub import clock
from hub.api import conditions, keys, resources
from hub.api.meta import Meta, key_of, owned_by
from hub.api.model import Json
from hub.api.resources import POD_TEMPLATES, PROVISIONING_REQUESTS, WORKLOADS, Key, Resource
from hub.controllers.runtime.call_budget import CallBudget
from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.runtime.work_queue import WorkQueue
from hub.errors import ClusterError, ConflictError
from hub.kube.discovery import served
from hub.kube.informer import Informer
from hub.lifecycle.objects.workload_object import WorkloadObject
from hub.lifecycle.provisioning.lookups import by_owner
from hub.lifecycle.provisioning.requests import DesiredRequest, Request
from hub.lifecycle.status import check_entries
from hub.scheduling.config.resolution import pod_set_info_of

log = structlog.get_logger()

_DISCOVERY_SECONDS = 2
_REFUSED_RETRY_SECONDS = 10
_NO_API = "the cluster does not serve ProvisioningRequests; install the autoscaler's CRD"


class Provisioning(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._workloads = context.manager_jobs.objects
        self._requests: Informer[Request] | None = None
        self._obstacle: str | None = None
        """Why there are no `_requests`, unless they are about to be listed."""
        self._deleted: set[str] = set()
        """UIDs of requests that were deleted, until the watch says so too."""
        self._in_use = asyncio.Event()
        self._queue = WorkQueue("provisioning", self._reconcile, CallBudget(self._lease, 4))
        context.topics.config_changed.subscribe(lambda change: self._declared(change.resource, change.meta.name))
        context.topics.workload_object_changed.subscribe(self._workload_changed)

    async def run(self) -> None:
        for check in self._config_cache.checks:
            self._declared(resources.ADMISSION_CHECKS, check.meta.name)
        await self._in_use.wait()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._queue.run())
            tasks.create_task(self._follow_requests())

    def _declared(self, resource: Resource, name: str) -> None:
        if resource is resources.PROVISIONING_REQUEST_CONFIGS:
            for check in self._config_cache.checks.lookup(name):
                self._check_changed(check.meta.name)
        elif resource is resources.ADMISSION_CHECKS and self._is_ours(name):
            self._in_use.set()
            self._check_changed(name)

    def _check_changed(self, name: str) -> None:
        for workload in self._workloads.lookup(name):
            self._queue.add(workload.meta.key)

    def _workload_changed(self, key: Key) -> None:
        if self._in_use.is_set():
            self._queue.add(key)

    def _request_changed(self, old: Request | None, new: Request | None) -> None:
        if old and (new is None or new.meta.uid != old.meta.uid):
            self._deleted.discard(old.meta.uid)
        for key in {key for request in (old, new) if request for key in by_owner(request)}:
            self._queue.add(key)

    def _is_going(self, request: Request) -> bool:
        return request.meta.deleting or request.meta.uid in self._deleted

    def _is_ours(self, name: str) -> bool:
        check = self._config_cache.checks.named(name)
        return bool(check and check.spec and check.spec.controller_name == keys.PROVISIONING)

    async def _follow_requests(self) -> NoReturn:
        """The CRD may come, go or change its version at any time."""
        while True:
            try:
                if resource := await served(self._manager, PROVISIONING_REQUESTS, "v1beta1"):
                    requests = Informer(self._manager, resource, Request.of, self._request_changed, index=by_owner)
                    await requests.open()
                    self._use(requests, None)
                    await requests.follow()
                self._use(None, _NO_API)
            except ClusterError as error:
                obstacle = f"cannot watch ProvisioningRequests: {error}"
                if obstacle != self._obstacle:
                    log.warning(obstacle)
                self._use(None, obstacle)
            await asyncio.sleep(_DISCOVERY_SECONDS)

    def _use(self, requests: Informer[Request] | None, obstacle: str | None) -> None:
        if (requests, obstacle) == (self._requests, self._obstacle):
            return
        self._requests, self._obstacle = requests, obstacle
        for check in self._config_cache.checks:
            self._declared(resources.ADMISSION_CHECKS, check.meta.name)
        for request in requests or ():
            self._request_changed(None, request)

    async def _reconcile(self, key: Key) -> None:
        workload, requests = self._workloads.get(key), self._requests
        owned = [r for r in requests.lookup(key) if r.meta.labels.get(keys.MANAGED) == "true"] if requests else []
        if workload is None or not (owned or any(map(self._is_ours, workload.checks))):
            return  # Kubernetes deletes what a deleted Workload owned.
        owned = [request for request in owned if request.owners[key.name] == workload.meta.uid]
        old = workload.status().get("admissionChecks", [])
        new, kept = list(old), set[str]()
        for index, check in enumerate(old if _wants_nodes(workload) else ()):
            if self._is_ours(check["name"]) and (fields := await self._advance(workload, check, owned, kept)):
                new[index] = check_entries.with_fields(check, fields, clock.now())
        for request in owned:
            if requests and request.meta.name not in kept and not self._is_going(request):
                await self._manager.delete(requests.resource, request.meta)
                self._deleted.update(r.meta.uid for r in requests.lookup(key) if r.meta.uid == request.meta.uid)
        if new != old:
            changes = {"status": {"admissionChecks": new}}
            self._workloads.wrote(await self._manager.patch(WORKLOADS, workload.meta, changes, "status"))

    async def _advance(
        self, workload: WorkloadObject, check: Json, owned: list[Request], kept: set[str]
    ) -> Json | None:
        """The check's next fields. Adds to `kept` the request that it still needs."""
        desired, pending = self._desired(workload, check), check["state"] == "Pending"
        if desired is None:
            # What runs on provisioned nodes keeps them, although an admin has removed the settings.
            kept.update(() if pending else (request.meta.name for request in owned))
            return {"message": "the check is not active"} if pending else None
        if request := next(filter(desired.is_met_by, owned), None):
            kept.add(request.meta.name)
            is_open = check["state"] in ("Pending", "Ready") and not self._is_going(request)
            return desired.verdict(request) if is_open else None
        if not pending or desired.is_admitted:
            return None
        if not desired.pod_sets():
            return {"state": "Ready", "message": "the provisioning request is not needed"}
        if self._requests is None:
            return {"message": self._obstacle} if self._obstacle else None
        if any(request.meta.name == desired.name for request in owned):
            return None  # One with other settings has the name. Its deletion brings this Workload back.
        try:
            await self._create(desired, self._requests)
        except ClusterError as error:
            if not (error.refused or isinstance(error, ConflictError)):
                raise
            self._queue.add_after(workload.meta.key, 1 if isinstance(error, ConflictError) else _REFUSED_RETRY_SECONDS)
            return {"message": f"cannot create the provisioning request: {error}"}
        return {"message": ""}

    def _desired(self, workload: WorkloadObject, check: Json) -> DesiredRequest | None:
        declared = self._config_cache.checks.named(check["name"])
        name = declared and declared.spec and declared.spec.parameters_of(resources.PROVISIONING_REQUEST_CONFIGS)
        config = self._config_cache.provisioning_configs.named(name) if name else None
        if config is None or config.spec is None:
            return None
        flavors = {f.meta.name: pod_set_info_of(f.spec) for f in self._config_cache.flavors if f.spec}
        return DesiredRequest(workload, check, config.spec, flavors)

    async def _create(self, desired: DesiredRequest, requests: Informer[Request]) -> None:
        """Templates come first, or the autoscaler would fail the request. Until it exists, the Workload owns them."""
        templates = [await self._create_template(desired, manifest) for manifest in desired.templates()]
        created = await self._manager.create(requests.resource, desired.request(requests.resource))
        requests.wrote(created)
        # A cluster that checks owners would refuse `blockOwnerDeletion` while the CRD is new to it.
        owners = {"ownerReferences": [owned_by(requests.resource, Meta.of(created)) | {"blockOwnerDeletion": False}]}
        for template in templates:
            await self._manager.patch(POD_TEMPLATES, template, {"metadata": owners}, if_unchanged=False)

    async def _create_template(self, desired: DesiredRequest, manifest: Json) -> Meta:
        """One of that name from an earlier reservation may be for another flavor, and is about to be collected."""
        try:
            return Meta.of(await self._manager.create(POD_TEMPLATES, manifest))
        except ConflictError:
            found = await self._manager.get(POD_TEMPLATES, key_of(manifest))
            if found is None or not desired.made(old := Meta.of(found)):
                raise
        is_ours = old.controller and old.controller.uid == desired.workload.meta.uid
        if is_ours and old.annotations.get(keys.RESERVATION) == desired.reservation:
            return old
        await self._manager.delete(POD_TEMPLATES, old)
        return Meta.of(await self._manager.create(POD_TEMPLATES, manifest))


def _wants_nodes(workload: WorkloadObject) -> bool:
    listed = workload.status().get("conditions", ())
    reserved = workload.has_admission and conditions.is_true(listed, "QuotaReserved")
    return reserved and workload.active and not (workload.result or conditions.is_true(listed, "Evicted"))
