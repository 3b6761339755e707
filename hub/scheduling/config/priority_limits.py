"""Which priority classes the users of a queue may name.

One list covers WorkloadPriorityClasses and the pods' PriorityClasses, since either sets a job's priority.
"""

from collections.abc import Iterable
from contextlib import suppress

from hub.api import keys
from hub.api.model import Json
from hub.api.resources import Key
from hub.errors import InvalidObjectError
from hub.jobs.job import Job
from hub.jobs.kind import JobKind
from hub.jobs.kinds.pod import POD
from hub.jobs.manifest import label
from hub.jobs.paths import find
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.records import Demand, PriorityClass
from hub.scheduling.config.demand import Priorities
from hub.scheduling.config.policy import Policy


def allowed_classes(policy: Policy, local_queue: Key) -> frozenset[str] | None:
    """Those that both the LocalQueue and its ClusterQueue allow. None if neither has a limit."""
    queue = policy.behind(local_queue)
    limits = (policy.priority_classes.get(local_queue), queue.priority_classes if queue else None)
    given = [limit for limit in limits if limit is not None]
    return frozenset.intersection(*given) if given else None


def nameable_classes(policy: Policy, local_queue: Key, priorities: Priorities) -> list[tuple[str, int]]:
    """The WorkloadPriorityClasses that exist and are allowed, with their values, the highest first."""
    allowed = allowed_classes(policy, local_queue)
    existing = ((each.name, value) for each, value in priorities.values.items() if each.kind != "PriorityClass")
    nameable = (each for each in existing if allowed is None or each[0] in allowed)
    return sorted(nameable, key=lambda each: (-each[1], each[0]))


def objection_to(policy: Policy, local_queue: Key, names: Iterable[str]) -> str | None:
    allowed = allowed_classes(policy, local_queue)
    if allowed is None or not (forbidden := sorted(set(names) - allowed)):
        return None
    others = f"it allows {', '.join(sorted(allowed))}" if allowed else "it allows none"
    return f"LocalQueue {local_queue.name} does not allow the priority class {forbidden[0][:253]}; {others}"


def named_classes(kind: JobKind, manifest: Json, priorities: Priorities) -> set[PriorityClass]:
    """All that a job names, also those that do not set its priority in the queue: its pods preempt by them.

    The cluster's default is left out, since the API server writes it into every Pod that names none.
    """
    names = [find(manifest, kind.priority_class)] if kind.priority_class else []
    labelled = [label(manifest, keys.PRIORITY_CLASS)]
    with suppress(InvalidObjectError):
        for role in kind.roles(manifest):
            names.append(find(role.template, "spec.priorityClassName"))
            if kind is POD:  # A Deployment's template makes Pods that are jobs themselves.
                labelled.append((find(role.template, "metadata.labels") or {}).get(keys.PRIORITY_CLASS))
    named = {PriorityClass("PriorityClass", str(name)) for name in names if name} - {priorities.default}
    return named | {PriorityClass("WorkloadPriorityClass", str(name)) for name in labelled if name}


def forbidden_priority(
    policy: Policy, local_queue: Key, job: Job | None, demand: Demand, priorities: Priorities
) -> Cause | None:
    """A Workload keeps a class that its job no longer names, so the demand's counts too."""
    if allowed_classes(policy, local_queue) is None:
        return None
    named = named_classes(job.kind, job.manifest(), priorities) if job else set()
    if demand.priority_class and demand.priority_class != priorities.default:
        named.add(demand.priority_class)
    objection = objection_to(policy, local_queue, (each.name for each in named))
    return Cause(Reason.PRIORITY_CLASS_NOT_ALLOWED, objection) if objection else None
