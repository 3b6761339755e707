"""What `hub status` says of the workers, and under Trouble."""

import json

from hub.api import keys, resources
from tests.support.actors.reading import report, rows
from tests.support.fleets.gpu_fleet import GPU, in_seconds, ours
from tests.support.objects import manifests
from tests.support.waiting import eventually


def trouble(user):
    return {each["subject"]: each["message"] for each in user.report("status")["trouble"]}


def test_U_2_U_12_a_drained_worker_is_not_usable_and_its_jobs_owners_see_the_deadline(team, ada, admin, manager, sql):
    team.queue()
    worker = admin.run("stays", 3)
    admin.run("brief", 1, affinity={"clusters": worker}, activeDeadlineSeconds=600)
    admin.mark(worker, cordoned="true", drain_by=(deadline := in_seconds(3600)))

    def gpus():
        return next(each for each in report(manager, "status")["capacity"] if each["resource"] == GPU)

    eventually(lambda: gpus() == {"resource": GPU, "used": 0, "usable": 8, "usedOnUnusable": 4})
    usable = sql("SELECT usable FROM report.worker_capacity WHERE cluster = %s AND resource = %s", worker, GPU)
    assert usable == [{"usable": 0}]
    day, time = deadline[:10], deadline[11:19]
    explained = ada.hub("explain", "stays").out
    assert f"Deadline:  {day} {time} UTC, in 59m" in explained and f"Worker {worker} is being drained" in explained
    assert ada.report("explain", "brief")["workload"]["drainBy"] is None
    assert trouble(ada)["1 workload"].startswith(f"Deadline {day} {time[:5]} UTC. Worker {worker} is being drained")

    def told():
        events = ada.kube.list(resources.EVENTS, team.name, fieldSelector="reason=WorkerDraining")
        return [(each["involvedObject"]["name"], each["message"].split(". ")[0]) for each in events]

    assert eventually(told) == [("stays", f"Deadline {deadline}")]

    admin.mark(worker, cordoned=None, drain_by=None, maintenance=f"{deadline}/{in_seconds(7200)}")
    eventually(lambda: "closes for maintenance" in trouble(ada)["1 workload"])
    assert gpus()["usable"] == 16


def test_U_2_a_worker_that_is_cut_off_is_not_usable(plain_fleet, team, manager):
    plain_fleet.cut("worker2")
    eventually(lambda: [each["active"] for each in report(manager, "status")["workers"]] == [True, False])
    assert {each["resource"]: each["usable"] for each in report(manager, "status")["capacity"]}[GPU] == 8


def test_U_13_status_has_every_error_of_cluster_check(team, ada, manager, command):
    team.queue(workers=["worker1", "absent"])
    team.make(resources.NAMESPACES, lonely := f"{team.name}-lonely")
    team.make(resources.LOCAL_QUEUES, namespace=lonely, spec={"clusterQueue": team.name})
    checked = json.loads(command("cluster", "check", "-o", "json", status=1).out)["workers"]
    errors = {(w["name"], f["problem"]) for w in checked for f in w["findings"] if f["level"] == "error"}
    assert {("absent", "it has no MultiKueueCluster"), ("worker1", f"it has no namespace {lonely}")} <= errors

    def shown():
        lines = (row for row in rows(command("status").out) if row[0] == "error")
        return {(subject.removeprefix("worker "), message.split(". ")[0].lower()) for _, subject, message in lines}

    eventually(lambda: shown() == {(worker, problem.lower()) for worker, problem in errors})
    assert trouble(ada) == {}


def test_U_11_what_an_owner_must_mend_is_listed_until_it_is_mended(team, other, ada, manager):
    team.queue({"cpu": 1, GPU: 16})
    other.queue()
    other.submit("theirs", labels={keys.PRIORITY_CLASS: "secret"})
    ada.create("failing", "exit 1")
    ada.create("huge", requests={"cpu": 2})
    ada.create("wide", requests={GPU: 5})
    ada.create("classy", labels={keys.PRIORITY_CLASS: "absent"})
    ada.create("misspelt", annotations=ours(hold="true", afer="huge"))
    ada.create("misplaced", annotations=ours(hold="true") | {"kueue.x-k8s.io/max-exec-time-seconds": "60"})
    ada.create("circular", annotations=ours(after="circular"))
    ada.submit("later", 3, annotations=ours(after="failing"))
    expected = {
        "huge": "can never fit the quota",
        "wide": "would not fit even if nothing else ran",
        "classy": "absent doesn't exist",
        "misspelt": "federation.hub/afer",
        "misplaced": "max-exec-time-seconds",
        "circular": "circular",
        "later-0 and 2 more": "failing",
    }
    subjects = {f"job {team.name}/{name}": words for name, words in expected.items()}
    found = eventually(lambda: (found := trouble(ada)).keys() == subjects.keys() and found)
    assert all(words in found[subject] for subject, words in subjects.items()), found
    for job in (each["job"] for each in ada.report("status")["trouble"]):
        assert job["id"] == ada.report("explain", job["name"])["workload"]["id"]
    assert "Warning:   " in ada.hub("explain", "misspelt").out

    manager.patch(resources.JOBS, "misspelt", {"metadata": {"annotations": ours(afer=None)}}, team.name)
    manager.delete(resources.JOBS, "misplaced", team.name)
    group = manifests.resource_group({"sandbox": {"cpu": 2, GPU: 16}})
    manager.patch(resources.CLUSTER_QUEUES, team.name, {"spec": {"resourceGroups": [group]}})
    eventually(lambda: len(trouble(ada)) == 4)
    eventually(lambda: team.sql("SELECT * FROM hub.job_warnings") == [])
