"""The chart, through a real Helm, and the account that it gives the hub."""

import json
import subprocess
from functools import cache
from pathlib import Path

import yaml

from hub.api import resources
from hub.install.endpoint import NAME
from hub.sandbox import programs

ROOT = Path(__file__).parents[3]
CHART = ROOT / "deploy/chart"
HOME = "kueue-system"
USER = f"system:serviceaccount:{HOME}:{NAME}"
_ACCOUNT = (
    resources.SERVICE_ACCOUNTS,
    resources.ROLES,
    resources.ROLE_BINDINGS,
    resources.CLUSTER_ROLES,
    resources.CLUSTER_ROLE_BINDINGS,
)


def tool(name):
    return programs.fetch(("kubernetes-helm 4.*", "docker-compose"), "Helm and Compose") / name


def helm(*arguments, kubeconfig="none", values=None):
    command = [tool("helm"), *map(str, arguments), *(["--values=-"] if values else [])]
    environment = {"KUBECONFIG": str(kubeconfig), "HOME": "/nonexistent"}
    return subprocess.run(command, input=json.dumps(values), env=environment, capture_output=True, text=True)


def rendered(*options, **values):
    result = helm("template", NAME, CHART, *options, values=values)
    assert result.returncode == 0, result.stderr
    return result.stdout


def objects_in(text):
    return [each for each in yaml.load_all(text, yaml.CSafeLoader) if each]


def outside(sandbox):
    """The values that lead the manager to a hub on this machine, since no kubelet would start its pods."""
    return {"service": {"externalName": "localhost", "port": sandbox.ports["hub-https"]}}


@cache
def _account():
    files = (f"--show-only=templates/{name}-roles.yaml" for name in ("hub", "user"))
    return objects_in(rendered(*files))


def hub_rules(config):
    """What the chart lets the hub do on the manager, under that configuration."""
    roles = {("ClusterRole", NAME), *((kind, f"{NAME}-virtual-nodes") for kind in ("ClusterRole", "Role"))}
    objects = objects_in(rendered("--set=crds=false", config=config))
    return [rule for each in objects if (each["kind"], each["metadata"]["name"]) in roles for rule in each["rules"]]


def give_account(manager):
    for each in _account():
        manager.create(next(kind for kind in _ACCOUNT if kind.kind == each["kind"]), each)


def kubeconfig_of_the_hub(sandbox, manager, path):
    asked, account = {"spec": {"expirationSeconds": 86400}}, resources.SERVICE_ACCOUNTS.path(HOME, NAME, "token")
    token = manager.request("POST", account, asked).json()["status"]["token"]
    path.write_text(sandbox.kubeconfig().read_text().replace(sandbox.secrets["admin"], token))
    return path
