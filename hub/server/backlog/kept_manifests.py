"""The manifests of jobs that have ended. They may hold secrets, so it takes the right to get that kind of job."""

import orjson
from aiohttp import web

from hub.api import keys
from hub.api.model import Json, Model
from hub.jobs.paths import descend
from hub.jobs.registry import JobKinds
from hub.jobs.resubmission.rerun import for_rerun
from hub.pacing import Pace
from hub.server.aggregated import failure
from hub.server.backlog.part import Item, JobId, Part, RejectionError
from hub.server.limits import LARGEST_PART
from hub.server.user_request import STATEMENT_SECONDS, UserRequest
from hub.server.viewer import Viewer
from hub.store.backlog import rerunning
from hub.store.backlog.rerunning import KeptJob
from hub.store.db.database import Database

_UNKNOWN = "the hub has no manifest of such a job that has ended"


class ManifestRequest(Model):
    id: JobId


class KeptManifests:
    def __init__(self, kinds: JobKinds, database: Database) -> None:
        self._kinds = kinds
        self._database = database

    async def read(self, request: UserRequest, asked: ManifestRequest) -> Json:
        """Ready to be created."""
        async with request.viewer.turn():
            kept = await self._kept(request.viewer, request.namespace, [asked.id])
        if asked.id not in kept:
            raise failure(web.HTTPNotFound, _UNKNOWN)
        return {"manifest": self._manifest(kept[asked.id])}

    async def items_of(self, viewer: Viewer, part: Part) -> list[Item]:
        """Of a rerun. They never leave the hub."""
        kept, items, pace = await self._kept(viewer, part.namespace, part.replaces), [], Pace()
        for number, job_id in enumerate(part.replaces, part.first):
            job = kept.get(job_id)
            if job is None or (job.submission, job.first_submission_id) != (part.submission, part.rerun_of):
                raise RejectionError(number, f"{_UNKNOWN} in submission {part.submission}")
            items.append(Item(self._manifest(job), job.parameters, job_id))
            await pace.keep()
        return items

    async def _kept(self, viewer: Viewer, namespace: str, ids: list[str]) -> dict[str, KeptJob]:
        await viewer.required_scope(namespace)
        async with self._database.aside(STATEMENT_SECONDS) as transaction:
            if await rerunning.size_of(transaction, namespace, ids) > LARGEST_PART:
                raise failure(web.HTTPBadRequest, f"those jobs' manifests have more than {LARGEST_PART // 2**20} MiB")
            found = await rerunning.kept(transaction, namespace, ids)
        kinds = {name: kind for name in {job.job_kind for job in found.values()} if (kind := self._kinds.get(name))}
        for kind in kinds.values():
            await viewer.require("get", kind.resource, namespace)
        return {job_id: job for job_id, job in found.items() if job.job_kind in kinds}

    def _manifest(self, job: KeptJob) -> Json:
        kind = self._kinds.get(job.job_kind)
        assert kind
        manifest = for_rerun(kind, orjson.loads(job.manifest))
        if job.priority_class:
            descend(manifest, "metadata.labels")[keys.PRIORITY_CLASS] = job.priority_class
        return manifest
