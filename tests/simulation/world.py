"""One seed's fleet: a manager with its queues, four workers, a database and the hub's replicas.

The teams `red` and `blue` share a cohort, preempt each other, and use a plain worker, one with an offer and a queued
one. Blue's policy for a lost worker is Wait. The team `calm` has a worker to itself, which no fault touches.
"""

import asyncio
import base64
import contextvars

from hub.api import keys, resources
from hub.config import Config
from hub.lifecycle.offers.offers import ORIGIN_ID, REPLICATED
from tests.simulation.infrastructure.cluster import BUILT_IN, EVERYTHING, MemoryCluster
from tests.simulation.infrastructure.network import Network
from tests.simulation.infrastructure.postgres import Service
from tests.simulation.infrastructure.replicas import HubProcess
from tests.simulation.infrastructure.worker_queue import WorkerQueue
from tests.support.objects.manifests import resource_group

ORIGIN = "simulation"
HOME = "kueue-system"
TEAMS = ("red", "blue")
LOST_SECONDS = 12
OFFER = (HOME, "lent")
_NODE_CPUS = 2
_KUEUE = [each for each in EVERYTHING if each.group == keys.KUEUE]
_LIQO = [each for each in EVERYTHING if each.group.endswith("liqo.io")]


class World:
    def __init__(self, loop, random, postgres, story, nodes, settings=(), *, has_plans=True, has_pods=False):
        """`nodes` are those of each worker. Quotas and the offer follow from that.

        Unless it `has_plans`, its jobs have no time limits, and its manager lacks the kind Reservation.
        If it `has_pods`, the teams also submit Pods, groups of Pods and elastic Jobs.
        """
        self.has_plans, self.has_pods = has_plans, has_pods
        settings = {"integrations": {"frameworks": ["batch/job", "pod"]}} if has_pods else settings
        self.worker_cpus = self.team_cpus = nodes * _NODE_CPUS
        self.offered_cpus = self.worker_cpus - 1
        self.loop = loop
        self.random = random
        self.story = story
        self.tell = story.tell
        self.network = Network(random, story.tell)
        self.database = Service(postgres, loop, random)
        self.config = _config(settings, keeps_logs=random.random() < 0.2)
        served = BUILT_IN + _KUEUE + _LIQO + [resources.RESERVATIONS] * has_plans
        self.manager = MemoryCluster("manager", served, random, loop.now)
        self.narrow = "queued" if random.random() < 0.2 else None
        """The worker on which the hub may not patch Jobs or queued Pods."""
        self.workers = {name: self._worker(name) for name in ("plain", "lent", "queued", "calm")}
        self.shared_workers = [worker for worker in self.workers.values() if worker.name != "calm"]
        self.worker_queue = WorkerQueue(self.workers["queued"], self.worker_cpus, TEAMS)
        self.receivers = None
        """Of notifications, if it has any."""
        self.processes = []
        """All that there have been."""
        self._context = contextvars.copy_context()
        self._declare_queues()
        self._declare_offer()

    @property
    def replicas(self):
        return [process for process in self.processes if process.is_alive]

    @property
    def leader(self):
        """The replica whose term began last, if it is still in that term."""
        terms = [process for process in self.replicas if process.term_began_at is not None]
        return max(terms, key=lambda process: process.term_began_at, default=None)

    def start_replica(self):
        self.processes.append(process := HubProcess(f"hub-{len(self.processes) + 1}", self))
        self.tell(process.name, "starts")

    def later(self, seconds, action, *arguments):
        self.loop.call_later(seconds, action, *arguments, context=self._context)

    async def close(self):
        for process in self.replicas:
            process.kill()
        await asyncio.wait([process.task for process in self.processes], timeout=60)

    def set_offer(self, cpus):
        self.manager.api.patch("resourceoffers", OFFER, {"spec": {"resourceQuota": {"hard": {"cpu": str(cpus)}}}})

    def _worker(self, name):
        served = BUILT_IN + _KUEUE * (name == "queued")
        denied = [("patch", "jobs"), *[("patch", "pods")] * self.has_pods] * (name == self.narrow)
        nodes = [_NODE_CPUS] * (self.worker_cpus // _NODE_CPUS)
        worker = MemoryCluster(name, served, self.random, self.loop.now, nodes=nodes, denied=denied)
        for namespace in (*TEAMS, "calm"):
            worker.add(resources.NAMESPACES, namespace)
        return worker

    def _declare_queues(self):
        add = self.manager.add
        for namespace in (HOME, *TEAMS, "calm"):
            add(resources.NAMESPACES, namespace)
        for name in self.workers:
            add(resources.SECRETS, name, HOME, data={"kubeconfig": base64.b64encode(name.encode()).decode()})
            add(resources.MULTIKUEUE_CLUSTERS, name, spec={"clusterSource": {"kubeConfig": {"location": name}}})
        for name, workers in {"shared": [worker.name for worker in self.shared_workers], "calm": ["calm"]}.items():
            add(resources.MULTIKUEUE_CONFIGS, name, spec={"clusters": workers})
            parameters = {"apiGroup": keys.KUEUE, "kind": "MultiKueueConfig", "name": name}
            add(resources.ADMISSION_CHECKS, name, spec={"controllerName": keys.MULTIKUEUE, "parameters": parameters})
        add(resources.RESOURCE_FLAVORS, "default", spec={})
        add(resources.WORKLOAD_PRIORITY_CLASSES, "high", value=100)
        sharing = {
            "cohortName": "all",
            "preemption": {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"},
        }
        for team in (*TEAMS, "calm"):
            spec = {
                "namespaceSelector": {},
                "resourceGroups": [resource_group({"default": {"cpu": str(self.team_cpus)}})],
                "admissionChecksStrategy": {"admissionChecks": [{"name": "calm" if team == "calm" else "shared"}]},
                **({} if team == "calm" else sharing),
            }
            annotations = {keys.ON_WORKER_LOST: "Wait" if team == "blue" else "Requeue"}
            add(resources.CLUSTER_QUEUES, team, metadata={"annotations": annotations}, spec=spec)
            add(resources.LOCAL_QUEUES, "queue", team, spec={"clusterQueue": team})

    def _declare_offer(self):
        self.manager.add(resources.FOREIGN_CLUSTERS, "lent", spec={"clusterIdentity": {"clusterID": "lender"}})
        metadata = {"labels": {ORIGIN_ID: "lender", REPLICATED: "true"}}
        self.manager.add(resources.RESOURCE_OFFERS, OFFER[1], HOME, metadata=metadata, spec={"clusterId": "lender"})
        self.set_offer(self.offered_cpus)


def _config(settings, *, keeps_logs):
    return Config.model_validate(
        {
            "multiKueue": {
                "origin": ORIGIN,
                "gcInterval": "10s",
                "workerLostTimeout": f"{LOST_SECONDS}s",
                "maxFailedPlacements": 100,
            },
            "auditInterval": "20s",
            "offers": {"autoAccept": True, "drainTimeout": "3s"},
            "backlog": {"window": 3, "keepFinished": "3s"},
            "history": {"logs": {"enable": keeps_logs}},
            **dict(settings),
        }
    )
