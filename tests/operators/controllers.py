"""Installing and running the job kinds' own controllers, from the directory that `--operators` names."""

import base64
import json
import shutil
import socket
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cache

import pytest
import yaml

from hub.api import resources
from hub.sandbox.layout import MANAGER
from tests.operators import init_image
from tests.operators.enclosure import LOOPBACK, WEBHOOK_PORT, enclosed
from tests.support.actors.kube import RefusedError, is_true
from tests.support.objects.services import template
from tests.support.waiting import eventually

_WEBHOOKS = {each.kind: each for each in (resources.MUTATING_WEBHOOKS, resources.VALIDATING_WEBHOOKS)}
_SETTINGS = {
    "kind": "Configuration",
    "webhook": {"host": LOOPBACK, "port": WEBHOOK_PORT},
    "health": {"healthProbeBindAddress": "0"},
    "metrics": {"bindAddress": "0"},
}
_NO_PROBES = "--health-probe-bind-address=0"


@dataclass(frozen=True)
class Controller:
    name: str
    flags: tuple[str, ...] = ("--config=config.json",)
    config: dict = field(default_factory=dict)


JOB_SET = Controller(
    "jobset",
    config={
        "apiVersion": "config.jobset.x-k8s.io/v1alpha1",
        "internalCertManagement": {"enable": False},
        "leaderElection": {"leaderElect": False},
    },
)
TRAINING_OPERATOR = Controller(
    "training-operator",
    (
        "--enable-scheme=pytorchjob",
        f"--pytorch-init-container-image={init_image.NAME}",
        "--metrics-bind-address=0",
        _NO_PROBES,
    ),
)
TRAINER = Controller(
    "trainer", config={"apiVersion": "config.trainer.kubeflow.org/v1alpha1", "certManagement": {"enable": False}}
)
KUBERAY = Controller(
    "kuberay",
    ("--feature-gates=RayClusterHistoryServer=true", "--enable-leader-election=false", "--metrics-addr=0", _NO_PROBES),
)
LEADER_WORKER_SET = Controller(
    "lws",
    config={
        "apiVersion": "config.lws.x-k8s.io/v1alpha1",
        "internalCertManagement": {"enable": False},
        "leaderElection": {"leaderElect": False},
    },
)


@cache
def _documents(folder):
    loaded = (yaml.load_all(file.read_bytes(), yaml.CSafeLoader) for file in sorted(folder.glob("*.yaml")))
    documents = [document for each in loaded for document in each if document]
    if not ((folder / "controller").is_file() and any(each["kind"] == resources.CRDS.kind for each in documents)):
        pytest.fail(f"{folder} must hold the binary `controller` and its CRDs; see docs/job-kinds.md", pytrace=False)
    return documents


def install_crds(controller, directory, cluster):
    for crd in (each for each in _documents(directory / controller.name) if each["kind"] == resources.CRDS.kind):
        name = cluster.create(resources.CRDS, crd)["metadata"]["name"]
        eventually(lambda name=name: is_true(cluster.get(resources.CRDS, name), "Established"))


@contextmanager
def running(controller, directory, sandbox, cluster, dashboard):
    """With its webhooks, which may not answer yet. Its log is in the sandbox's directory."""
    folder, home = directory / controller.name, sandbox.directory / f"{cluster.name}-{controller.name}"
    certificates = home / "k8s-webhook-server/serving-certs"
    certificates.mkdir(parents=True)
    for suffix in ("crt", "key"):
        shutil.copy(sandbox.authority.with_name(f"server.{suffix}"), certificates / f"tls.{suffix}")
    shutil.copy(sandbox.kubeconfig(cluster.name), home / "kubeconfig")
    (home / "config.json").write_text(json.dumps(_SETTINGS | controller.config))
    environment = {
        "KUBECONFIG": "kubeconfig",
        "HTTP_PROXY": f"http://{LOOPBACK}:{dashboard.server_port}",
        "DELETE_RAYJOB_CR_AFTER_JOB_FINISHES": str(cluster.name != MANAGER).lower(),
    }
    if controller is TRAINING_OPERATOR:
        _give_it_a_certificate_to_rotate(cluster)
    with socket.create_server((LOOPBACK, 0)) as webhook:
        _install_webhooks(controller, _documents(folder), sandbox, cluster, webhook.getsockname()[1])
        ports = (sandbox.ports[cluster.name], dashboard.server_port)
        with enclosed([folder / "controller", *controller.flags], environment, home, webhook, ports):
            yield


def takes_a_leader_worker_set(manager):
    probe = {"metadata": {"name": "probe", "namespace": "default"}}
    probe["spec"] = {"leaderWorkerTemplate": {"workerTemplate": template()}}
    try:
        return manager.create(resources.LEADER_WORKER_SETS, probe, dryRun="All")
    except RefusedError as error:
        raise AssertionError(error.message) from None


def _install_webhooks(controller, documents, sandbox, cluster, port):
    """Not JobSet's for pods, which only serve its exclusive placement."""
    authority = base64.b64encode(sandbox.authority.read_bytes()).decode()
    for document in (deepcopy(each) for each in documents if each["kind"] in _WEBHOOKS):
        hooks = [
            hook
            for hook in document["webhooks"]
            if controller is not JOB_SET or hook["rules"][0]["resources"] != ["pods"]
        ]
        for hook in hooks:
            url = f"https://{LOOPBACK}:{port}{hook['clientConfig']['service']['path']}"
            hook["clientConfig"] = {"url": url, "caBundle": authority}
        cluster.create(_WEBHOOKS[document["kind"]], {"metadata": {"name": controller.name}, "webhooks": hooks})


def _give_it_a_certificate_to_rotate(cluster):
    """It starts only once it has written one to these. What it serves is the one in its directory."""
    idle = {"name": "idle.kubeflow.org", "admissionReviewVersions": ["v1"], "sideEffects": "None"}
    webhooks = [idle | {"clientConfig": {"url": f"https://{LOOPBACK}/"}}]
    cluster.create(resources.NAMESPACES, {"metadata": {"name": "kubeflow"}})
    cluster.create(resources.SECRETS, {"metadata": {"name": "training-operator-webhook-cert", "namespace": "kubeflow"}})
    name = "validator.training-operator.kubeflow.org"
    cluster.create(resources.VALIDATING_WEBHOOKS, {"metadata": {"name": name}, "webhooks": webhooks})
