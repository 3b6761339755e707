"""What a job, or a Workload without one, asks of the scheduler."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from hub.api import keys
from hub.errors import InvalidObjectError
from hub.jobs.job import Job
from hub.jobs.pod_sets import PodSetSpec, measure
from hub.lifecycle.records import Cause, Demand, PriorityClass
from hub.lifecycle.workload_object import WorkloadObject


@dataclass(frozen=True)
class Priorities:
    values: Mapping[PriorityClass, int] = field(default_factory=dict)
    default: PriorityClass | None = None


def demand_of(job: Job | None, seen: WorkloadObject | None, priorities: Priorities) -> tuple[Demand, Cause | None]:
    """The demand, and what is wrong with it, if anything.

    Once there is a Workload, its priority counts, since users may edit it.
    """
    specs = job.pod_sets() if job else seen.pod_sets if seen else ()
    local_queue = job.meta.labels.get(keys.QUEUE_NAME, "") if job else seen.local_queue if seen else ""
    demand = Demand(local_queue, (), seen.priority or 0, seen.priority_class) if seen else Demand(local_queue)
    try:
        demand = replace(demand, pod_sets=tuple(map(measure, specs)))
    except InvalidObjectError as error:
        return demand, Cause("InvalidRequest", str(error))
    wanted = job and (_named_class(job, specs) or (None if seen else priorities.default))
    if not wanted or wanted == demand.priority_class:
        return demand, None
    if wanted not in priorities.values:
        return demand, Cause("PriorityClassNotFound", f"{wanted.kind} {wanted.name} doesn't exist")
    return replace(demand, priority=priorities.values[wanted], priority_class=wanted), None


def _named_class(job: Job, specs: tuple[PodSetSpec, ...]) -> PriorityClass | None:
    if name := job.meta.labels.get(keys.PRIORITY_CLASS):
        return PriorityClass("WorkloadPriorityClass", name)
    name = next(filter(None, (spec.pod_spec.get("priorityClassName") for spec in specs)), None)
    return PriorityClass("PriorityClass", name) if name else None
