"""What a job names on a worker: finding it there, and where a worker asks for that, putting it there.

Only a ConfigMap, Secret, Service or ResourceClaimTemplate that its owner has labelled is copied. A copy is owned by the
remote jobs that use it, so Kubernetes removes it after the last of them, whatever becomes of the hub.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

from hub.api import keys
from hub.api.meta import Meta, new_object, owned_by
from hub.api.model import Json
from hub.api.resources import CLAIM_TEMPLATES, NAMESPACES, SERVICES, Key, Resource
from hub.controllers.capacity.worker_limits import FleetLimits
from hub.controllers.dispatch.claim_templates import template_problem
from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.workers.access import may_create
from hub.controllers.workers.session import WorkerSession
from hub.errors import ClusterError, ConflictError, ForbiddenError, NotFoundError
from hub.jobs.job import Job
from hub.jobs.pods import pod_security
from hub.jobs.pods.references import ObjectRef
from hub.jobs.remote.copied_content import copied_content
from hub.kube.client import Cluster
from hub.kube.patches import replacing
from hub.turns import in_batches

_ACCOUNT_TOKEN = "kubernetes.io/service-account-token"


class ReferenceCopier(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._fleet_limits = context.use(FleetLimits)
        self._origin = context.origin

    async def problem(self, session: WorkerSession, namespace: str, reference: ObjectRef, copies: bool) -> str | None:
        """None also where the hub may not look."""
        if not reference.name:
            return await _kind_problem(session, namespace, reference.kind)
        key, name = reference.key(namespace), f"{reference.kind} {reference.name}"
        if reference.resource is CLAIM_TEMPLATES and (problem := await self._template_problem(session, key)):
            return problem
        try:
            there = await session.cluster.metadata(reference.resource, key)
        except ForbiddenError:
            return None
        if there and reference.resource in session.kinds.runtimes:
            return await self._runtime_problem(session, reference, key)
        if there and there.deleting and not reference.optional:
            return f"{name} is being deleted there"
        if not (copies and reference.can_be_copied):
            is_made = copies and reference.resource is NAMESPACES
            return None if there or is_made or reference.optional else f"{name} does not exist there"
        theirs = there is not None and not self._is_ours(there.labels)
        if why_not := await self._why_not_copied(reference, key):
            return None if theirs or reference.optional else f"{name} does not exist there, and {why_not}"
        if not (there or reference.optional or await may_create(session.cluster, reference.resource, namespace)):
            return f"{name} does not exist there, and the hub may not create {reference.resource.plural} there"
        return _clash(reference) if theirs else None

    async def _template_problem(self, session: WorkerSession, key: Key) -> str | None:
        charged = self._config_cache.request_rules(key.namespace).claim_templates.by_name.get(key.name)
        has_shapes = bool(self._fleet_limits.of(session.name).shapes)
        return await template_problem(session, key, charged, may_add_nodes=has_shapes)

    async def _runtime_problem(self, session: WorkerSession, reference: ObjectRef, key: Key) -> str | None:
        """The job is charged by the manager's runtime, and runs by the worker's."""
        both = (self._config_cache.runtime(reference.resource, key), await session.cluster.get(reference.resource, key))
        outline = next(kind.runtime_outline for kind in session.kinds if reference.resource in kind.runtimes)
        if len({outline(runtime) for runtime in both if runtime}) > 1:
            return f"its {reference.kind} {reference.name} has other pod counts or requests than the manager's"
        return None

    async def create_in_namespace(
        self, session: WorkerSession, resource: Resource, manifest: Json, *, dry_run: bool = False
    ) -> Json:
        """Makes a missing namespace first, on a worker that takes copies."""
        try:
            return await session.cluster.create(resource, manifest, dry_run=dry_run)
        except NotFoundError:
            if not self._fleet_limits.of(session.name).copies:
                raise
        await self._make_namespace(session, manifest["metadata"]["namespace"])
        return await session.cluster.create(resource, manifest, dry_run=dry_run)

    async def _make_namespace(self, session: WorkerSession, name: str) -> None:
        """It stays when its jobs are gone, since people may have put other things in it."""
        policy = {
            k: v for k, v in self._config_cache.namespace_labels(name).items() if k.startswith(pod_security.PREFIX)
        }
        if (standard := self._config_cache.pod_security(name)).strictness:
            policy[pod_security.ENFORCE] = standard.level
        manifest = new_object(NAMESPACES, name)
        manifest["metadata"]["labels"] = policy | {keys.ORIGIN: self._origin}
        with suppress(ConflictError):
            await session.cluster.create(NAMESPACES, manifest)

    async def copy_for(self, session: WorkerSession, users: Mapping[ObjectRef, Sequence[Job]]) -> None:
        """Each copy is owned by the remote jobs that use it. They are in one namespace."""
        wanted = ((reference, jobs) for reference, jobs in users.items() if reference.can_be_copied)
        await in_batches(partial(self._supply, session, jobs, reference) for reference, jobs in wanted)

    async def make_service(self, session: WorkerSession, jobs: Sequence[Job], service: Json) -> None:
        """One that a controller makes on the manager alone. A worker's own of that name is taken to serve."""
        reference = ObjectRef(SERVICES.kind, service["metadata"]["name"])
        try:
            there = await session.cluster.metadata(SERVICES, reference.key(jobs[0].meta.namespace))
        except ForbiddenError:
            return
        try:
            if there is None or self._is_ours(there.labels):
                await self._copy(session.cluster, reference, service, jobs)
        except ForbiddenError as error:
            raise ClusterError(f"its Pods need the Service {reference.name}, which was refused: {error}", 422) from None

    async def _supply(self, session: WorkerSession, jobs: Sequence[Job], reference: ObjectRef) -> None:
        key = reference.key(jobs[0].meta.namespace)
        if reference.resource is SERVICES and not await _may_look(session.cluster, reference, key):
            return  # A role from before Services were copied. The Service is taken on trust.
        why_not = await self._why_not_copied(reference, key)
        original = None if why_not else await self._manager.get(reference.resource, key)
        if original and original.get("type") == _ACCOUNT_TOKEN:
            original, why_not = None, "a ServiceAccount's token is never copied"
        if original and _may_be_copied(Meta.of(original)):
            await self._copy(session.cluster, reference, original, jobs)
        elif not reference.optional and not await session.cluster.metadata(reference.resource, key):
            raise ClusterError(
                f"{reference.kind} {reference.name} does not exist there, and {why_not or 'has changed'}", 422
            )

    async def _copy(self, worker: Cluster, reference: ObjectRef, original: Json, jobs: Sequence[Job]) -> None:
        key, content = reference.key(jobs[0].meta.namespace), _content(reference.resource, original)
        shared = {"controller": False, "blockOwnerDeletion": False}
        users = [owned_by(job.kind.resource, job.meta) | shared for job in jobs]
        if (there := await worker.get(reference.resource, key)) is None:
            copy = new_object(reference.resource, key.name, key.namespace, **content)
            copy["metadata"] |= {"labels": {keys.ORIGIN: self._origin}, "ownerReferences": users}
            await worker.create(reference.resource, copy | ({"type": original["type"]} if "type" in original else {}))
            return
        meta, owners = Meta.of(there), there["metadata"].get("ownerReferences") or []
        if not self._is_ours(meta.labels):
            raise ClusterError(_clash(reference), 422)
        changes = replacing(_content(reference.resource, there), content)
        known = {owner["uid"] for owner in owners}
        if new := [user for user in users if user["uid"] not in known]:
            changes["metadata"] = {"ownerReferences": [*owners, *new]}
        if changes:
            await worker.patch(reference.resource, meta, changes)

    async def _why_not_copied(self, reference: ObjectRef, key: Key) -> str | None:
        """Reads no content."""
        try:
            original = await self._manager.metadata(reference.resource, key)
        except ForbiddenError:
            return f"the hub may not read it on the manager; bind the ClusterRole {keys.COPY_READER} in this namespace"
        if original is None:
            return "not on the manager either"
        return None if _may_be_copied(original) else f"the manager's lacks the label {keys.COPY}=true"

    def _is_ours(self, labels: Mapping[str, str]) -> bool:
        return labels.get(keys.ORIGIN) == self._origin


def _content(resource: Resource, manifest: Json) -> Json:
    """A template's spec cannot change, so the worker refuses a new one until the old copy has gone with its jobs."""
    return {"spec": manifest["spec"]} if resource is CLAIM_TEMPLATES else copied_content(resource, manifest)


async def _kind_problem(session: WorkerSession, namespace: str, name: str) -> str | None:
    if (kind := session.kinds.get(name)) is None:
        return session.blind_to(name)
    if lack := session.lacks(kind):
        await session.look_for(kind)
        return lack
    may = session.access.may("create", kind.resource) or await may_create(session.cluster, kind.resource, namespace)
    return None if may else f"the hub may not create {kind.resource.plural} there"


async def _may_look(worker: Cluster, reference: ObjectRef, key: Key) -> bool:
    try:
        await worker.metadata(reference.resource, key)
    except ForbiddenError:
        return False
    return True


def _may_be_copied(original: Meta) -> bool:
    return original.labels.get(keys.COPY) == "true"


def _clash(reference: ObjectRef) -> str:
    name = f"{reference.kind} {reference.name}"
    return f"it has its own {name}, which is not the copy of the manager's that the job is to get"
