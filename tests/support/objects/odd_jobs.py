"""Jobs of every kind as nobody would write them: a sound one, with a few of its values replaced."""

import json
import random

from hub.api import keys
from hub.api.extensions import annotations
from hub.api.resources import JOBS
from hub.jobs.pods import topology
from tests.support.objects import manifests, samples

QUANTITIES = [
    *("-1m", "-1n", "-0", "0", "1n", "0.0001", "1e-300", "1e128", "1e129", "8Ei", "9" * 100, "1.5", " 1 ", "1Ki"),
    *("", "NaN", "1e", "0x10", "\u0661", 0, -1, 1.5, 2**63 - 1, True, None),
]
COUNTS = [0, -1, 1, 2, 7, 1000, 2**31 - 1, 2**31, 2**63 - 1, 1.5, "2", True, None]
TEXTS = [
    *("", " ", "\0", "a\0b", "\n", "\x1b[31m", "\u202e", "\U0001f4a5" * 300, "x" * 64, "x" * 254, "'; --", "%s", "{0}"),
    *("../../secrets", "a/b", "true", "null", "-1", "1e999", "{}", "[]", '{"main": 1}', "a in (b", "worker1", "Wait"),
    '{"main": {"pods": 2147483648, "steered": {"tolerations": [{"key": []}], "nodeSelector": {"a": "b"}}}}',
    "".join(f"{pow(7, number, 2**61 - 1):015x}" for number in range(400)),
]
RESOURCES = ["cpu", "memory", samples.GPU, "pods", "hugepages-2Mi", "example.com/x", "ephemeral-storage", "", "\0"]
OUR_KEYS = [
    *(value for name, value in vars(keys).items() if name.isupper() and isinstance(value, str) and "/" in value),
    *(setting.key for setting in annotations.ON_JOBS),
    *(f"{topology.PREFIX}{name}" for name in ("required-topology", "slice-size", "group-name")),
    f"{keys.PROVISIONING_PREFIX}x",
]
POD_FIELDS = [
    *("nodeName", "nodeSelector", "tolerations", "affinity", "overhead", "resources", "runtimeClassName", "subdomain"),
    *("priorityClassName", "serviceAccountName", "volumes", "imagePullSecrets", "initContainers", "securityContext"),
]
STATUS_FIELDS = ["conditions", "replicaStatuses", "replicatedJobsStatus", "jobsStatus", "phase", "jobDeploymentStatus"]


def _places(value):
    """Each container in it, with each of its keys."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])


class OddJobs:
    def __init__(self, seed):
        self._random = random.Random(seed)

    def job(self, namespace, name):
        """Its resource and its manifest."""
        sample = self._random.choice([*[None] * 4, *samples.BUILT_IN])
        sound = sample.manifest(namespace, name) if sample else manifests.job(name, namespace, parallelism=1)
        return sample.resource if sample else JOBS, self.edited(sound)

    def edited(self, manifest):
        manifest = json.loads(json.dumps(manifest))
        edits = (self._quantity, self._count, self._our_key, self._our_key, self._pod_field, self._size, self._anything)
        for edit in self._random.choices(edits, k=self._random.choice((1, 1, 2, 3))):
            edit(manifest)
        return manifest

    def status(self):
        endings = [samples.says(ending) for ending in ("Succeeded", "Failed", "Completed", "Running")]
        odd = {field: self._value() for field in self._random.sample(STATUS_FIELDS, 2)}
        return self._random.choice([odd, odd, dict.fromkeys(STATUS_FIELDS), *endings])

    def _pick(self, options):
        return self._random.choice(options)

    def _value(self, depth=3):
        if depth and self._random.random() < 0.6:
            inner = self._value(depth - 1)
            field = self._pick(["name", "key", "type", "status", "operator", "secret", "nodeAffinity", "limits", "cpu"])
            return self._pick([[inner], {field: inner}, [{field: inner}], [], {}])
        return self._pick(self._pick([QUANTITIES, COUNTS, TEXTS]))

    def _holder(self, manifest, field):
        """A mapping somewhere in it that has the field."""
        holders = [holder for holder, key in _places(manifest) if key == field]
        return self._random.choice(holders) if holders else {}

    def _quantity(self, manifest):
        block = self._pick(["requests", "limits"])
        self._holder(manifest, "resources")["resources"] = {block: {self._pick(RESOURCES): self._pick(QUANTITIES)}}

    def _count(self, manifest):
        fields = ("replicas", "parallelism", "completions", "numNodes", "numOfHosts", "maxReplicas", "minReplicas")
        present = [(holder, key) for holder, key in _places(manifest) if key in fields]
        holder, key = self._random.choice(present or [({}, "")])
        holder[key] = self._pick(COUNTS)

    def _our_key(self, manifest):
        templates = [
            holder[key] for holder, key in _places(manifest) if key == "template" and type(holder[key]) is dict
        ]
        metadata = self._random.choice([manifest, manifest, *templates[-1:]]).setdefault("metadata", {})
        part = self._pick(["annotations", "annotations", "labels"])
        if isinstance(metadata, dict) and isinstance(metadata.setdefault(part, {}), dict):
            metadata[part][self._pick(OUR_KEYS)] = self._pick(
                TEXTS if part == "annotations" else ["1", "0", "x", "true", ""]
            )

    def _pod_field(self, manifest):
        self._holder(manifest, "containers")[self._pick(POD_FIELDS)] = self._value()

    def _size(self, manifest):
        numbers = range(self._pick([30, 99, 300, 1500]))
        terms = [{"matchExpressions": [{"key": f"k{n}", "operator": "DoesNotExist"}]} for n in numbers]
        sidecar = {"image": "busybox", "restartPolicy": "Always"}
        deep = {}
        for _ in range(self._pick([100, 240, 300])):
            deep = {"a": deep}
        sized = {
            "initContainers": [
                sidecar | {"name": f"s{n}", "resources": {"limits": {f"example.com/r{n}": 1}}} for n in numbers
            ],
            "affinity": {
                "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
            },
            "imagePullSecrets": [{"name": f"s{n}"} for n in numbers],
            "tolerations": [{"key": f"k{n}", "operator": "Exists"} for n in numbers],
            "hostname": "x" * 700 * len(numbers),
            "future": deep,
        }
        field = self._random.choice(list(sized))
        self._holder(manifest, "containers")[field] = sized[field]

    def _anything(self, manifest):
        holder, key = self._random.choice(list(_places(manifest["spec"])) or [({}, "")])
        holder[key] = self._value()
