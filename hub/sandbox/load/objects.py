"""The objects of `--load`: each team's namespace, queue and rights, a worker's offer, and the Jobs."""

from hub.api import keys, resources
from hub.api.meta import key_of, new_object
from hub.api.model import Json
from hub.sandbox.fleet_objects import NAME, Objects, named, rule
from hub.sandbox.load import budgets
from hub.sandbox.load.plan import GPU, LOCAL_QUEUE, PRIORITIES, TEAMS, Capacity, PlannedJob, Team

MADE_UP = "made-up"
"""The label by which the load knows its own jobs."""
_RBAC = resources.CLUSTER_ROLES.group
_ROLE = "job-submitter"
_KEPT_SECONDS = 300
_PULL_SECONDS = 45


def worker_objects(*, queued: bool) -> Objects:
    objects = [named(resources.NAMESPACES, team.name) for team in TEAMS]
    if queued:
        objects += [named(resources.LOCAL_QUEUES, LOCAL_QUEUE, t.name, spec={"clusterQueue": NAME}) for t in TEAMS]
    return objects


def manager_objects(capacity: Capacity, namespace: str) -> Objects:
    rights = rule(resources.JOBS, "get", "list", "watch", "create", "patch", "delete")
    return [
        named(resources.CLUSTER_ROLES, _ROLE, rules=[rights]),
        *(named(resources.WORKLOAD_PRIORITY_CLASSES, name, value=value) for name, value in PRIORITIES.items()),
        *_offer_objects(capacity, namespace),
        *(entry for team in TEAMS for entry in _team_objects(team, capacity)),
    ]


def _offer_objects(capacity: Capacity, namespace: str) -> Objects:
    worker = capacity.lender
    identity = {"clusterIdentity": {"clusterID": worker, "clusterName": worker}}
    cluster = new_object(resources.FOREIGN_CLUSTERS, worker, spec=identity)
    cluster["metadata"]["labels"] = {"discovery.liqo.io/cluster-id": worker}
    terms = {"clusterId": worker, "resourceQuota": {"hard": {GPU: capacity.offered}}, "prices": {GPU: "2.5"}}
    offer = new_object(resources.RESOURCE_OFFERS, offer_name(capacity), namespace, spec=terms)
    offer["metadata"]["labels"] = {"liqo.io/originID": worker, "liqo.io/replicated": "true"}
    return [(resources.FOREIGN_CLUSTERS, cluster), (resources.RESOURCE_OFFERS, offer)]


def offer_name(capacity: Capacity) -> str:
    return f"{capacity.lender}-spare-gpus"


def _team_objects(team: Team, capacity: Capacity) -> Objects:
    gpus = capacity.quotas()[team.name]
    quotas = [{"name": name, "nominalQuota": amount} for name, amount in _with_gpus(gpus).items()]
    queue = {
        "cohortName": "research",
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": team.name}},
        "resourceGroups": [{"coveredResources": list(_with_gpus(0)), "flavors": [{"name": NAME, "resources": quotas}]}],
        "preemption": {
            "withinClusterQueue": "LowerPriority",
            "reclaimWithinCohort": "LowerPriority",
            "borrowWithinCohort": {"policy": "LowerPriority", "maxPriorityThreshold": min(PRIORITIES.values())},
        },
        "admissionChecksStrategy": {"admissionChecks": [{"name": NAME}]},
    }
    accounts = [{"apiGroup": _RBAC, "kind": "User", "name": job_type.account} for job_type in team.job_types]
    role = {"apiGroup": _RBAC, "kind": "ClusterRole", "name": _ROLE}
    queues = [
        named(resources.CLUSTER_QUEUES, team.name, spec=queue),
        named(resources.LOCAL_QUEUES, LOCAL_QUEUE, team.name, spec={"clusterQueue": team.name}),
    ]
    for _, manifest in queues:
        manifest["metadata"]["annotations"] = budgets.annotations_of(key_of(manifest), capacity)
    return [
        named(resources.NAMESPACES, team.name),
        named(resources.ROLE_BINDINGS, _ROLE, team.name, roleRef=role, subjects=accounts),
        *queues,
    ]


def _with_gpus(gpus: int) -> dict[str, str]:
    """Less than a node has for each GPU, so that GPUs run out first."""
    return {GPU: str(gpus), "cpu": str(6 * gpus), "memory": f"{48 * gpus}Gi"}


def job(planned: PlannedJob) -> Json:
    job_type = planned.job_type
    tag = "missing" if planned.lacks_image else "v2.4"
    container = {
        "name": "main",
        "image": f"registry.example.com/{planned.team}/{job_type.project}:{tag}",
        "command": ["sh", "-c", _command(planned)],
        "resources": {"limits": _with_gpus(planned.gpus)},
    }
    spec = {
        "parallelism": planned.pods,
        "completions": planned.pods,
        "completionMode": "Indexed",
        "backoffLimit": 0,
        "ttlSecondsAfterFinished": _KEPT_SECONDS,
        "template": {"spec": {"restartPolicy": "Never", "containers": [container]}},
    }
    if planned.lacks_image:
        spec["activeDeadlineSeconds"] = _PULL_SECONDS
    manifest = new_object(resources.JOBS, planned.name, planned.team, spec=spec)
    queueing = {keys.QUEUE_NAME: LOCAL_QUEUE, keys.PRIORITY_CLASS: job_type.priority}
    manifest["metadata"]["labels"] = queueing | {"project": job_type.project, MADE_UP: "true"}
    return manifest


def _command(planned: PlannedJob) -> str:
    last_words = {0: f"echo 'Saved /checkpoints/{planned.name}'", 1: "echo 'RuntimeError: the loss is NaN'"}
    steps = [
        f"echo 'Loading /datasets/{planned.job_type.project}, world size {planned.pods * planned.gpus}'",
        f"sleep {planned.seconds}",
        last_words.get(planned.status),
        f"exit {planned.status}",
    ]
    return "; ".join(filter(None, steps))
