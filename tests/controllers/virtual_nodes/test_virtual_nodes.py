"""Workers as Nodes of the manager. The tests share one hub, and the last of them switches it off."""

from datetime import timedelta

import pytest
import requests

from hub.api import keys, resources
from hub.api.resources import EVENTS, JOBS, LEASES, NODES, PODS, SECRETS
from hub.install.certificates import Identity, issue
from hub.sandbox.layout import LOOPBACK
from tests.support.actors.kube import condition, is_true, refusal
from tests.support.fleets import queued_pods, virtual_nodes
from tests.support.fleets.virtual_nodes import is_untouched, name, node_of, running_stand_in, stand_ins, uid
from tests.support.objects import manifests
from tests.support.waiting import eventually


@pytest.fixture(scope="module", autouse=True)
def shown(plain_fleet):
    with virtual_nodes.switched_on(plain_fleet):
        yield


@pytest.fixture
def team(team):
    team.queue()
    return team


def started_pod(team, manager, pod_name, command="sleep infinity"):
    manager.create(PODS, queued_pods.pod(pod_name, team.name, command))
    return eventually(lambda: (pod := manager.get(PODS, pod_name, team.name))["status"]["phase"] != "Pending" and pod)


def test_a_worker_is_a_node_without_room_for_as_long_as_it_is_registered(team, manager):
    node = manager.get(NODES, node_of("worker1"))
    assert node["status"]["allocatable"] == {"cpu": "0", "memory": "0", "pods": "0"}
    assert node["spec"]["taints"] == [{"key": keys.VIRTUAL_NODE, "effect": "NoSchedule"}]
    assert eventually(lambda: manager.get(LEASES, name(node), "kube-node-lease"))["spec"]["renewTime"]

    broken = node_of(team.register("not a kubeconfig"))
    eventually(lambda: condition(manager.get(NODES, broken), "Ready").get("reason") == "WorkerNotConnected")
    manager.delete(resources.MULTIKUEUE_CLUSTERS, team.name)
    eventually(lambda: manager.get(NODES, broken) is None)


def test_a_jobs_pods_are_found_as_tools_find_them_and_stay_readable_after_its_end(team, manager, kubectl):
    manifest = manifests.job("train", team.name, "echo begun; sleep 1; echo done; exit 3")
    # Airflow gives the same labels to a Job and its pods, and then looks for pods that have them all.
    manifest["spec"]["template"]["metadata"] = {"labels": {"task": "a", keys.QUEUE_NAME: "queue"}}
    job = manager.create(JOBS, manifest)
    pod = eventually(lambda: [p for p in stand_ins(team, manager, "train") if p["status"]["phase"] != "Pending"])[0]
    assert job["spec"]["template"]["metadata"]["labels"].items() <= pod["metadata"]["labels"].items()
    manager.patch(PODS, name(pod), {"metadata": {"labels": {"already_checked": "True"}}}, team.name)
    assert (manager.warnings, len(manager.list(resources.WORKLOADS, team.name))) == ("", 1)
    assert keys.MANAGED not in pod["metadata"]["labels"]
    assert (pod["metadata"]["ownerReferences"][0]["uid"], "podIP" in pod["status"]) == (uid(job), False)
    assert pod["spec"]["nodeName"] == node_of(team.row("train")["cluster"])
    followed = kubectl("logs", f"-n={team.name}", "-f", "job/train")
    assert "\nbegun\n" in followed and "\ndone\n" in followed

    eventually(lambda: is_true(team.job("train"), "Failed") and not team.remote(PODS))
    status = eventually(lambda: (s := stand_ins(team, manager, "train")[0]["status"])["phase"] == "Failed" and s)
    assert status["containerStatuses"][0]["state"]["terminated"]["exitCode"] == 3
    assert kubectl("logs", f"-n={team.name}", "job/train") == followed
    assert kubectl("logs", f"-n={team.name}", "job/train", "--tail=1") == followed.splitlines(keepends=True)[-1]
    assert "only the last run" in kubectl("logs", f"-n={team.name}", "job/train", "--previous", status=1)
    manager.delete(JOBS, "train", team.name)
    eventually(lambda: not stand_ins(team, manager, "train"))


@pytest.mark.parametrize("resource", [JOBS, PODS], ids=["Job", "Pod"])
def test_a_log_too_long_to_keep_is_whole_for_a_tool_that_reads_it_after_the_end(team, manager, kubectl, resource):
    command = f"echo first; echo {'x' * 2**16}; echo last"
    make = manifests.job if resource is JOBS else queued_pods.pod
    manager.create(resource, make("long", team.name, command))
    team.reaches("long", "succeeded")
    team.submit("short")
    eventually(lambda: is_true(team.job("short"), "Complete"))
    eventually(lambda: [name(pod).partition("-")[0] for pod in team.remote(PODS)] == ["long"])
    assert "\nfirst\n" in kubectl("logs", f"-n={team.name}", f"{resource.plural}/long")
    manager.delete(resource, "long", team.name)
    eventually(lambda: not team.remote(PODS), seconds=20)


def test_a_stand_in_passes_the_namespaces_policies_or_the_job_is_told_why_not(team, manager):
    def limit(**hard):
        manager.patch(quotas, team.name, {"spec": {"hard": hard}}, team.name)
        eventually(lambda: hard.items() <= manager.get(quotas, team.name, team.name)["status"].get("hard", {}).items())

    quotas = resources.Resource("", "v1", "ResourceQuota", "resourcequotas", namespaced=True)
    team.make(quotas, spec={"hard": {"requests.cpu": "1"}})
    limit(pods="0")
    team.run("wide", parallelism=2, requests={"cpu": "2"})
    said = eventually(lambda: manager.list(EVENTS, team.name, fieldSelector="reason=PodNotShown"))
    assert "exceeded quota" in said[0]["message"]
    manager.patch(
        resources.NAMESPACES, team.name, {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}
    )
    limit(pods="2")
    eventually(lambda: sum(is_true(pod, "Ready") for pod in stand_ins(team, manager, "wide")) == 2)
    assert manager.get(quotas, team.name, team.name)["status"]["used"]["requests.cpu"] == "0"


def test_a_stand_in_requests_what_its_pod_does_if_a_limit_range_insists(team, manager):
    team.make(resources.LIMIT_RANGES, spec={"limits": [{"type": "Container", "min": {"cpu": "500m"}}]})
    probe = queued_pods.pod("probe", team.name, queue=None, requests={})
    eventually(lambda: manager.get(resources.SERVICE_ACCOUNTS, "default", team.name))
    eventually(lambda: manager.create(PODS, probe, dryRun="All")["spec"]["containers"][0]["resources"])
    team.run("train", requests={"cpu": "2", "nvidia.com/gpu": 1})
    assert running_stand_in(team, manager, "train")["spec"]["containers"][0]["resources"]["requests"] == {"cpu": "2"}


@pytest.mark.parametrize(("asked", "passed_on"), [(7, 7), (0, 1)], ids=["with grace", "by force"])
def test_deleting_a_stand_in_deletes_its_pod(team, manager, asked, passed_on):
    manifest = manifests.job("train", team.name, "sleep infinity")
    manifest["spec"]["template"]["spec"]["containers"][0]["image"] = "busybox:dead-node"
    manager.create(JOBS, manifest)
    pod = running_stand_in(team, manager, "train")
    worker = next(each for each in team.workers if each.name == team.row("train")["cluster"])
    manager.request("DELETE", PODS.path(team.name, name(pod)), {"gracePeriodSeconds": asked})
    eventually(lambda: team.remote(PODS)[0]["metadata"].get("deletionGracePeriodSeconds") == passed_on)
    assert len(stand_ins(team, manager, "train")) == bool(asked)
    worker.request("DELETE", PODS.path(team.name, name(pod)), {"gracePeriodSeconds": 0})
    eventually(lambda: not stand_ins(team, manager, "train"))


@pytest.mark.parametrize("size", [1, 2], ids=["alone", "in a group"])
def test_a_queued_pods_copy_is_deleted_with_its_grace_period_which_can_be_cut_short(team, manager, size):
    group = {"labels": {keys.POD_GROUP_NAME: "pair"}, "annotations": {keys.POD_GROUP_COUNT: "2"}} if size > 1 else {}
    for number in range(size):
        pod = queued_pods.pod(f"task-{number}", team.name, "sleep infinity", **group)
        pod["spec"]["containers"][0]["image"] = "busybox" if number else "busybox:dead-node"
        manager.create(PODS, pod)
    eventually(lambda: is_true(manager.get(PODS, "task-0", team.name), "Ready"))
    worker = next(each for each in team.workers if each.get(PODS, "task-0", team.name))

    def grace_of_copy():
        return worker.get(PODS, "task-0", team.name)["metadata"].get("deletionGracePeriodSeconds")

    for asked, passed_on in ((90, 90), (7, 7), (0, 1)):
        manager.request("DELETE", PODS.path(team.name, "task-0"), {"gracePeriodSeconds": asked})
        eventually(lambda wanted=passed_on: grace_of_copy() == wanted)
    assert manager.get(PODS, "task-0", team.name), "it stays for as long as its copy may run"
    worker.request("DELETE", PODS.path(team.name, "task-0"), {"gracePeriodSeconds": 0})
    eventually(lambda: manager.get(PODS, "task-0", team.name) is None)


def test_stand_ins_go_with_an_evicted_attempt(team, manager):
    team.run("train")
    running_stand_in(team, manager, "train")
    manager.patch(resources.WORKLOADS, name(team.workload("train")), {"spec": {"active": False}}, team.name)
    eventually(lambda: not stand_ins(team, manager, "train"))


def test_a_queued_pod_is_on_its_node_and_has_its_log_by_the_time_that_it_shows_a_phase(team, manager, kubectl):
    pod = started_pod(team, manager, "task", "echo hello")
    assert pod["spec"]["nodeName"] == node_of(team.row("task")["cluster"])
    assert kubectl("logs", f"-n={team.name}", "task").endswith("\nhello\n")
    eventually(lambda: not team.remote(PODS))
    assert kubectl("logs", f"-n={team.name}", "task").endswith("\nhello\n")


def test_nobody_else_puts_a_pod_there(team, manager):
    node, pod = node_of("worker1"), queued_pods.pod("stranger", team.name, queue=None)
    with refusal(403, "only the hub puts pods there"):
        manager.create(PODS, pod | manifests.pod_template(nodeName=node))
    eventually(lambda: manager.get(resources.SERVICE_ACCOUNTS, "default", team.name))
    manager.create(PODS, pod)
    binding = {"metadata": {"name": "stranger"}, "target": {"name": node}}
    for path in (PODS.path(team.name, "stranger", "binding"), f"/api/v1/namespaces/{team.name}/bindings"):
        with refusal(403, "only the hub puts pods there"):
            manager.request("POST", path, binding)

    def warning_of(**spec):
        template = manifests.pod_template(restartPolicy="Always", tolerations=[{"operator": "Exists"}], **spec)
        spec = {"selector": {"matchLabels": {"a": "b"}}, "template": template | {"metadata": {"labels": {"a": "b"}}}}
        path = f"/apis/apps/v1/namespaces/{team.name}/daemonsets"
        manager.request("POST", path, {"metadata": {"name": "agent"}, "spec": spec}, dryRun="All")
        return manager.warnings

    assert "stays Pending" in warning_of()
    assert warning_of(nodeSelector={"kubernetes.io/os": "linux"}) == ""


def test_losing_the_node_or_a_stand_in_to_kubernetes_evicts_nothing(team, manager):
    worker = team.run("train")
    shown, queued = running_stand_in(team, manager, "train"), started_pod(team, manager, "notebook")
    disrupted = {"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": "DeletionByTaintManager"}]}
    for pod in (shown, queued):
        # What the pod garbage collector and the taint manager must do before they delete.
        for status in ({"phase": "Failed"}, disrupted):
            with refusal(403, "whatever becomes of its Node"):
                manager.patch(PODS, name(pod), {"status": status}, team.name, "status")
    for marks in ({"annotations": {keys.REMOTE_UID: "other"}}, {"labels": {keys.MANAGED: "true"}}):
        with refusal(403, "are the hub's"):
            manager.patch(PODS, name(shown), {"metadata": marks}, team.name)
    manager.patch(PODS, name(shown), {"metadata": {"labels": {"already_checked": "True"}}}, team.name)

    node = manager.get(NODES, node_of(worker.name))
    manager.delete(NODES, name(node))
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name(shown)}}
    manager.request("POST", PODS.path(team.name, name(shown), "eviction"), eviction)
    assert name(running_stand_in(team, manager, "train", other_than=shown)) == name(shown)
    eventually(lambda: is_true(again := manager.get(NODES, name(node)), "Ready") and uid(again) != uid(node))
    assert is_untouched(worker, shown)


def test_a_worker_that_is_away_keeps_its_pods_and_gets_a_deletion_once_it_is_back(team, manager, plain_fleet, kubectl):
    worker = team.run("train", parallelism=2)
    kept, deleted = eventually(lambda: len(pods := stand_ins(team, manager, "train")) == 2 and pods)
    plain_fleet.cut(worker.name)
    eventually(lambda: condition(manager.get(NODES, node_of(worker.name)), "Ready")["status"] == "False")
    said = kubectl("logs", f"-n={team.name}", name(kept), status=1)
    assert f"Worker {worker.name} cannot be reached" in said and LOOPBACK not in said
    manager.request("DELETE", PODS.path(team.name, name(deleted)), {"gracePeriodSeconds": 0})
    assert [uid(pod) for pod in stand_ins(team, manager, "train")] == [uid(kept)]
    plain_fleet.mend(worker.name)
    eventually(lambda: not is_untouched(worker, deleted))
    virtual_nodes.until_shown(plain_fleet)


class Caller:
    """Calls the kubelet port, with a client certificate or without."""

    def __init__(self, sandbox, directory):
        self._pki, self._directory = sandbox.authority.parent, directory
        self.port = sandbox.ports["hub-https"] + 1
        self.authority = Identity(sandbox.authority.read_bytes(), (self._pki / "ca.key").read_bytes())

    def known(self, identity):
        return tuple(str(self._pki / f"{identity}.{part}") for part in ("crt", "key"))

    def new(self, user):
        identity, file = issue(self.authority, user, timedelta(hours=1)), self._directory / f"{user}.pem"
        file.write_bytes(identity.certificate + identity.key)
        return str(file)

    def get(self, path, certificate):
        with requests.Session() as session:
            session.trust_env = False
            url, trusted = f"https://{LOOPBACK}:{self.port}{path}", str(self._pki / "ca.crt")
            answer = session.get(url, cert=certificate, verify=trusted, timeout=30)
            return answer.status_code, answer.text


def test_the_port_takes_an_admins_certificate_and_serves_the_api_server_only_what_the_hub_placed(
    team, manager, sandbox, tmp_path
):
    caller = Caller(sandbox, tmp_path)
    signed = issue(caller.authority, "kubelet", timedelta(hours=1), [LOOPBACK])
    data = {"tls.crt": signed.certificate.decode(), "tls.key": signed.key.decode()}
    team.make(SECRETS, "federation-hub-kubelet-tls", namespace="kueue-system", stringData=data)
    worker = team.run("train", "echo mine; sleep infinity")
    pod, api_server = running_stand_in(team, manager, "train"), caller.known("kubelet-client")
    log = f"/containerLogs/{team.name}/{name(pod)}/c"

    def is_trusted():
        try:
            return "\nmine\n" in caller.get(log, api_server)[1]
        except requests.exceptions.SSLError:
            return False

    eventually(is_trusted)
    for certificate in (None, caller.known("proxy")):
        with pytest.raises(requests.ConnectionError):
            caller.get(log, certificate)
    assert caller.get(log, caller.new("alice")) == (403, 'User "alice" cannot get nodes/proxy on the manager')
    assert [caller.get("/pods", each)[0] for each in (caller.new("alice"), api_server)] == [403, 404]
    assert caller.get(f"/exec/{team.name}/{name(pod)}/c?command=id", caller.new("alice"))[0] == 403

    # Pods that the hub has not placed, each behind a pod on the manager such as only an admin could make.
    elsewhere = {"metadata": {"labels": {keys.ATTEMPT: pod["metadata"]["annotations"][keys.ATTEMPT]}}}
    for namespace, labels, said in ((team.name, {}, "has left its worker"), ("default", elsewhere, "knows of no pod")):
        theirs = team.make(PODS, on=worker, namespace=namespace, **labels, **manifests.pod_template("echo theirs"))
        notes = pod["metadata"]["annotations"] | {keys.REMOTE_UID: uid(theirs)}
        claim = {"metadata": {"name": team.name, "namespace": namespace, "annotations": notes}}
        claim |= manifests.pod_template(nodeName=node_of(worker.name), terminationGracePeriodSeconds=0)
        manager.create(PODS, claim, fieldManager=keys.FIELD_MANAGER)
        assert said in caller.get(f"/containerLogs/{namespace}/{team.name}/c", api_server)[1]
        manager.delete(PODS, team.name, namespace)


def test_a_restart_misses_nothing_and_switching_off_clears_up_around_running_work(team, manager, hub):
    worker = team.run("train")
    shown, queued = running_stand_in(team, manager, "train"), started_pod(team, manager, "notebook")
    others = {job: team.run(job, "echo hello; sleep infinity") for job in ("deleted", "ended")}
    deleted, ended = (running_stand_in(team, manager, job) for job in others)
    hub.stop()
    manager.delete(PODS, name(deleted), team.name)
    others["ended"].patch(PODS, name(ended), {"status": {"phase": "Succeeded"}}, team.name, "status")
    eventually(lambda: is_true(others["ended"].get(JOBS, "ended", team.name), "Complete"))
    hub.start()
    eventually(lambda: {name(pod) for pod in team.remote(PODS)} == {name(shown), "notebook"})
    eventually(lambda: not stand_ins(team, manager, "deleted"))
    eventually(lambda: [pod["status"]["phase"] for pod in stand_ins(team, manager, "ended")] == ["Succeeded"])
    assert [uid(pod) for pod in stand_ins(team, manager, "train")] == [uid(shown)]

    hub.start({"virtualNodes": {"enable": False}})
    eventually(lambda: not manager.list(NODES, labelSelector=keys.VIRTUAL_NODE))
    assert [uid(pod) for pod in manager.list(PODS, team.name)] == [uid(queued)]
    assert is_untouched(worker, shown)
    assert virtual_nodes.refuses_strangers(manager), "the queued Pod still needs the guard"
