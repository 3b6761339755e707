"""Workers that answer, but not as they should."""

import psutil
import pytest

from hub.api import keys, resources
from hub.api.resources import JOBS, MULTIKUEUE_CLUSTERS, PODS, WORKLOADS
from tests.support.actors.kube import condition, is_true
from tests.support.fleets import sabotage
from tests.support.waiting import eventually


@pytest.mark.parametrize("fault", ["stall", "expire"])
def test_F_9_a_deletion_that_a_watch_never_reported_is_noticed(team, proxy, hub, workers, fault):
    if fault == "stall":
        hub.start(sabotage=sabotage.shorten_deadlines)
    team.queue(workers=[team.name])
    team.run("train")
    proxy.job_watches = fault
    workers["worker1"].delete(JOBS, "train", team.name)
    if fault == "expire":
        eventually(lambda: not team.remote(PODS))
        proxy.end_watches()
    eventually(lambda: team.attempts("train")[0] == (team.name, "lost"))


def test_F_9_a_watch_that_ends_at_once_every_time_is_not_active_and_backs_off(team, proxy, manager):
    proxy.job_watches = "end"
    proxy.end_watches()
    status = eventually(
        lambda: (s := manager.get(MULTIKUEUE_CLUSTERS, team.name)["status"])["failedAttempts"] == 2 and s
    )
    active = condition({"status": status}, "Active")
    assert (active["status"], "keeps ending at once" in active["message"], proxy.job_lists <= 4) == (
        "False",
        True,
        True,
    )


def test_an_object_past_the_limit_costs_only_its_own_worker(team, proxy, plain_fleet):
    proxy.job_watches = "flood"
    proxy.end_watches()
    eventually(lambda: "larger than the limit of 8 MiB" in plain_fleet.worker_condition(team.name)["message"])
    team.queue(workers=[team.name, "worker2"])
    team.submit("train")
    team.completes("train")


@pytest.mark.parametrize(("command", "result"), [("exit 0", "Complete"), ("exit 1", "Failed")])
def test_F_15_a_result_without_its_announcement_reaches_the_manager(team, proxy, command, result):
    def as_an_older_worker(job):
        listed = job.get("status", {}).get("conditions", [])
        listed[:] = [c for c in listed if c["type"] not in ("SuccessCriteriaMet", "FailureTarget")]

    proxy.on_object = as_an_older_worker
    team.queue(workers=[team.name])
    team.submit("train", command)
    eventually(lambda: is_true(team.job("train"), result))


def test_F_15_a_status_that_the_manager_refuses_holds_no_quota_and_its_text_is_made_harmless(team, proxy):
    def absurd(job):
        for entry in job.get("status", {}).get("conditions", []):
            entry["message"] = "\x1b[2J\0done" + "!" * 5000
            job["status"]["completedIndexes"] = "not a range"

    proxy.on_object = absurd
    team.queue({"cpu": 1}, workers=[team.name])
    for name in ("first", "second"):
        team.submit(name)
    team.completes("first", "second")
    message = team.row("first")["message"]
    assert (message[:9], len(message) <= 1000) == ("[2J done!", True)


def test_a_502_neither_bans_a_worker_nor_stops_a_job_that_it_has_started(team, proxy, hub):
    hub.start({"multiKueue": {"maxFailedPlacements": 1}})
    proxy.failures.update(POST=1, PATCH=1)
    team.queue(workers=[team.name])
    team.submit("train", "sleep 1")
    team.completes("train")
    assert team.attempts("train") == [(team.name, "refused"), (team.name, "succeeded")]
    assert (team.started_pods(), proxy.failures.total()) == (["train"], 0)


def test_F_3_a_stale_job_whose_deletion_fails_at_first_still_goes_before_new_work(team, proxy, plain_fleet, workers):
    plain_fleet.hub.start({"multiKueue": {"workerLostTimeout": "1s", "gcInterval": "0s"}})
    team.queue({"cpu": 1}, workers=[team.name])
    team.run("stale")
    plain_fleet.set_kubeconfig(team.name, "")
    eventually(lambda: team.attempts("stale") == [(team.name, "lost")])
    plain_fleet.manager.delete(JOBS, "stale", team.name)
    team.submit("new")
    proxy.failures.update(DELETE=1)
    plain_fleet.set_kubeconfig(team.name, proxy.kubeconfig)
    team.completes("new")
    assert (workers["worker1"].get(JOBS, "stale", team.name), proxy.failures.total()) == (None, 0)


REWRITES = {
    "the hub's labels": lambda job: job["metadata"]["labels"].pop(keys.ORIGIN),
    "its number of pods": lambda job: job["spec"].update(parallelism=3, completions=3),
}


@pytest.mark.parametrize("what", REWRITES)
def test_F_19_a_job_that_a_policy_rewrites_is_taken_back_and_runs_elsewhere(team, proxy, workers, what):
    proxy.on_create = REWRITES[what]
    team.queue(workers=[team.name, "worker2"])
    team.submit("train")
    team.completes("train")
    assert team.attempts("train") == [(team.name, "refused"), ("worker2", "succeeded")]
    assert f"a policy there changed {what}" in team.rows("attempts", "train", "number")[0]["message"]
    eventually(lambda: not workers["worker1"].list(JOBS, team.name))
    assert team.started_pods() == ["train"]


def test_F_19_pods_that_are_never_scheduled_fail_the_placement_a_bounded_number_of_times(team, hub, manager):
    hub.start({"multiKueue": {"unscheduledTimeout": "2s", "maxFailedPlacements": 1}})
    team.queue()
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"no": "such-pod"}}}
    team.submit("train", pod={"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}})

    eventually(lambda: team.waiting_message("train").count("given up after 1 tries") == 2)
    assert "didn't match pod affinity" in team.waiting_message("train")
    assert sorted(team.attempts("train")) == [("worker1", "refused"), ("worker2", "refused")]
    name = team.workload("train")["metadata"]["name"]
    manager.patch(WORKLOADS, name, {"spec": {"active": False}}, team.name)
    team.reaches("train", "suspended")
    manager.patch(WORKLOADS, name, {"spec": {"active": True}}, team.name)
    eventually(lambda: len(team.attempts("train")) >= 3)


def test_F_16_a_second_attempt_that_counts_from_zero_ends_right_on_the_manager(team, workers):
    team.queue()
    first = team.run("train", backoffLimit=5, parallelism=2, completions=2)
    for pod in eventually(lambda: len(team.started_pods()) == 2 and first.list(PODS, team.name)):
        first.delete(PODS, pod["metadata"]["name"], team.name)
    eventually(lambda: team.job("train")["status"].get("failed") == 2)
    first.delete(JOBS, "train", team.name)

    (second,) = (worker for worker in workers.values() if worker is not first)
    eventually(
        lambda: (
            len(team.started_pods()) >= 4
            and (second.get(JOBS, "train", team.name) or {}).get("status", {}).get("ready") == 2
        )
    )
    for pod in second.list(PODS, team.name):
        second.patch(PODS, pod["metadata"]["name"], {"status": {"phase": "Succeeded"}}, team.name, "status")
    team.completes("train")
    assert [team.job("train")["status"][count] for count in ("failed", "succeeded")] == [2, 2]


def test_F_17_a_status_written_before_the_managers_job_was_unsuspended_is_mirrored(team, manager):
    group = "admissionregistration.k8s.io"
    policy = resources.Resource(group, "v1", "ValidatingAdmissionPolicy", "validatingadmissionpolicies")
    binding = resources.Resource(group, "v1", "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings")
    rule = {"apiGroups": ["batch"], "apiVersions": ["v1"], "resources": ["jobs"], "operations": ["CREATE", "UPDATE"]}
    stays = {"expression": f"object.metadata.namespace != '{team.name}' || object.spec.suspend"}
    team.make(policy, spec={"matchConstraints": {"resourceRules": [rule]}, "validations": [stays]})
    team.make(binding, spec={"policyName": team.name, "validationActions": ["Deny"]})
    eventually(lambda: team.is_refused("probe", queue=None))
    team.queue()
    team.submit("train", "sleep infinity")
    eventually(lambda: [job["status"].get("ready") for job in team.remote(JOBS)] == [1])
    assert team.job("train")["spec"]["suspend"]

    manager.delete(binding, team.name)
    eventually(lambda: team.job("train")["status"].get("ready") == 1)


def test_F_10_adding_and_removing_a_worker_50_times_leaves_no_socket(team, hub, sandbox, manager):
    kubeconfig = sandbox.hub_kubeconfig("worker1").read_text()
    direct = kubeconfig.replace(str(sandbox.ports["worker1-link"]), str(sandbox.ports["worker1"]))
    team.register(direct)
    spec = manager.get(MULTIKUEUE_CLUSTERS, team.name)["spec"]
    threads = psutil.Process(hub.pid).num_threads()
    for number in range(50):
        if number % 5 == 0:
            eventually(lambda: is_true(manager.get(MULTIKUEUE_CLUSTERS, team.name), "Active"))
        manager.delete(MULTIKUEUE_CLUSTERS, team.name)
        manager.create(MULTIKUEUE_CLUSTERS, {"metadata": {"name": team.name}, "spec": spec})
    manager.delete(MULTIKUEUE_CLUSTERS, team.name)
    eventually(lambda: not hub.sockets_to(sandbox.ports["worker1"]))
    assert psutil.Process(hub.pid).num_threads() <= threads + 4
