"""What a Kueue manager leaves on the clusters, made by hand. tests/install/from_kueue has the same with a real one."""

from datetime import UTC, datetime

import yaml

from hub.api import keys, resources
from hub.api.resources import JOBS, WORKLOADS
from hub.jobs.job import Job
from hub.jobs.kinds.batch import BATCH_JOB
from hub.kube.kueue import CONFIGURATION
from tests.support.actors.kube import now
from tests.support.objects import manifests

LABELS = {"app.kubernetes.io/name": "kueue", "control-plane": "controller-manager"}
PAST_THE_WEBHOOKS = {"fieldManager": keys.FIELD_MANAGER}


def hold_lease(team, namespace):
    spec = {"holderIdentity": "kueue", "leaseDurationSeconds": 600, "renewTime": f"{datetime.now(UTC):%FT%T.%fZ}"}
    return team.make(resources.LEASES, f"c1f6bfd2.{keys.KUEUE}", namespace=namespace, spec=spec)["metadata"]["name"]


def deployment(team, namespace, replicas):
    template = manifests.pod_template(restartPolicy="Always") | {"metadata": {"labels": LABELS}}
    template["spec"]["containers"][0]["args"] = ["--feature-gates=DisableWaitForPodsReady=true,Other=false"]
    spec = {"replicas": replicas, "selector": {"matchLabels": LABELS}, "template": template}
    team.make(resources.DEPLOYMENTS, "kueue", namespace=namespace, metadata={"labels": LABELS}, spec=spec)
    return "kueue"


def configure(team, document):
    data = {CONFIGURATION: yaml.safe_dump(document)}
    team.make(resources.CONFIG_MAPS, "kueue-config", namespace="kueue-system", metadata={"labels": LABELS}, data=data)


def admit(manager, team, name, command="sleep infinity", *, queue="queue", check=None, worker=None, started=True):
    """A Job on the manager and its Workload, with quota. Without a `check` it runs on the manager."""
    submitted = manifests.job(name, team.name, command, queue=queue, suspend=not started)
    if check:
        submitted["spec"]["managedBy"] = keys.MULTIKUEUE
    if started:
        submitted["spec"]["template"]["metadata"] = {"labels": {f"{keys.KUEUE}/podset": "main"}}
        submitted["spec"]["template"]["spec"]["nodeSelector"] = {"of-the-flavor": "true"}
    job = manager.create(JOBS, submitted, **PAST_THE_WEBHOOKS)
    # With the server's defaults, without which a real Kueue on a worker finds that the job differs from its Workload.
    template = manifests.pod_template(command)
    template["spec"]["containers"] = job["spec"]["template"]["spec"]["containers"]
    pod_sets = [{"name": "main", "count": 1, "template": template}]
    key = Job.of(BATCH_JOB, job).workload_key
    metadata = {"ownerReferences": [manifests.controlled_by(job)], "finalizers": [keys.IN_USE]}
    workload = manifests.workload(key.name, team.name, metadata=metadata, queueName=queue, podSets=pod_sets, priority=0)
    manager.create(WORKLOADS, workload, **PAST_THE_WEBHOOKS)

    assignment = {"name": "main", "count": 1, "flavors": {"cpu": "sandbox"}, "resourceUsage": {"cpu": "1"}}
    cluster_queue = manager.get(resources.LOCAL_QUEUES, queue, team.name)["spec"]["clusterQueue"]
    types = ["QuotaReserved", *["Admitted"] * started]
    when = {"message": "", "lastTransitionTime": now()}
    status = {
        "admission": {"clusterQueue": cluster_queue, "podSetAssignments": [assignment]},
        "conditions": [{"type": each, "status": "True", "reason": each, **when} for each in types],
        "admissionChecks": [{"name": check, "state": "Ready" if started else "Pending", **when}] if check else [],
        "clusterName": worker,
    }
    manager.patch(WORKLOADS, key.name, {"status": status}, team.name, "status", **PAST_THE_WEBHOOKS)
    return workload


def send(worker, workload, *, job=None):
    """A copy of the Workload, and the job of that name with it."""
    metadata, origin = workload["metadata"], {keys.ORIGIN: "multikueue"}
    copy = manifests.workload(metadata["name"], metadata["namespace"], metadata={"labels": origin})
    worker.create(WORKLOADS, copy | {"spec": workload["spec"]})
    if job:
        manifest = manifests.job(job, metadata["namespace"], labels=origin | {keys.PREBUILT_WORKLOAD: metadata["name"]})
        manifest["spec"]["template"] = workload["spec"]["podSets"][0]["template"]
        worker.create(JOBS, manifest)
