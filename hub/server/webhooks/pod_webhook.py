"""The webhooks for Pods: they gate a queued Pod, and guard what the hub has written on it."""

from typing import NamedTuple

from hub.api import keys
from hub.api.meta import controller_of
from hub.api.model import Json
from hub.api.resources import PODS, SERVICES, STATEFUL_SETS, Key
from hub.api.validation import fields
from hub.api.validation.fields import Problem
from hub.controllers.state.config_cache import ConfigCache
from hub.jobs.admission.defaults import DEFAULT_QUEUE
from hub.jobs.kinds.pod import POD
from hub.jobs.manifest import annotation, label
from hub.jobs.paths import find
from hub.jobs.pod_admission import gating, pod_rules
from hub.jobs.pod_admission.parents import Parent
from hub.jobs.pod_groups import subdomain
from hub.jobs.pod_groups.member import gates_of
from hub.kube.client import Cluster
from hub.kube.jobs.ancestors import pod_parent, queued_ancestors
from hub.server.webhooks import copies
from hub.server.webhooks.admission import Review
from hub.server.webhooks.entrances import Entrances, missing_queue, no_effect
from hub.server.webhooks.prospects import Prospects, priority_problems


class _Queued(NamedTuple):
    queue: str
    """Empty if it must wait to be given one."""
    parent: Parent | None = None


class PodWebhook:
    def __init__(self, manager: Cluster, config_cache: ConfigCache) -> None:
        self._manager = manager
        self._config_cache = config_cache
        self._entrances = Entrances(manager, config_cache)
        self._prospects = Prospects(manager, config_cache)

    async def mutate(self, review: Review) -> None:
        if review.old:
            if self._is_queued(review.old):
                gating.restore_notes(review.new, review.old)
        elif queued := await self._queue_of(review):
            await self._gate(review, queued)
        else:
            gating.leave_alone(review.new)

    async def validate(self, review: Review) -> None:
        pod, old = review.new, review.old
        if old and not self._is_queued(old):
            _check_late_labels(review, old)
        elif old or (self._is_queued(pod) and keys.ADMISSION_GATE in gates_of(pod)):
            review.problems += pod_rules.problems_through(review.subresource, pod)
            review.problems += pod_rules.problems(pod, old)
            review.warnings += () if review.problems else pod_rules.warnings(pod, old)
            # A controller's Pod may replace one of a group that runs. If not, the leader keeps it waiting.
            if old or not (review.is_from_the_control_plane and controller_of(pod)):
                await self._check_prospects(review)
        elif await self._queue_of(review) or self._is_queued(pod):
            why = "another webhook gave the Pod a queue or removed its gate after the hub's had its turn; try again"
            review.problems.append(Problem("spec.schedulingGates", why))

    async def _check_prospects(self, review: Review) -> None:
        new, old = pod_rules.pod_as_job(review.new), review.old and pod_rules.pod_as_job(review.old)
        review.problems += priority_problems(self._config_cache, POD, review.namespace, new, old)
        review.warnings += () if review.problems else await self._prospects.warnings(POD, review.namespace, new, old)

    def _is_queued(self, pod: Json) -> bool:
        return bool(self._config_cache.kinds.pod_frameworks) and gating.is_queued(pod)

    async def _queue_of(self, review: Review) -> _Queued | None:
        """None for a new Pod that is left alone."""
        pod, cache, namespace = review.new, self._config_cache, review.namespace
        named, said_parent = label(pod, keys.QUEUE_NAME), annotation(pod, keys.SUSPENDING_PARENT)
        if not await self._entrances.is_managed(namespace):
            if named is not None:
                review.warnings.append(f"the hub does not manage namespace {namespace}, so the Pod is not queued")
            return None
        if said_parent == keys.HUB and cache.kinds.pod_frameworks:
            return _Queued(named or "")  # A manager's copy.
        queue = named or await self._default_queue(review)
        if queue is None and said_parent is None:
            return None
        found, owner = await pod_parent(self._manager, namespace, controller_of(pod))
        if await queued_ancestors(self._manager, cache.kinds, cache.config, namespace, owner):
            return None  # It runs on that job's quota.
        parent = found and Parent(*found)
        if parent and parent.resource in cache.kinds.pod_frameworks and parent.framework == said_parent:
            return _Queued(label(parent.manifest, keys.QUEUE_NAME) or queue or "", parent)
        # The controller of a queued parent may make one more Pod just after the parent is deleted.
        if queue is not None and (PODS in cache.kinds.pod_frameworks or cache.kinds.queues_pods_of(said_parent)):
            return _Queued(queue)
        return None

    async def _default_queue(self, review: Review) -> str | None:
        cache, named = self._config_cache, label(review.new, keys.QUEUE_NAME)
        # A kubelet creates the mirrors of its static pods. A user could only pretend to be either.
        is_trusted = review.is_from_the_control_plane or "system:nodes" in review.groups
        if PODS not in cache.kinds.pod_frameworks or (is_trusted and gating.is_of_the_system(review.new)):
            return named
        if await self._entrances.local_queue(review.namespace, DEFAULT_QUEUE):
            return DEFAULT_QUEUE
        return "" if cache.config.manage_jobs_without_queue_name else named

    async def _gate(self, review: Review, queued: _Queued) -> None:
        pod, submitter = review.new, review.user
        if pod["spec"].get("nodeName"):
            review.problems.append(Problem("spec.nodeName", "would skip the queue; use a node selector"))
            return
        if label(pod, keys.ORIGIN) and await copies.is_saved_from_a_worker(self._manager, review):
            review.problems.append(copies.ORPHANED)
            return
        gating.take_back(pod)
        if queued.parent:
            queued.parent.adopt(pod)
            if queued.parent.resource is STATEFUL_SETS and await self._lacks_its_service(review, queued.parent):
                pod["metadata"]["annotations"][keys.SUBDOMAIN_SERVICE] = subdomain.ABSENT
            # Anyone who may create a Pod can name an owner for it.
            if review.is_from_the_control_plane:
                submitter = annotation(queued.parent.manifest, keys.SUBMITTER) or submitter
        entrance = await self._entrances.local_queue(review.namespace, queued.queue)
        if entrance is None:
            review.warnings.append(missing_queue(review.namespace, queued.queue, "Pod"))
        # What a manager has sent here stays here: sent on, it would be out of that manager's reach.
        for_workers = label(pod, keys.ORIGIN) is None and await self._entrances.lead_to_workers(entrance)
        gating.gate(pod, queued.queue, submitter, for_workers=for_workers)

    async def _lacks_its_service(self, review: Review, stateful_set: Parent) -> bool:
        name = find(stateful_set.manifest, "spec.serviceName", "")
        # An old StatefulSet's has not been validated, and it becomes part of a URL.
        is_named = not any(fields.subdomain(name, ""))
        return is_named and await self._manager.metadata(SERVICES, Key(review.namespace, name)) is None


def _check_late_labels(review: Review, old: Json) -> None:
    why = "a Pod is queued only as it is created"
    if gating.is_queued(review.new) and not gating.is_queued(old):
        review.problems.append(Problem(f"metadata.labels[{keys.MANAGED}]", f"is for the hub to set, and {why}"))
    elif label(old, keys.QUEUE_NAME) is None:
        review.warnings.append(no_effect(why))
