"""What the chart renders. No cluster is needed."""

import tomllib

import pytest
import yaml

from hub import config
from hub.api import resources
from hub.install.apply import api_objects
from hub.install.endpoint import NAME, Endpoint
from hub.install.worker_role import copy_reader_role
from hub.jobs.registry import JobKinds
from tests.support.fleets import queued_pods
from tests.support.fleets.chart import CHART, ROOT, helm, objects_in, rendered
from tests.support.objects import samples

EVERYTHING = {
    "serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
    "database": {"caKey": "ca.crt"},
    "image": {"digest": f"sha256:{'0' * 64}", "pullSecrets": ["pull"]},
    "podLabels": {"app.kubernetes.io/name": "other", "team": "007"},
    "tolerations": [{"operator": "Exists"}],
    "extraEnv": [{"name": "HTTPS_PROXY", "value": "http://proxy.example.com:3128"}],
}
SWEEP = yaml.safe_load(samples.SWEEP_CONFIG.read_text())


def by_name(text):
    return {(each["kind"], each["metadata"]["name"]): each for each in objects_in(text)}


def test_it_passes_helms_lint_and_has_the_version_of_the_package():
    result = helm("lint", "--strict", CHART, values=EVERYTHING)
    assert result.returncode == 0, result.stdout
    described = yaml.safe_load((CHART / "Chart.yaml").read_text())
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert described["version"] == described["appVersion"] == version


def test_two_renders_are_identical_and_hold_no_secret_and_no_hook():
    text = rendered(**EVERYTHING)
    assert rendered(**EVERYTHING) == text
    assert not any(word in text for word in ("kind: Secret", "caBundle", "helm.sh/hook"))
    objects = by_name(text)
    pod = objects["Deployment", NAME]["spec"]["template"]
    assert pod["metadata"]["labels"] == {"app.kubernetes.io/name": NAME, "team": "007"}
    assert pod["spec"]["containers"][0]["image"] == f"federation-hub@sha256:{'0' * 64}"
    assert objects["ServiceMonitor", NAME]["metadata"]["labels"]["release"] == "prometheus"
    assert objects["ClusterRole", f"{NAME}-copy-reader"]["rules"] == copy_reader_role()["rules"]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        SWEEP | {"namespace": "queues", "integrations": {"frameworks": ["batch/job", "pod", "ray.io/rayjob"]}},
        queued_pods.CONFIG,
    ],
    ids=["default", "other kinds and namespace", "every kind"],
)
def test_it_has_what_hub_install_applies(settings):
    parsed, objects = config.parse(settings, "values")[0], by_name(rendered(config=settings))
    for resource, expected in api_objects(Endpoint(parsed.namespace), None, JobKinds(parsed)):
        found = objects[resource.kind, expected["metadata"]["name"]]
        assert found | ({"metadata": expected["metadata"]} if resource is resources.CRDS else {}) == expected
    stored = yaml.safe_load(objects["ConfigMap", NAME]["data"]["config.yaml"])
    assert config.parse(stored, "the ConfigMap")[0] == parsed
    namespaces = {each["metadata"].get("namespace") for each in objects.values()}
    assert namespaces == {None, "kube-system", parsed.namespace}


def test_a_configuration_file_as_windows_saves_it_is_taken_and_restarts_the_pods(tmp_path):
    file = tmp_path / "hub.yaml"
    file.write_bytes("\ufeff# Ours.\r\nbacklog:\r\n  maxJobsPerUser: 20000000\r\n".encode())
    default, changed = by_name(rendered()), by_name(rendered(f"--set-file=config={file}"))
    stored = yaml.safe_load(changed["ConfigMap", NAME]["data"]["config.yaml"])
    assert config.parse(stored, "the ConfigMap")[0].backlog.max_jobs_per_user == 20_000_000
    assert changed["Deployment", NAME]["spec"]["template"] != default["Deployment", NAME]["spec"]["template"]


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"replica": 3}, "replica"),
        ({"database": {"sslMode": "on"}}, "sslMode"),
        ({"config": "a: [b"}, "config is not a YAML mapping"),
        ({"config": {"jobKinds": [{"kind": "Sweep"}]}}, "needs an apiVersion"),
        ({"config": {"namespace": "theirs"}}, "make them agree"),
    ],
)
def test_a_bad_value_is_named(values, named):
    result = helm("template", NAME, CHART, "--namespace=ours", values=values)
    assert (result.returncode, named in result.stderr) == (1, True), result.stderr


def test_M_1_M_2_M_8_it_fits_gke_aks_and_a_manager_with_liqo():
    subjects = [{"kind": "Group", "name": "researchers@example.com"}]
    text = rendered(userSubjects=subjects, config={"offers": {"enable": False}})
    assert ("liqo.io" in text, "system:authenticated" in text, "liqo.io" in rendered()) == (False, False, True)
    objects = by_name(text)
    assert objects["ClusterRoleBinding", f"{NAME}-reports"]["subjects"] == subjects
    for kind in (resources.MUTATING_WEBHOOKS, resources.VALIDATING_WEBHOOKS):
        assert objects[kind.kind, NAME]["metadata"]["annotations"] == {"admissions.enforcer/disabled": "true"}


def test_virtual_nodes_bring_their_rights_and_port_only_when_they_are_on():
    def described(**values):
        objects = by_name(rendered(crds=False, networkPolicy={"enabled": True, "apiServer": [{}]}, **values))
        stored = config.parse(yaml.safe_load(objects["ConfigMap", NAME]["data"]["config.yaml"]), "the ConfigMap")[0]
        container = objects["Deployment", NAME]["spec"]["template"]["spec"]["containers"][0]
        ports = [each["port"] for each in objects["Service", NAME]["spec"]["ports"][1:]]
        assert [each["containerPort"] for each in container["ports"][2:]] == ports
        assert ({"port": "kubelet"} in objects["NetworkPolicy", NAME]["spec"]["ingress"][0]["ports"]) == bool(ports)
        return stored.virtual_nodes.enable, ports, ("ClusterRole", f"{NAME}-virtual-nodes") in objects

    assert described() == (False, [], False)
    assert described(virtualNodes={"enable": True}) == (True, [9444], True)
    assert described(config="virtualNodes: {enable: true, port: 10250}") == (True, [10250], True)
    assert described(virtualNodes={"keepRights": True}) == (False, [], True)


def test_a_network_policy_that_would_let_anyone_in_is_refused():
    result = helm("template", NAME, CHART, values={"networkPolicy": {"enabled": True}})
    assert (result.returncode, "networkPolicy.apiServer must say" in result.stderr) == (1, True)


def test_with_leader_replicas_the_roles_run_apart_and_only_the_api_is_behind_the_service():
    def described(objects, name):
        spec = objects["Deployment", name]["spec"]
        roles = [word for word in spec["template"]["spec"]["containers"][0]["args"] if word.startswith("--role")]
        labels = spec["template"]["metadata"]["labels"].items()
        services = [
            service
            for (kind, service), manifest in objects.items()
            if kind == "Service" and manifest["spec"]["selector"].items() <= labels
        ]
        return spec["replicas"], roles, sorted(services)

    together, apart = by_name(rendered()), by_name(rendered(leaderReplicas=3))
    assert described(together, NAME) == (2, [], [NAME, f"{NAME}-metrics"])
    assert described(together, f"{NAME}-leader") == (0, ["--role=leader"], [])
    assert described(apart, NAME) == (2, ["--role=api"], [NAME, f"{NAME}-metrics"])
    assert described(apart, f"{NAME}-leader") == (3, ["--role=leader"], [f"{NAME}-leader-metrics"])
