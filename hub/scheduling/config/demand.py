"""What a job, or a Workload without one, asks of the scheduler."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from hub.api import keys
from hub.api.extensions.subscriptions import Subscription
from hub.errors import InvalidObjectError
from hub.jobs import elastic, limits
from hub.jobs.cluster_affinity import ClusterAffinity
from hub.jobs.job import Job
from hub.jobs.kinds.pod import IncompleteGroupError
from hub.jobs.manifest import positive_integer
from hub.jobs.paths import find
from hub.jobs.pod_groups.pod_job import PodJob
from hub.jobs.pods.pod_sets import PodSet, PodSetSpec, measure, size_of
from hub.jobs.pods.references import ObjectRef, references_of
from hub.jobs.pods.request_rules import RequestRules
from hub.jobs.pods.topology import check_groups
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.records import Demand, PriorityClass
from hub.lifecycle.objects.workload_object import WorkloadObject


@dataclass(frozen=True)
class Priorities:
    values: Mapping[PriorityClass, int] = field(default_factory=dict)
    default: PriorityClass | None = None


def demand_of(
    job: Job | None,
    seen: WorkloadObject | None,
    priorities: Priorities,
    rules: RequestRules,
    *,
    as_admitted: bool = False,
) -> tuple[Demand, Cause | None]:
    """The demand, and what is wrong with it, if anything. `as_admitted` takes the pod sets from the Workload."""
    owner, job = job, None if job and job.prebuilt_key else job  # A prebuilt Workload speaks for its job.
    local_queue = job.meta.labels.get(keys.QUEUE_NAME, "") if job else seen.local_queue if seen else ""
    demand, problem, malformed = Demand(local_queue), None, None
    try:
        specs = job.pod_sets() if job and not as_admitted else seen.pod_sets if seen else ()
    except IncompleteGroupError as error:
        specs, problem = (), Cause(Reason.AWAITING_PODS, str(error))
    except InvalidObjectError as error:
        specs, malformed = (), error
    if owner and owner is not job and elastic.is_elastic(owner) and (sizes := owner.sizes()):
        specs = tuple(replace(spec, count=sizes.get(spec.name, spec.count)) for spec in specs)
    # Once there is a Workload its priority counts, since users may edit it.
    if seen:
        demand = Demand(local_queue, (), as_priority(seen.priority or 0), seen.priority_class)
    wanted = (_named_class(job, specs) or (None if seen else priorities.default)) if job else None
    value = priorities.values.get(wanted) if wanted else None
    if wanted and (wanted != demand.priority_class or (seen and seen.predates(value))):
        if value is None:
            problem = Cause(Reason.PRIORITY_CLASS_NOT_FOUND, f"{wanted.kind} {wanted.name} doesn't exist")
        else:
            demand = Demand(local_queue, (), value, wanted)
    if owner and (subscription := Subscription.of(owner.meta.annotations)):
        demand = replace(demand, subscription=subscription)
    seconds = (
        positive_integer(job.meta.labels.get(keys.MAX_EXECUTION_TIME)) if job else seen.max_seconds if seen else None
    )
    try:
        if malformed:
            raise malformed
        limits.check_size(size_of(specs), "pod templates")
        pod_sets = tuple(measure(spec, rules) for spec in specs)
        check_groups(pod_set.topology for pod_set in pod_sets)
        demand = replace(demand, max_seconds=seconds, deadline_seconds=_deadline(owner), pod_sets=pod_sets)
        return (_with_placement(demand, owner, specs) if owner else demand), problem
    except (InvalidObjectError, AttributeError, TypeError) as error:
        return demand, Cause(Reason.INVALID_REQUEST, f"The pods cannot be admitted: {error}")


def _deadline(job: Job | None) -> int | None:
    """Kubernetes takes 0, which ends the job at once, and numbers that no clock will reach."""
    seconds = job.deadline_seconds if job else None
    return None if seconds is None or seconds >= 2**31 else max(1, seconds)


def _with_placement(demand: Demand, job: Job, specs: tuple[PodSetSpec, ...]) -> Demand:
    """With what only the job says, and only workers care about."""
    if job.managed_by != keys.MULTIKUEUE:
        return demand
    # The Pods of one role can name different Secrets and claims.
    waiting = tuple(member.pod_set for member in job.unstarted) if isinstance(job, PodJob) else ()
    needs = needs_of(job, (*specs, *waiting))
    if job.kind.runtimes and (runtime := job.kind.runtime_of(job.manifest())):
        needs += (ObjectRef(runtime[0].kind, runtime[1].name),)
    return replace(demand, affinity=ClusterAffinity.of(job.meta.annotations), references=needs)


def needs_of(job: Job, specs: tuple[PodSetSpec, ...]) -> tuple[ObjectRef, ...]:
    """What a worker must have for those of its pods."""
    needs = references_of(job.meta.namespace, job.kind.name, specs)
    if not ((provides := job.kind.provides) and needs[2:]):
        return needs
    manifest = job.manifest()
    return (*needs[:2], *(need for need in needs[2:] if not provides(manifest, need.kind, need.name)))


def outgrown_by(child: Job, demand: Demand, rules: RequestRules) -> Cause | None:
    """Trainer makes a waiting job's JobSet at once, and keeps to the runtime as it was then."""
    try:
        made = _charges(measure(spec, rules) for spec in child.pod_sets())
    except InvalidObjectError as error:
        return Cause(Reason.INVALID_REQUEST, f"The pods of its {child.kind.name} cannot be admitted: {error}")
    if not (excess := made - _charges(demand.pod_sets)):
        return None
    return Cause(
        Reason.RUNTIME_CHANGED,
        f"Its {child.kind.name} asks for more {', '.join(sorted(excess))} than its runtime now does. "
        "An edit to a runtime does not reach the jobs that exist, so create the job again",
    )


def _charges(pod_sets: Iterable[PodSet]) -> Counter[str]:
    each = (Counter({name: pod_set.count * amount for name, amount in pod_set.charges}) for pod_set in pod_sets)
    return sum(each, Counter())


def as_priority(priority: int) -> int:
    """Older API servers do not hold a custom resource's integers to their format."""
    return max(-(2**31), min(priority, 2**31 - 1))


def _named_class(job: Job, specs: tuple[PodSetSpec, ...]) -> PriorityClass | None:
    if name := job.meta.labels.get(keys.PRIORITY_CLASS):
        return PriorityClass("WorkloadPriorityClass", name)
    own = find(job.manifest(), job.kind.priority_class) if job.kind.priority_class else None
    name = own or next(filter(None, (spec.pod_spec.get("priorityClassName") for spec in specs)), None)
    return PriorityClass("PriorityClass", str(name)) if name else None
