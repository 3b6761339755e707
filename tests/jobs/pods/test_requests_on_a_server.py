"""The hub's sums for a template, against those of the pod that a real API server makes of it."""

import random
from collections import Counter

from hub.api import quantity, resources
from hub.api.resources import LIMIT_RANGES, PODS, RUNTIME_CLASSES
from hub.jobs.pods.request_rules import RequestRules
from tests.support.actors.kube import RefusedError
from tests.support.waiting import eventually

GPU = "nvidia.com/gpu"
OVERHEAD = {"cpu": "250m", "memory": "1Mi"}
RANGES = [
    [],
    [{"type": "Container", "default": {GPU: "0"}, "defaultRequest": {"cpu": "500m"}}],
    [{"type": "Container", "default": {"cpu": "4", GPU: "1"}, "defaultRequest": {"cpu": "1", "memory": "1Gi"}}],
    [{"type": "Container", "max": {"cpu": "4"}, "min": {"memory": "100Mi"}}, {"type": "Pod", "max": {"cpu": "16"}}],
]


def random_block(rng, scale=1):
    block = {"requests": {}, "limits": {}}
    for resource, unit in (("cpu", ""), ("memory", "Gi")):
        amounts = {"requests": rng.choice([0, 1, 1.5, 2]) * scale, "limits": rng.choice([2, 3, 4]) * scale}
        for field in rng.sample(sorted(block), rng.randint(0, 2)):
            block[field][resource] = f"{amounts[field]}{unit}"
    return block


def random_spec(rng, runtime_class):
    def container(name, **fields):
        block = random_block(rng)
        block["limits"] |= {GPU: rng.randint(0, 2)} if rng.random() < 0.3 else {}
        return {"name": name, "image": "busybox", "resources": block, **fields}

    return {
        "containers": [container(f"c{n}") for n in range(rng.randint(1, 3))],
        "initContainers": [
            container(f"i{n}", restartPolicy=rng.choice([None, "Always"])) for n in range(rng.randint(0, 2))
        ],
        "resources": random_block(rng, scale=4) if rng.random() < 0.5 else None,
        "runtimeClassName": rng.choice([None, runtime_class]),
    }


def sum_of(pod):
    """Of a stored pod, in which the server has filled in every request."""

    def requests(holder):
        return Counter({r: quantity.parse(n) for r, n in holder.get("resources", {}).get("requests", {}).items()})

    spec, sidecars, peak = pod["spec"], Counter(), Counter()
    for container in spec.get("initContainers", ()):
        peak |= sidecars + requests(container)
        sidecars += requests(container) if container.get("restartPolicy") else Counter()
    peak |= sum(map(requests, spec["containers"]), sidecars)
    return Counter({**peak, **requests(spec)}) + requests({"resources": {"requests": spec.get("overhead", {})}})


def test_R_1_the_hubs_sums_are_those_of_the_pods_that_a_server_makes(team, workers):
    server, rng, compared = workers["worker1"], random.Random(1), Counter()
    team.make(RUNTIME_CLASSES, on=server, handler="runc", overhead={"podFixed": OVERHEAD})

    def made(namespace, spec):
        try:
            return server.create(PODS, {"metadata": {"name": "p", "namespace": namespace}, "spec": spec}, dryRun="All")
        except RefusedError as error:
            if error.code not in (403, 422):
                raise
            return None

    for number, limits in enumerate(RANGES):
        namespace = f"{team.name}-{number}"
        server.create(resources.NAMESPACES, {"metadata": {"name": namespace}})
        stored = team.make(LIMIT_RANGES, on=server, namespace=namespace, spec={"limits": limits})["spec"]
        bare = {"containers": [{"name": "c", "image": "busybox"}]}
        eventually(lambda n=namespace, s=bare, wanted=bool(limits): (pod := made(n, s)) and bool(sum_of(pod)) == wanted)
        rules = RequestRules(stored["limits"] or [], {team.name: OVERHEAD})
        for _ in range(100):
            spec = random_spec(rng, team.name)
            pod = made(namespace, spec)
            # A server before 1.34 drops pod-level resources.
            if pod and bool(pod["spec"].get("resources")) == any((spec["resources"] or {}).values()):
                assert +Counter(rules.requests(spec)) == sum_of(pod), (limits, spec)
                compared[number] += 1
    assert min(compared[number] for number in range(len(RANGES))) >= 25
