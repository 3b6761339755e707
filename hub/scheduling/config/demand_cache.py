"""Each workload's latest demand.

The simple way is to call `demand_of` whenever the cycle looks at a workload. It looks at each job many times,
mostly for a new status, and that call was nearly half the cost of a look.
"""

from hub.api import keys
from hub.api.resources import Key
from hub.jobs.job import Job
from hub.jobs.pod_groups.pod_job import PodJob
from hub.jobs.pods.request_rules import RequestRules
from hub.lifecycle.model.causes import Cause
from hub.lifecycle.model.records import Demand
from hub.lifecycle.objects.workload_object import WorkloadObject
from hub.scheduling.config.demand import Priorities, demand_of


class DemandCache:
    def __init__(self) -> None:
        self._latest: dict[Key, tuple[object, tuple[Demand, Cause | None]]] = {}
        """What it was worked out from, and the result."""

    def demand_of(
        self,
        job: Job | None,
        seen: WorkloadObject | None,
        priorities: Priorities,
        rules: RequestRules,
        *,
        as_admitted: bool = False,
    ) -> tuple[Demand, Cause | None]:
        if job is None or as_admitted or not _describes_its_own_pods(job):
            return demand_of(job, seen, priorities, rules, as_admitted=as_admitted)
        # The generation counts the edits of all but the metadata and the status.
        of_job = (job.meta.uid, job.meta.generation, job.meta.labels, job.meta.annotations)
        of_object = seen and (seen.priority, seen.priority_class, seen.meta.annotations.get(keys.CLASS_VALUE))
        inputs, latest = (of_job, of_object, priorities, rules), self._latest.get(job.workload_key)
        if latest is None or latest[0] != inputs:
            latest = self._latest[job.workload_key] = (inputs, demand_of(job, seen, priorities, rules))
        return latest[1]

    def forget(self, key: Key) -> None:
        self._latest.pop(key, None)


def _describes_its_own_pods(job: Job) -> bool:
    """A prebuilt Workload, a runtime or another Pod of its group can change while the job does not."""
    return not (job.prebuilt_key or job.kind.runtimes or isinstance(job, PodJob))
