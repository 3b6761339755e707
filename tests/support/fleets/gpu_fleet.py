"""An admin's hands on a fleet whose workers have only the nodes that a test gives them."""

from datetime import UTC, datetime, timedelta

from hub.api import resources
from hub.api.meta import timestamp
from hub.api.resources import FOREIGN_CLUSTERS, MULTIKUEUE_CLUSTERS, NODES, PODS, RESOURCE_OFFERS, VIRTUAL_NODES
from tests.support.actors.kube import condition
from tests.support.objects import manifests
from tests.support.waiting import eventually

GPU = "nvidia.com/gpu"
FOREVER = "sleep infinity"
REPLICATED = {"liqo.io/originID": "origin-cluster-id", "liqo.io/replicated": "true"}
CLUSTER_ID = "discovery.liqo.io/cluster-id"


def ours(**annotations):
    """The hub's annotations or labels, from keywords."""
    return {f"federation.hub/{key.replace('_', '-')}": value for key, value in annotations.items()}


def in_seconds(seconds):
    return timestamp(datetime.now(UTC) + timedelta(seconds=seconds))


def grant(team, cluster, role, kind=resources.CLUSTER_ROLE_BINDINGS):
    """Returns when it is in force."""
    name, rule = f"{team.name}-{role['metadata']['name']}", role["rules"][-1]
    team.make(resources.CLUSTER_ROLES, name, on=cluster, rules=role["rules"])
    team.make(
        kind,
        name,
        on=cluster,
        roleRef={"kind": "ClusterRole", "name": name},
        subjects=[{"kind": "User", "name": cluster.hub_user}],
    )
    with cluster.as_user(cluster.hub_user) as granted:
        eventually(lambda: granted.may(rule["verbs"][0], rule["apiGroups"][0], rule["resources"][0], team.name))


class Admin:
    def __init__(self, fleet, team):
        self._fleet, self._manager, self._team = fleet, fleet.manager, team
        self._nodes = 0

    def node(self, worker, gpus, labels=(), taints=(), cpu=64):
        self._nodes += 1
        name, amounts = f"{self._team.name}-{self._nodes}", {"cpu": cpu, "memory": "256Gi", "pods": 110, GPU: gpus}
        status = {"capacity": amounts, "allocatable": amounts, "conditions": [{"type": "Ready", "status": "True"}]}
        fields = {"metadata": {"labels": dict(labels)}, "spec": {"taints": list(taints)}, "status": status}
        self._team.make(NODES, name, on=self._fleet.workers[worker], **fields)
        return name

    def both(self, gpus):
        for worker in self._fleet.workers:
            self.node(worker, gpus)
        self.until_seen()

    def until_seen(self):
        """Returns when the hub has the latest node of each worker, so that a choice between them is a real one."""
        team = self._team
        if self._manager.get(resources.LOCAL_QUEUES, "probe", team.name) is None:
            team.queue(name="probe")
        for name, worker in self._fleet.workers.items():
            latest = max(worker.list(NODES), key=lambda node: int(node["metadata"]["resourceVersion"]))["metadata"]
            pod = {"nodeName": latest["name"], "tolerations": [{"operator": "Exists"}]}
            team.submit(f"probe-{name}", queue="probe", pod=pod)
        team.completes(*(f"probe-{name}" for name in self._fleet.workers))

    def someone_elses_pod(self, worker, name, gpus):
        cluster, team = self._fleet.workers[worker], self._team
        team.make(PODS, name, on=cluster, **manifests.pod_template(FOREVER, {GPU: gpus}))
        eventually(lambda: cluster.get(PODS, name, team.name)["status"]["phase"] == "Running")

    def mark(self, worker, labels=None, **annotations):
        metadata = {"annotations": ours(**annotations), "labels": labels or {}}
        self._manager.patch(MULTIKUEUE_CLUSTERS, worker, {"metadata": metadata})

    def unmark_all(self):
        for worker in self._manager.list(MULTIKUEUE_CLUSTERS):
            if worker["metadata"].keys() & {"annotations", "labels"}:
                cleared = {"metadata": {"annotations": None, "labels": None}}
                self._manager.patch(MULTIKUEUE_CLUSTERS, worker["metadata"]["name"], cleared)

    def lender(self, name, cluster_id=None, **annotations):
        identity = {"clusterID": cluster_id or f"{name}-id", "clusterName": name}
        metadata = {"labels": {CLUSTER_ID: identity["clusterID"]}, "annotations": ours(**annotations)}
        self._team.make(FOREIGN_CLUSTERS, name, metadata=metadata, spec={"clusterIdentity": identity})

    def offer(self, lender, gpus, name=None, spec=(), **annotations):
        """Returns when the hub has accepted it. Until then, a job would pass the lender over."""
        metadata = {"labels": REPLICATED, "annotations": ours(**annotations)}
        spec = {"clusterId": f"{lender}-id", "resourceQuota": {"hard": {GPU: gpus}}, **dict(spec)}
        self._team.make(RESOURCE_OFFERS, name or lender, metadata=metadata, spec=spec)
        eventually(lambda: self.virtual_node(name or lender))

    def change_offer(self, name, changes, subresource=""):
        self._manager.patch(RESOURCE_OFFERS, name, changes, self._team.name, subresource)

    def offer_status(self, name):
        return self._manager.get(RESOURCE_OFFERS, name, self._team.name).get("status", {})

    def virtual_node(self, offer):
        found = self._manager.list(VIRTUAL_NODES, self._team.name, labelSelector=f"resourceoffer.liqo.io/name={offer}")
        assert len(found) <= 1
        return found[0] if found else None

    def node_state(self, offer):
        return condition(self.virtual_node(offer), "Node").get("status")

    def submit(self, name, gpus=1, command=FOREVER, affinity=(), **options):
        self._team.submit(name, command, ours(**dict(affinity)), requests={GPU: gpus}, **options)

    def run(self, name, gpus=1, **options):
        """Returns the name of its worker once all its pods run."""
        self.submit(name, gpus, **options)
        return self.running(name)

    def running(self, name):
        team = self._team
        eventually(lambda: (job := team.job(name))["status"].get("ready") == job["spec"]["parallelism"])
        return team.row(name)["cluster"]

    def nodes_of(self, name):
        pods = self._team.remote(PODS)
        return sorted(p["spec"]["nodeName"] for p in pods if p["metadata"].get("labels", {}).get("job-name") == name)

    def waits(self, name, *reasons):
        """For these reasons, without quota and without having been sent anywhere."""
        team = self._team

        def has_the_reasons():
            assert all(reason in team.waiting_message(name) for reason in reasons), team.row(name)
            return True

        eventually(has_the_reasons)
        assert team.attempts(name) == []

    def finish(self, name):
        for worker in self._fleet.workers.values():
            for pod in worker.list(PODS, self._team.name, labelSelector=f"job-name={name}"):
                ended = {"status": {"phase": "Succeeded"}}
                worker.patch(PODS, pod["metadata"]["name"], ended, self._team.name, "status")
        self._team.completes(name)
