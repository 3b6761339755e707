"""The hub's reading of the Pod Security Standards, against a real API server's."""

import itertools
from copy import deepcopy

import pytest

from hub.api.resources import JOBS, NAMESPACES, PODS, SERVICE_ACCOUNTS
from hub.jobs.pods.pod_security import ENFORCE, Standard
from hub.kube.patches import patched
from tests.support.actors.kube import RefusedError
from tests.support.objects import manifests
from tests.support.waiting import eventually

CONFINED = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
POWERLESS = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
ON_EITHER = [
    {"runAsNonRoot": False},
    {"runAsNonRoot": None},
    {"runAsUser": 0},
    {"runAsUser": 7},
    {"seccompProfile": {"type": "Unconfined"}},
    {"seccompProfile": {"type": "Localhost", "localhostProfile": "own"}},
    {"seccompProfile": None},
    {"appArmorProfile": {"type": "Unconfined"}},
    {"appArmorProfile": {"type": "RuntimeDefault"}},
    {"seLinuxOptions": {"user": "root"}},
    {"seLinuxOptions": {"role": "admin"}},
    {"seLinuxOptions": {"level": "s0"}},
    *({"seLinuxOptions": {"type": name}} for name in ("spc_t", "container_kvm_t", "container_engine_t")),
]
SYSCTLS = ("kernel.msgmax", "net.ipv4.tcp_syncookies", "net.ipv4.tcp_rmem", "net.ipv4.tcp_keepalive_time")
VOLUMES = ({"hostPath": {"path": "/"}}, {"nfs": {"server": "s", "path": "/"}}, {"csi": {"driver": "d"}}, {})
ON_THE_POD = [
    {},
    *({field: True} for field in ("hostNetwork", "hostPID", "hostIPC")),
    *({"volumes": [{"name": "v", **source}]} for source in VOLUMES),
    *({"securityContext": {"sysctls": [{"name": name, "value": "1"}]}} for name in SYSCTLS),
    *({"securityContext": each} for each in ON_EITHER),
]
ON_A_CONTAINER = [
    {"ports": [{"containerPort": 80, "hostPort": 80}]},
    {"ports": [{"containerPort": 80}]},
    {"securityContext": {"privileged": True, "allowPrivilegeEscalation": None}},
    {"securityContext": {"allowPrivilegeEscalation": None}},
    {"securityContext": {"capabilities": None}},
    *({"securityContext": {"capabilities": {"add": [name]}}} for name in ("SYS_ADMIN", "CHOWN", "NET_BIND_SERVICE")),
    {"livenessProbe": {"httpGet": {"host": "elsewhere.invalid", "port": 80}}},
    {"lifecycle": {"preStop": {"httpGet": {"host": "elsewhere.invalid", "port": 80}}}},
    *({"securityContext": each} for each in ON_EITHER),
]


def templates():
    container = {"name": "c", "image": "busybox", "securityContext": POWERLESS}
    sound = {"securityContext": CONFINED, "containers": [container]}
    yield from ({"spec": patched(sound, change)} for change in ON_THE_POD)
    for change in ON_A_CONTAINER:
        sidecar = patched(container, change | {"name": "s", "restartPolicy": "Always"})
        yield {"spec": sound | {"containers": [patched(container, change)]}}
        yield {"spec": sound | {"initContainers": [sidecar]}}
    yield {"spec": {"containers": [patched(container, {"securityContext": CONFINED})]}}
    yield {
        "spec": {
            "os": {"name": "windows"},
            "securityContext": {"runAsNonRoot": True},
            "containers": [{"name": "c", "image": "i"}],
        }
    }
    for profile in ("unconfined", "runtime/default", "localhost/own"):
        yield {
            "metadata": {"annotations": {"container.apparmor.security.beta.kubernetes.io/c": profile}},
            "spec": sound,
        }


@pytest.mark.parametrize(
    ("level", "version"), [*itertools.product(["baseline", "restricted"], ["latest", "v1.22", "v1.30"])]
)
def test_I_11_the_hub_refuses_the_pods_that_an_api_server_refuses(manager, level, version):
    name, labels = f"{level}-{version}".replace(".", "-"), {ENFORCE: level, f"{ENFORCE}-version": version}
    manager.create(NAMESPACES, {"metadata": {"name": name, "labels": labels}})
    eventually(lambda: manager.get(SERVICE_ACCOUNTS, "default", name))
    verdicts = []
    for template in templates():
        pod = patched(deepcopy(template), {"metadata": {"name": "pod", "namespace": name}})
        try:
            manager.create(PODS, pod, dryRun="All")
            refusal = ""
        except RefusedError as error:
            refusal = error.message
        if "disallowed by cluster policy" in refusal:  # The sandbox allows no privileged container at all.
            refusal = "violates PodSecurity"
        assert not refusal or "violates PodSecurity" in refusal
        assert bool(Standard.of(labels).violations(template)) == bool(refusal), (template, refusal)
        verdicts.append(bool(refusal))
    assert 10 < sum(verdicts) < len(verdicts) - 10


def test_I_11_a_job_that_the_managers_namespace_would_refuse_is_not_sent_and_says_why(team, manager, command):
    team.queue()
    manager.patch(NAMESPACES, team.name, {"metadata": {"labels": {ENFORCE: "restricted"}}})
    weaker = f"its namespace {team.name} enforces Pod Security privileged, and the manager's restricted"
    eventually(lambda: weaker in command("cluster", "check", "worker1", status=None).out)
    team.submit("escape", pod={"hostPID": True, "volumes": [{"name": "root", "hostPath": {"path": "/"}}]})
    assert "the job will not be sent to a worker" in manager.warnings
    sound = manifests.job("sound", team.name, pod={"securityContext": CONFINED})
    sound["spec"]["template"]["spec"]["containers"][0]["securityContext"] = POWERLESS
    manager.create(JOBS, sound)
    team.completes("sound")
    eventually(lambda: "restricted, and pod set main has hostPID, a hostPath volume" in team.waiting_message("escape"))
    assert team.attempts("escape") == []

    manager.patch(NAMESPACES, team.name, {"metadata": {"labels": {ENFORCE: None}}})
    team.completes("escape")


def test_a_namespace_without_a_label_has_the_configured_level_and_a_misspelt_one_the_strictest():
    assert [Standard.of(labels, "baseline").level for labels in ({}, {ENFORCE: "none"})] == ["baseline", "restricted"]
