"""The webhooks for jobs: they suspend a queued job, hand it to the hub, and stamp who submitted it."""

from contextlib import suppress

from hub.api import keys
from hub.api.meta import controller_of
from hub.api.model import Json
from hub.api.resources import WORKLOADS, Key
from hub.api.validation.fields import Problem, subdomain
from hub.controllers.state.config_cache import ConfigCache
from hub.errors import InvalidObjectError
from hub.jobs import ancestry
from hub.jobs.admission import defaults, validation
from hub.jobs.admission.defaults import DEFAULT_QUEUE
from hub.jobs.admission.key_warnings import key_warnings
from hub.jobs.edits import reapply
from hub.jobs.edits.warnings import edit_warnings
from hub.jobs.job import Job
from hub.jobs.kind import JobKind
from hub.jobs.kinds.pod import POD
from hub.jobs.manifest import annotation, label
from hub.jobs.registry import why_not_queued
from hub.jobs.resubmission import saved
from hub.jobs.start import take_back
from hub.kube.client import Cluster
from hub.kube.jobs.ancestors import queued_ancestors
from hub.server.webhooks import copies
from hub.server.webhooks.admission import Review
from hub.server.webhooks.crd_fields import CrdFields
from hub.server.webhooks.entrances import Entrances, missing_queue, no_effect
from hub.server.webhooks.prospects import Prospects, priority_problems


class JobWebhook:
    def __init__(self, manager: Cluster, config_cache: ConfigCache) -> None:
        self._manager = manager
        self._config_cache = config_cache
        self._entrances = Entrances(manager, config_cache)
        self._fields = CrdFields(manager)
        self._prospects = Prospects(manager, config_cache)

    async def mutate(self, review: Review) -> None:
        job, queue = review.new, label(review.new, keys.QUEUE_NAME)
        if (kind := self._kind(review)) is None:
            return
        came_suspended = _came_suspended(kind, job)
        # A copy of a job that was running becomes what was submitted, and policies see the result.
        # A child inherits the annotation too, but has to run where its parent does.
        if not review.old and annotation(job, keys.BEFORE_START) and not await self._ancestors(review):
            take_back(kind, job)
        if await copies.is_saved_from_a_worker(self._manager, review) and not await self._ancestors(review):
            await self._take_back_from_a_worker(review, kind)
        defaults.restore_notes(job, review.old)
        if _exemption(kind, job):
            return
        if queue is not None and not defaults.had_a_queue(review.old):
            defaults.stamp(job, review.user)
        if not await self._entrances.is_managed(review.namespace):
            if queue is not None and not review.old:
                review.warnings.append(
                    f"the hub does not manage namespace {review.namespace}, so the job is not queued"
                )
        elif ancestors := await self._ancestors(review):
            _hold_child(review, kind, ancestors)
        elif not review.old:
            await self._queue_new_job(review, kind, queue, came_suspended=came_suspended)
        elif queue is not None and defaults.keep_suspended(kind, job, review.old):
            review.warnings.append("the job stays suspended until it is admitted")
        elif queue is not None and reapply.keep_started(kind, job, review.old, review.field_manager):
            review.warnings.append(
                "the job has started, so what this apply only repeats, such as suspend or a size, is left as the hub "
                f"has set it. To stop a running job, patch {kind.suspend} to true"
            )
        if queue is not None and kind.kueues_suspend and kind.is_suspended(job):
            kind.suspending(True, job)  # Kueue's field alone does not stop a job that is running.

    async def validate(self, review: Review, *, is_read: bool = True) -> None:
        """Unless the answer `is_read` by someone, the costlier warnings are left out."""
        kind = self._kind(review)
        if kind is None:
            why = why_not_queued(review.api_version, review.kind)
            review.warnings.append(no_effect(why))
        elif exemption := _exemption(kind, review.new):
            review.warnings.append(no_effect(exemption))
        elif await self._entrances.is_managed(review.namespace) and not await self._ancestors(review):
            has_default = bool(self._config_cache.local_queues.get(Key(review.namespace, DEFAULT_QUEUE)))
            review.problems += validation.problems(kind, review.new, review.old, has_default_queue=has_default)
            review.problems += priority_problems(self._config_cache, kind, review.namespace, review.new, review.old)
            review.warnings += validation.warnings(kind, review.new, review.old)
            if review.old and not review.problems:
                review.warnings += edit_warnings(kind, review.new, review.old)
            if not review.old and not kind.is_suspended(review.new):
                why = "another webhook gave it a queue or unsuspended it after the hub's had its turn; try again"
                review.problems.append(Problem(kind.suspend, why))
            if review.problems:
                return
            if is_read:
                review.warnings += await self._prospects.warnings(kind, review.namespace, review.new, review.old)
            if not review.old and kind.manager_of(review.new) == keys.MULTIKUEUE:
                self._warn_of_pod_security(review, kind)
            if not review.old and kind.resource.is_custom:
                await self._check_fields(review, kind)

    async def vet(self, kind: JobKind, job: Json, user: str) -> str | None:
        """Both webhooks, for a job that the hub is about to create in that user's name."""
        resource = kind.resource
        review = Review(resource.group, resource.version, resource.kind, job["metadata"]["namespace"], user, job, None)
        await self.mutate(review)
        await self.validate(review, is_read=False)
        return "; ".join(map(str, review.problems)) or None

    async def _take_back_from_a_worker(self, review: Review, kind: JobKind) -> None:
        """Only a hub's copy, and only for workers. Any other could be one that its manager still runs elsewhere."""
        queue = label(review.new, keys.QUEUE_NAME) or DEFAULT_QUEUE
        entrance = await self._entrances.local_queue(review.namespace, queue)
        if saved.is_a_hubs_copy(review.new) and await self._entrances.lead_to_workers(entrance):
            saved.drop_marks_of_a_copy(kind, review.new)
            review.warnings += [] if review.old else [saved.FROM_A_WORKER]
        elif label(review.new, keys.ORIGIN) and label(review.new, keys.QUEUE_NAME):
            review.problems.append(copies.ORPHANED)

    def _warn_of_pod_security(self, review: Review, kind: JobKind) -> None:
        standard = self._config_cache.pod_security(review.namespace)
        with suppress(InvalidObjectError):
            if standard.strictness and (rejection := standard.rejection(kind.roles(review.new))):
                review.warnings.append(f"the job will not be sent to a worker, since {rejection}")

    def _kind(self, review: Review) -> JobKind | None:
        kind = self._config_cache.kinds.find(review.group, review.kind)
        return kind if kind and kind is not POD and kind.resource.version == review.version else None

    async def _check_fields(self, review: Review, kind: JobKind) -> None:
        paths = [kind.suspend]
        if kind.manager_of(review.new) == keys.MULTIKUEUE:
            paths.append(kind.managed_by)
        for path in paths:
            if not await self._fields.keeps(kind.resource, path):
                why = f"this version of {review.kind} has no such field, so the job would also start on the manager"
                review.problems.append(Problem(path, f"{why}; upgrade its operator and CRD"))
        for path, release in kind.needed_fields:
            if not await self._fields.keeps(kind.resource, path):
                why = f"the manager's {review.kind} has no such field; upgrade to {release} or newer"
                review.problems.append(Problem(path, why))

    async def _queue_new_job(self, review: Review, kind: JobKind, queue: str | None, *, came_suspended: bool) -> None:
        name = queue or DEFAULT_QUEUE
        entrance = await self._entrances.local_queue(review.namespace, name)
        if not queue and entrance:
            defaults.use_default_queue(review.new)
            defaults.stamp(review.new, review.user)
        elif queue is None and not self._config_cache.config.manage_jobs_without_queue_name:
            # Its author may have meant to queue it.
            review.warnings += key_warnings(kind, review.new)
            return
        elif entrance is None:
            review.warnings.append(missing_queue(review.namespace, queue, "job"))
        # What a manager has sent here stays here: sent on, it would be out of that manager's reach.
        is_copy = label(review.new, keys.ORIGIN) is not None
        for_workers = not is_copy and await self._entrances.lead_to_workers(entrance)
        saved.drop_generated_selector(kind, review.new)
        if came_suspended and not is_copy:
            reapply.note_suspension(review.new)
        defaults.hand_over(kind, review.new, for_workers=for_workers)
        if not is_copy:
            await self._check_prebuilt(review)

    async def _check_prebuilt(self, review: Review) -> None:
        name = annotation(review.new, keys.PREBUILT_WORKLOAD) or label(review.new, keys.PREBUILT_WORKLOAD)
        if name and not any(subdomain(name, "")):
            found = await self._manager.get(WORKLOADS, Key(review.namespace, name))
            if found is None or controller_of(found):
                review.warnings.append(f"the job waits until there is a Workload {name} that belongs to no other job")

    async def _ancestors(self, review: Review) -> list[Job]:
        """A job that descends from a queued job runs on that one's quota."""
        cache, owner = self._config_cache, controller_of(review.new)
        return await queued_ancestors(self._manager, cache.kinds, cache.config, review.namespace, owner)


def _hold_child(review: Review, kind: JobKind, ancestors: list[Job]) -> None:
    """One that is running already is for the leader to stop."""
    starts = not kind.is_suspended(review.new) and (review.old is None or kind.is_suspended(review.old))
    if starts and (why := ancestry.reason_to_suspend(ancestors)):
        kind.suspending(True, review.new)
        review.warnings.append(f"the job is suspended, since {why}. Its creator can resume it while that job runs here")


def _came_suspended(kind: JobKind, job: Json) -> bool:
    """On a second call for one request, the suspension may be that of the first."""
    if defaults.was_stamped_just_now(job):
        return annotation(job, keys.CREATED_SUSPENDED) is not None
    return kind.is_suspended(job)


def _exemption(kind: JobKind, job: Json) -> str | None:
    return kind.exemption(job) if kind.exemption else None
