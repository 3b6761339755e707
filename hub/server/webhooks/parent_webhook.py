"""The webhooks for Deployments, StatefulSets and LeaderWorkerSets, which pass their queue on to their Pods."""

from hub.api import keys
from hub.api.meta import controller_of
from hub.api.resources import STATEFUL_SETS, Key
from hub.controllers.state.config_cache import ConfigCache
from hub.jobs.admission import defaults
from hub.jobs.kinds.pod import POD
from hub.jobs.manifest import label
from hub.jobs.paths import find
from hub.jobs.pod_admission import parent_rules
from hub.jobs.pod_admission.parents import Parent
from hub.jobs.registry import why_not_queued
from hub.kube.client import Cluster
from hub.kube.jobs.ancestors import queued_ancestors
from hub.server.webhooks.admission import Review
from hub.server.webhooks.entrances import Entrances, missing_queue, no_effect
from hub.server.webhooks.prospects import Prospects, priority_problems


class ParentWebhook:
    def __init__(self, manager: Cluster, config_cache: ConfigCache) -> None:
        self._manager = manager
        self._config_cache = config_cache
        self._entrances = Entrances(manager, config_cache)
        self._prospects = Prospects(manager, config_cache)

    async def mutate(self, review: Review) -> None:
        if (parent := await self._parent(review)) is None:
            return
        manifest, queue = review.new, label(review.new, keys.QUEUE_NAME)
        if not review.old:
            if await self._entrances.local_queue(review.namespace, queue or defaults.DEFAULT_QUEUE):
                if not queue:
                    defaults.use_default_queue(manifest)
            elif queue is None and not self._config_cache.config.manage_jobs_without_queue_name:
                return
            else:
                review.warnings.append(missing_queue(review.namespace, queue, review.kind))
        defaults.restore_notes(manifest, review.old)
        if not defaults.had_a_queue(review.old):
            defaults.stamp(manifest, review.user)
        # One whose label had no effect so far must be able to lose it, and stay as it is.
        if not review.old or queue is not None:
            parent.mark_templates()

    async def validate(self, review: Review) -> None:
        if (parent := await self._parent(review)) is None:
            return
        old = Parent(parent.resource, review.old) if review.old else None
        entrance = await self._entrances.local_queue(review.namespace, label(review.new, keys.QUEUE_NAME) or "")
        for_workers = await self._entrances.lead_to_workers(entrance)
        review.problems += parent_rules.problems(parent, old, for_workers=for_workers)
        job = parent_rules.parent_as_job(parent, for_workers)
        before = parent_rules.parent_as_job(old, for_workers) if old else None
        review.problems += priority_problems(self._config_cache, POD, review.namespace, job, before)
        if not review.problems:
            review.warnings += parent_rules.warnings(parent, old, for_workers=for_workers)
            review.warnings += await self._prospects.warnings(POD, review.namespace, job, before)

    async def validate_scale(self, review: Review) -> None:
        """`kubectl scale` and autoscalers write a Scale, which has none of the StatefulSet's labels."""
        found = await self._manager.get(STATEFUL_SETS, Key(review.namespace, review.new["metadata"]["name"]))
        if found and STATEFUL_SETS in self._config_cache.kinds.pod_frameworks:
            stateful_set = Parent(STATEFUL_SETS, found)
            if stateful_set.is_queued:
                review.problems += parent_rules.scaling_problems(stateful_set, find(review.new, "spec.replicas", 0))

    async def _parent(self, review: Review) -> Parent | None:
        """None for one that is left alone."""
        cache, namespace = self._config_cache, review.namespace
        is_labelled_anew = label(review.new, keys.QUEUE_NAME) is not None and not defaults.had_a_queue(review.old)
        resource = next((each for each in cache.kinds.pod_frameworks if each.kind == review.kind), None)
        if resource is None or not await self._entrances.is_managed(namespace):
            if is_labelled_anew:
                off = why_not_queued(review.api_version, review.kind)
                review.warnings.append(no_effect(f"the hub does not manage namespace {namespace}" if resource else off))
            return None
        parent, owner = Parent(resource, review.new), controller_of(review.new)
        if parent.is_part_of_a_set or await queued_ancestors(
            self._manager, cache.kinds, cache.config, namespace, owner
        ):
            return None
        return parent
