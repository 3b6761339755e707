"""A user's view of a RayService, and the parts of a cluster that the sandbox lacks for it."""

from hub.api.resources import PODS, SERVICES, Resource
from hub.jobs.kinds.ray import RAY_CLUSTER
from hub.jobs.kinds.ray_service import RAY_SERVICE
from tests.support.actors.kube import is_true
from tests.support.objects.services import play_the_kubelet
from tests.support.waiting import eventually

_ENDPOINT_SLICES = Resource("discovery.k8s.io", "v1", "EndpointSlice", "endpointslices", namespaced=True)


class RayService:
    def __init__(self, fleet, team, place, name):
        self._manager, self._team, self._place, self._name = fleet.manager, team, place, name

    def get(self):
        return self._manager.get(RAY_SERVICE.resource, self._name, self._team.name)

    def patch(self, changes):
        return self._manager.patch(RAY_SERVICE.resource, self._name, changes, self._team.name)

    def until_ready(self, count):
        """Its pods, once the manager shows it as ready."""

        def is_ready():
            if self._place is self._manager:
                play_the_kubelet(self._manager, self._team.name)
            pods = self._place.list(PODS, self._team.name)
            assert [is_true(pod, "Ready") for pod in pods] == [True] * count, self._team.row(self._name)
            self._give_it_an_endpoint(pods[0])
            return is_true(self.get(), "Ready") and pods

        return eventually(is_ready, 180)  # Kueue may take two minutes to notice the CRD.

    def _give_it_an_endpoint(self, pod):
        namespace, name = self._team.name, f"{self._name}-serve-svc"
        if self._place.get(SERVICES, name, namespace) and not self._place.get(_ENDPOINT_SLICES, name, namespace):
            target = {"kind": "Pod", "name": pod["metadata"]["name"], "uid": pod["metadata"]["uid"]}
            metadata = {"name": name, "namespace": namespace, "labels": {"kubernetes.io/service-name": name}}
            endpoints = [{"addresses": ["192.0.2.1"], "conditions": {"ready": True}, "targetRef": target}]
            self._place.create(_ENDPOINT_SLICES, {"metadata": metadata, "addressType": "IPv4", "endpoints": endpoints})

    def delete(self):
        """And waits until nothing of it is left."""
        self._manager.delete(RAY_SERVICE.resource, self._name, self._team.name)
        self._team.reaches(self._name, "deleted")
        parts = (RAY_SERVICE.resource, RAY_CLUSTER.resource, PODS)
        eventually(lambda: not self.get() and not any(self._place.list(each, self._team.name) for each in parts), 90)
