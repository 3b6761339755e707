"""Looks after a chaos run's queued Pods, as a workflow engine would.

The hub deletes a Pod that it evicts, and the owner then makes another of that name. Once a lone Pod or a whole group
has ended, the owner notes the results and deletes it.
"""

import threading
import time
from contextlib import suppress

import requests

from hub.api.resources import PODS
from hub.sandbox.layout import MANAGER
from tests.support.actors.kube import Kube, RefusedError

_RESULTS = {"Succeeded": "Complete", "Failed": "Failed"}
_POLL_SECONDS = 0.5


class PodOwner:
    def __init__(self, sandbox, namespace, history):
        self._sandbox, self._namespace, self._history = sandbox, namespace, history
        self._open = []
        """The manifests of each lone Pod and each group that has not ended, by name."""
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run)

    def start(self):
        self._thread.start()

    def stop(self):
        self._stopping.set()
        self._thread.join()

    def adopt(self, manifests):
        """A lone Pod or a group, which exists."""
        self._open.append({each["metadata"]["name"]: each for each in manifests})

    def _run(self):
        with Kube(self._sandbox, MANAGER) as manager:
            while not self._stopping.wait(_POLL_SECONDS):
                with suppress(RefusedError, requests.RequestException):  # The manager may be restarting.
                    self._look_after(manager, list(self._open))

    def _look_after(self, manager, adopted):
        pods = {pod["metadata"]["name"]: pod for pod in manager.list(PODS, self._namespace)}
        for members in adopted:
            results = {name: _result_of(pods.get(name)) for name in members}
            if all(results.values()):
                self._history.results |= results
                self._open.remove(members)
            for name in members.keys() - pods.keys():
                self._history.deleted.setdefault(name, time.time())
                manager.create(PODS, members[name])
        for name, pod in pods.items():
            is_due = name in self._history.results and "deletionTimestamp" not in pod["metadata"]
            if is_due or _is_half_deleted(pod):
                manager.delete(PODS, name, self._namespace)


def _is_half_deleted(pod):
    """An API server marks a Pod and removes it in two writes, and may die in between.

    A cluster's pod garbage collector then removes it, but a sandbox's manager without nodes runs none.
    """
    return "deletionTimestamp" in pod["metadata"] and not pod["metadata"].get("finalizers")


def _result_of(pod):
    """One that is evicted also shows as Failed while it goes."""
    return _RESULTS.get(pod["status"]["phase"]) if pod and "deletionTimestamp" not in pod["metadata"] else None
