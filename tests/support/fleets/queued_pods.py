"""Switching on the kinds that are off by default, in a fleet that other tests share."""

from contextlib import ExitStack, contextmanager

import yaml

from hub import config
from hub.api import keys, resources
from hub.api.resources import PODS
from hub.install.worker_role import worker_role
from hub.jobs.registry import DEFAULT_KINDS, OPT_IN, JobKinds, framework_of
from tests.support.fleets import chart
from tests.support.objects import manifests
from tests.support.waiting import eventually

FRAMEWORKS = [framework_of(each) for each in (*(kind.resource for kind in DEFAULT_KINDS), *OPT_IN)]
CONFIG = {"integrations": {"frameworks": FRAMEWORKS}}
_ROLE = "opted-in"


def pod(name, namespace, command="exit 0", *, queue="queue", requests=None, labels=(), annotations=(), **spec):
    metadata = {"name": name, "namespace": namespace, "annotations": dict(annotations)}
    metadata["labels"] = ({keys.QUEUE_NAME: queue} if queue else {}) | dict(labels)
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata,
        **manifests.pod_template(command, requests, **spec),
    }


@contextmanager
def switched_on(fleet, settings=CONFIG, *, no_patch_on=()):
    """As an admin would: webhooks, rights on every cluster, and a restart. `settings` is the default meanwhile."""
    kinds, hub = JobKinds(config.parse(settings, "the test")[0]), fleet.hub
    file = fleet.sandbox.directory / "opted-in.yaml"
    file.write_text(yaml.safe_dump(settings))
    with ExitStack() as stack:
        _grant(stack, fleet.manager, chart.hub_rules(settings))
        for name, worker in fleet.workers.items():
            verbs = ["create", "delete"] + ["patch"] * (name not in no_patch_on)  # Kueue's guide grants no patch.
            narrow = [{"apiGroups": [""], "resources": ["pods"], "verbs": verbs}]
            narrow += [
                rule for rule in worker_role(kinds)["rules"] if rule["resources"][0] in ("rayservices", "services")
            ]
            _grant(stack, worker, narrow if name in fleet.sandbox.queued_workers else worker_role(kinds)["rules"])
        stack.callback(_install, fleet)
        _install(fleet, "--config", file)
        stack.callback(setattr, hub, "base_config", hub.base_config)
        hub.base_config = settings
        hub.start()
        if PODS in kinds.pod_frameworks:
            eventually(
                lambda: fleet.manager.create(PODS, pod("probe", "default"), dryRun="All")["spec"].get("schedulingGates")
            )
        fleet.until_connected()
        yield fleet


def _install(fleet, *options):
    fleet.run("install", "--url", fleet.sandbox.hub_url, *options)


def _grant(stack, cluster, rules):
    binding = {
        "roleRef": {"kind": "ClusterRole", "name": _ROLE},
        "subjects": [{"kind": "User", "name": cluster.hub_user}],
    }
    for resource, fields in ((resources.CLUSTER_ROLES, {"rules": rules}), (resources.CLUSTER_ROLE_BINDINGS, binding)):
        cluster.create(resource, {"metadata": {"name": _ROLE}, **fields})
        stack.callback(cluster.delete, resource, _ROLE)
