"""What stands between a worker and its jobs, and what to do about it. Nothing here calls a cluster."""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from hub.api.extensions.annotations import CORDONED, DRAIN_BY
from hub.api.keys import ADDED_BY
from hub.api.meta import key_of, timestamp
from hub.api.model import Json
from hub.api.resources import ADMISSION_CHECKS, CLUSTER_QUEUES, LOCAL_QUEUES, MULTIKUEUE_CONFIGS, Key, Resource
from hub.install.finding import Finding, Level
from hub.install.membership.reading import checks_on, condition_of, holds, name_of, queues_using, workers_in

ROUTE = (MULTIKUEUE_CONFIGS, ADMISSION_CHECKS, CLUSTER_QUEUES, LOCAL_QUEUES)
_SOON = timedelta(days=7)

Listings = Mapping[Resource, Sequence[Json]]
"""Of the kinds in `ROUTE`, those that the user may list."""


class Route(NamedTuple):
    findings: list[Finding]
    entrances: list[Key]
    """The LocalQueues whose jobs can go to the worker."""


def renewal_of(worker: Json) -> str:
    if ADDED_BY in worker["metadata"].get("labels", {}):
        return f"Repeat `hub cluster add {name_of(worker)}`"
    return "Give it a new kubeconfig"


def of_expiry(worker: Json, expires_at: datetime, now: datetime) -> Iterator[Finding]:
    if expires_at <= now:
        yield Finding(Level.ERROR, f"its credentials expired at {timestamp(expires_at)}", renewal_of(worker))
    elif expires_at < now + _SOON:
        yield Finding(Level.WARNING, f"its credentials expire at {timestamp(expires_at)}", renewal_of(worker))


def of_status(worker: Json) -> Iterator[Finding]:
    name, metadata, active = name_of(worker), worker["metadata"], condition_of(worker, "Active")
    if not active:
        yield Finding(Level.ERROR, "the hub has not tried to connect", "Check that `hub serve` runs and leads")
    elif not holds(worker, "Active"):
        yield Finding(Level.ERROR, f"it is not connected ({active['reason']}): {active['message']}", _mending(worker))
    grant = renewal_of(worker) if ADDED_BY in metadata.get("labels", {}) else "Grant what `hub cluster role` prints"
    for cost in re.findall(r"Without (.+?)\.(?= Without |$)", condition_of(worker, "Restricted").get("message", "")):
        yield Finding(Level.ERROR, f"the hub lacks {cost}", f"{grant}, with the hub's --config")
    given, uncordon = metadata.get("annotations", {}), f"Run `hub cluster uncordon {name}`"
    if DRAIN_BY.key in given or given.get(CORDONED.key) == "true":
        state = "being drained" if DRAIN_BY.key in given else "cordoned"
        yield Finding(Level.ERROR, f"it is {state}, and gets no new jobs", uncordon)
    elif holds(worker, "Closed"):
        ends = holds(worker, "Maintenance")
        advice = f"Wait, or run `hub cluster uncordon {name}`" if ends else "See `hub offer list`, and its annotations"
        yield Finding(Level.ERROR, _clause(condition_of(worker, "Closed")["message"]), advice)
    for type_, level, advice in (
        ("Lost", Level.ERROR, f"Restore the connection, or run `hub cluster remove {name}`"),
        ("Braked", Level.ERROR, ""),
        ("Duplicate", Level.WARNING, "Remove one of the names, unless both are meant"),
    ):
        if holds(worker, type_):
            problem, _, own_advice = condition_of(worker, type_)["message"].partition(". ")
            yield Finding(level, _clause(problem), advice or own_advice)


def _mending(worker: Json) -> str:
    if due := worker["status"].get("nextAttemptTime"):
        return f"Check its address, its credentials and the network. The hub tries again at {due}"
    return "Mend what its spec.clusterSource names"


def _clause(sentence: str) -> str:
    return sentence[:1].lower() + sentence[1:]


def route_to(worker: str, listings: Listings) -> Route:
    """Follows the references from the worker to the LocalQueues, as far as they lead."""

    def end(problem: str, advice: str, level: Level = Level.ERROR) -> Route:
        return Route([*found, Finding(level, problem, advice)], [])

    def hidden(resource: Resource) -> Route:
        problem = f"whether jobs can be sent to it: you may not list {resource.plural}"
        return end(problem, "Ask for that right", Level.UNCHECKED)

    found: list[Finding] = []
    if MULTIKUEUE_CONFIGS not in listings:
        return hidden(MULTIKUEUE_CONFIGS)
    configs = [name_of(config) for config in listings[MULTIKUEUE_CONFIGS] if worker in workers_in(config)]
    if not configs:
        return end("no MultiKueueConfig lists it", "Add it to the spec.clusters of one")
    if ADMISSION_CHECKS not in listings:
        return hidden(ADMISSION_CHECKS)
    checks = [check for config in configs for check in checks_on(config, listings[ADMISSION_CHECKS])]
    if not checks:
        advice = "Create one with the controllerName kueue.x-k8s.io/multikueue and that config as its parameters"
        return end(f"no AdmissionCheck names MultiKueueConfig {' or '.join(configs)}", advice)
    found += _inactive(ADMISSION_CHECKS, checks, "Connect one of its config's workers")
    if CLUSTER_QUEUES not in listings:
        return hidden(CLUSTER_QUEUES)
    queues = queues_using(checks, listings[CLUSTER_QUEUES])
    if not queues:
        problem = f"no ClusterQueue uses AdmissionCheck {' or '.join(map(name_of, checks))}"
        return end(problem, "List it in the spec.admissionChecksStrategy of one")
    if not found:
        found += _inactive(CLUSTER_QUEUES, queues, "See `kubectl describe clusterqueue`")
    if LOCAL_QUEUES not in listings:
        return hidden(LOCAL_QUEUES)
    names = list(map(name_of, queues))
    entrances = [key_of(each) for each in listings[LOCAL_QUEUES] if each.get("spec", {}).get("clusterQueue") in names]
    if not entrances:
        return end(f"no LocalQueue leads to ClusterQueue {' or '.join(names)}", "Create one in a team's namespace")
    return Route(found, entrances)


def _inactive(resource: Resource, objects: Sequence[Json], advice: str) -> Iterator[Finding]:
    """It is an error only if none is active."""
    inactive = [each for each in objects if not holds(each, "Active")]
    level = Level.ERROR if len(inactive) == len(objects) else Level.WARNING
    for each in inactive:
        why = condition_of(each, "Active").get("message", "it has no status yet")
        yield Finding(level, f"{resource.kind} {name_of(each)} is not active: {why}", advice)
