"""Queue manifests in few words, for the pure scheduler."""

from hub.api import keys, resources
from hub.api.meta import new_object
from hub.config import Config
from hub.scheduling.simulator.scenario import policy_of
from tests.support.objects.manifests import resource_group

FLAVORS = [new_object(resources.RESOURCE_FLAVORS, name) for name in ("f", "g", "h")]


def quota(nominal, borrow=None, lend=None):
    limits = {"borrowingLimit": borrow, "lendingLimit": lend}
    return {"nominalQuota": nominal} | {name: limit for name, limit in limits.items() if limit is not None}


def _groups(cpu):
    by_flavor = cpu if isinstance(cpu, dict) and "nominalQuota" not in cpu else {"f": cpu}
    return [resource_group({flavor: {"cpu": amount} for flavor, amount in by_flavor.items()})]


def cq(name, cpu, cohort="c", *, within="Never", reclaim="Never", borrow=None, weight=1, min_run=None, **spec):
    """`cpu` is the quota in flavor f, or quotas by flavor."""
    preemption = {"withinClusterQueue": within, "reclaimWithinCohort": reclaim}
    if borrow is not None:
        preemption["borrowWithinCohort"] = {"policy": "LowerPriority", **borrow}
    fields = {"cohortName": cohort, "resourceGroups": _groups(cpu), "preemption": preemption}
    manifest = new_object(resources.CLUSTER_QUEUES, name, spec=fields | {"fairSharing": {"weight": weight}} | spec)
    manifest["metadata"]["annotations"] = {keys.MIN_RUN_TIME: min_run} if min_run else {}
    return manifest


def cohort(name, parent=None, cpu=None, weight=1):
    spec = {"parentName": parent, "resourceGroups": None if cpu is None else _groups(cpu)}
    return new_object(resources.COHORTS, name, spec=spec | {"fairSharing": {"weight": weight}})


def lq(name, cluster_queue, weight=1):
    spec = {"clusterQueue": cluster_queue, "fairSharing": {"weight": weight}}
    return new_object(resources.LOCAL_QUEUES, name, "ns", spec=spec)


def policy(objects, **settings):
    return policy_of([*FLAVORS, *objects], Config.model_validate(settings))
