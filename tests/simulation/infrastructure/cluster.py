"""A cluster in memory: its API server, and the garbage collector, Job controller, scheduler and kubelets behind it.

A pod follows its command, `sleep SECONDS; exit CODE`. Each controller acts a moment after a change, as real ones do.
"""

import asyncio
import contextvars
import re
import uuid
from collections import defaultdict
from contextlib import suppress

from hub.api import resources
from hub.api.meta import timestamp
from hub.api.resources import Resource
from tests.simulation.infrastructure.api_server import (
    FOREGROUND,
    ApiServer,
    RefusedError,
    condition,
    has_ended,
    is_deleting,
    key_of,
)
from tests.simulation.infrastructure.rest import Rest
from tests.support.objects.manifests import controlled_by

EVERYTHING = [each for each in vars(resources).values() if isinstance(each, Resource)]
BUILT_IN = [each for each in EVERYTHING if not each.is_custom]


def cpus_of(pod_spec):
    return int(pod_spec["containers"][0]["resources"]["limits"].get("cpu", 0))


def result_of(job):
    return next((type_ for type_ in ("Complete", "Failed") if condition(job, type_)), None)


def _gates(pod):
    return pod["spec"].get("schedulingGates")


def _identity(pod):
    return key_of(pod), pod["metadata"]["uid"]


class MemoryCluster:
    def __init__(self, name, served, random, now, *, nodes=(), denied=()):
        """`nodes` are their CPUs."""
        self.name = name
        self.api = ApiServer(now, lambda: str(uuid.UUID(int=random.getrandbits(128), version=4)))
        self.rest = Rest(self.api, served, denied)
        self.now = now
        self._random = random
        self._context = contextvars.copy_context()
        self._due = set()
        self._dependents = defaultdict(dict)
        self._uids = set()
        self.is_admitted = lambda pod: True
        """By the cluster's own queue, if it has one."""
        self.api.observers.append(self._changed)
        for namespace in ("kube-system", "default"):
            self.add(resources.NAMESPACES, namespace)
        for number, cpus in enumerate(nodes):
            status = {"allocatable": {"cpu": str(cpus), "pods": "110"}, "conditions": [self.holds("Ready")]}
            self.add(resources.NODES, f"node-{number}", status=status)

    def add(self, resource, name, namespace="", *, metadata=(), status=None, **fields):
        metadata = {"name": name, **({"namespace": namespace} if namespace else {}), **dict(metadata)}
        identity = {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata}
        created = self.api.create(resource.plural, identity | fields)
        return self.set_status(resource.plural, created, status) if status else created

    def set_status(self, plural, manifest, status):
        return self.api.patch(plural, key_of(manifest), {"status": status}, "status")

    def holds(self, type_, reason="", status="True"):
        since = timestamp(self.now())
        return {"type": type_, "status": status, "reason": reason or type_, "message": "", "lastTransitionTime": since}

    def dependents(self, owner):
        return [(plural, self.api.get(plural, key)) for plural, key in self._dependents[owner["metadata"]["uid"]]]

    def soon(self, step, *arguments, seconds=None):
        """Once, however often it is asked for meanwhile."""

        def take():
            self._due.discard((step, arguments))
            with suppress(RefusedError):
                step(*arguments)

        if (step, arguments) not in self._due:
            self._due.add((step, arguments))
            delay = self._random.uniform(0.005, 0.05) if seconds is None else seconds
            asyncio.get_running_loop().call_later(delay, take, context=self._context)

    def restore(self, snapshot):
        self.api.restore(snapshot)
        self._dependents.clear()
        self._uids.clear()
        for plural, objects in self.api.objects.items():
            for manifest in objects.values():
                self._track(plural, None, manifest)

    def _changed(self, plural, change):
        self._track(plural, change.old, change.new)
        manifest = change.new or change.old
        if plural == "jobs" and change.new and "managedBy" not in manifest["spec"]:
            self.soon(self._run_job, key_of(manifest))
        elif plural == "pods":
            self._pod_changed(change.old, change.new)

    # The garbage collector

    def _track(self, plural, old, new):
        for owner in old["metadata"].get("ownerReferences", ()) if old else ():
            del self._dependents[owner["uid"]][plural, key_of(old)]
            if new is None:
                self.soon(self._collect, owner["kind"].lower() + "s", (key_of(old)[0], owner["name"]))
        if new is None:
            self._uids.discard(old["metadata"]["uid"])
            for dependent in self._dependents[old["metadata"]["uid"]]:
                self.soon(self._collect, *dependent)
            return
        self._uids.add(new["metadata"]["uid"])
        for owner in new["metadata"].get("ownerReferences", ()):
            self._dependents[owner["uid"]][plural, key_of(new)] = None
        if self._is_orphan(new) or FOREGROUND in new["metadata"].get("finalizers", ()):
            self.soon(self._collect, plural, key_of(new))

    def _is_orphan(self, manifest):
        owners = manifest["metadata"].get("ownerReferences")
        return bool(owners) and not any(owner["uid"] in self._uids for owner in owners)

    def _collect(self, plural, key):
        manifest = self.api.existing(plural, key)
        finalizers = manifest["metadata"].get("finalizers", ())
        if FOREGROUND in finalizers:
            for its_plural, dependent in self.dependents(manifest):
                self.api.delete(its_plural, key_of(dependent))
            if not self.dependents(manifest):
                self.api.patch(plural, key, {"metadata": {"finalizers": [f for f in finalizers if f != FOREGROUND]}})
        elif self._is_orphan(manifest) and not is_deleting(manifest):
            self.api.delete(plural, key)

    # The Job controller

    def pods_of(self, job):
        return [dependent for plural, dependent in self.dependents(job) if plural == "pods"]

    def _run_job(self, key):
        job = self.api.existing("jobs", key)
        if result_of(job) or is_deleting(job):
            return
        pods, at_once = self.pods_of(job), job["spec"].get("parallelism", 1)
        wanted = job["spec"].get("completions", at_once)
        phases = [pod["status"]["phase"] for pod in pods if not is_deleting(pod)]
        live = [pod for pod in pods if not has_ended(pod)]
        if job["spec"].get("suspend") or "Failed" in phases:
            for pod in live:
                self.api.delete("pods", key_of(pod))
        else:
            for _ in range(min(at_once - len(live), wanted - len(pods))):
                self._make_pod(job)
            for pod in [pod for pod in live if not is_deleting(pod)][at_once:]:
                self.api.delete("pods", key_of(pod))
        counts = {"succeeded": "Succeeded", "failed": "Failed", "ready": "Running"}
        status = {field: phases.count(phase) or None for field, phase in counts.items()} | {"active": len(live) or None}
        if not job["spec"].get("suspend"):
            status["startTime"] = job.get("status", {}).get("startTime") or timestamp(self.now())
        if not live and ("Failed" in phases or status["succeeded"] == wanted):
            status["conditions"] = [self.holds("Failed" if "Failed" in phases else "Complete")]
        self.set_status("jobs", job, status)

    def _make_pod(self, job):
        (namespace, name), template = key_of(job), job["spec"]["template"]
        metadata = {"labels": template.get("metadata", {}).get("labels", {}), "ownerReferences": [controlled_by(job)]}
        name = f"{name}-{self._random.getrandbits(24):06x}"
        self.add(resources.PODS, name, namespace, metadata=metadata, spec=template["spec"])

    # The scheduler and the kubelets

    def _pod_changed(self, old, new):
        pod = new or old
        for owner in pod["metadata"].get("ownerReferences", ()):
            self.soon(self._run_job, (key_of(pod)[0], owner["name"]))
        if new is None or old is None or has_ended(new) or _gates(old) != _gates(new):
            self.soon(self.schedule)
        if new and is_deleting(new) and not (old and is_deleting(old)) and "nodeName" in new["spec"]:
            grace = new["metadata"]["deletionGracePeriodSeconds"]
            self.soon(self._kill, _identity(new), seconds=self._random.uniform(0, grace))

    def schedule(self):
        free = {key[1]: int(node["status"]["allocatable"]["cpu"]) for key, node in self.api.objects["nodes"].items()}
        pods = [pod for pod in self.api.objects["pods"].values() if not (has_ended(pod) or _gates(pod))]
        pods = [pod for pod in pods if "nodeName" in pod["spec"] or self.is_admitted(pod)]
        for pod in sorted(pods, key=lambda pod: "nodeName" not in pod["spec"]):
            node, cpus = pod["spec"].get("nodeName"), cpus_of(pod["spec"])
            if node is None and (node := min((n for n in free if free[n] >= cpus), key=free.get, default=None)):
                self.api.patch("pods", key_of(pod), {"spec": {"nodeName": node}})
                self.soon(self._start, _identity(pod), seconds=self._random.uniform(0.05, 0.5))
            if node:
                free[node] -= cpus

    def _start(self, identity):
        if not is_deleting(pod := self._pod(identity)):
            seconds, code = re.fullmatch(r"sleep (.+); exit (.+)", pod["spec"]["containers"][0]["command"][-1]).groups()
            self._report(pod, "Running", {"running": {"startedAt": timestamp(self.now())}})
            self.soon(self._exit, identity, int(code), seconds=float(seconds))

    def _exit(self, identity, code):
        if not has_ended(pod := self._pod(identity)):
            ended = {"exitCode": code, "reason": "Error" if code else "Completed", "finishedAt": timestamp(self.now())}
            self._report(pod, "Failed" if code else "Succeeded", {"terminated": ended})

    def _kill(self, identity):
        self._exit(identity, 137)
        self.api.delete("pods", identity[0], grace_seconds=0)

    def _pod(self, identity):
        if _identity(pod := self.api.existing("pods", identity[0])) != identity:
            raise RefusedError(404, "another pod has its name")
        return pod

    def _report(self, pod, phase, state):
        container = {"name": pod["spec"]["containers"][0]["name"], "state": state, "restartCount": 0}
        ready = [self.holds("Ready", status=str(phase == "Running"))]
        self.set_status("pods", pod, {"phase": phase, "containerStatuses": [container], "conditions": ready})
