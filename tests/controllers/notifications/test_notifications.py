"""A real hub, and receivers on loopback. tests/simulation/scenarios/test_notifications.py has what takes longer."""

import pytest

from hub.api import keys, resources
from hub.api.resources import JOBS
from tests.support.actors.kube import refusal
from tests.support.servers.receiver import Receiver
from tests.support.waiting import eventually

_HOME = "kueue-system"


@pytest.fixture(autouse=True)
def _leaving_no_trouble(sql):
    """Other tests share the database, and their admin would hear of what these have left undelivered."""
    yield
    eventually(lambda: not sql("SELECT 1 FROM hub.receivers"))
    sql("DELETE FROM hub.outbox")


def choice(receivers, events=None):
    return {keys.NOTIFY: receivers} | ({keys.NOTIFY_ON: events} if events else {})


def annotate(manager, resource, name, annotations, namespace=""):
    manager.patch(resource, name, {"metadata": {"annotations": annotations}}, namespace)


def heard(receiver):
    return sorted((body["event"], body.get(body["event"].partition(".")[0], {}).get("name")) for body in receiver.taken)


def trouble(report):
    return {(each["subject"], each["message"]) for each in report["trouble"] if "receiver" in str(each)}


def assert_secret(team, hub, manager, *receivers):
    tables = team.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'hub'")
    shown = [hub.all_output(), hub.get("/metrics").text, str(manager.list(resources.EVENTS, team.name))]
    for receiver in receivers:
        assert not any(receiver.secret in text or f"{receiver.server}/" in text for text in shown)

    def having(pattern):
        search = "SELECT 1 FROM hub.{tablename} t WHERE t::text ~ %s LIMIT 1"
        return {table["tablename"] for table in tables if team.sql(search.format(**table), pattern)}

    assert having("|".join(receiver.secret for receiver in receivers)) == set()
    assert having(team.name) >= {"outbox", "receivers"}


def test_each_event_reaches_the_receivers_that_chose_it_while_another_hangs(team, hub, manager, ada):
    with Receiver() as own, Receiver() as chat, Receiver(status=None) as hanging:
        mine, stuck = own.declare(team, "own", namespaces=team.name), hanging.declare(team, "hanging")
        slack = chat.declare(team, "chat", format="slack", namespaces="")
        queue = team.queue({"cpu": 10})
        budget = {keys.BUDGET: "cpu=0.0002h/month", keys.ON_BUDGET_SPENT: "Warn"}
        annotate(manager, resources.CLUSTER_QUEUES, queue, choice(f"{stuck},{slack}", "failed"))
        annotate(manager, resources.LOCAL_QUEUES, "queue", choice(mine, "budget") | budget, team.name)
        annotate(manager, resources.SECRETS, mine, {keys.TEST: "1"}, _HOME)
        eventually(lambda: own.taken)

        ada.create("good", annotations=choice(mine))
        ada.create("bad", "exit 3", annotations=choice(f"{mine}, {stuck}", "failed"))
        ada.create("silent", annotations=choice(mine, "failed"))
        ada.create("large", requests={"cpu": "99"}, annotations=choice(mine, "waiting=1s,deleted"))
        ada.create("spender", "sleep infinity", requests={"cpu": "1"})
        ada.submit("sweep", 3, annotations=choice(mine))
        eventually(lambda: ("job.waiting", "large") in heard(own))
        ada.kube.delete(JOBS, "large", team.name)

        of_jobs = [("job.deleted", "large"), ("job.failed", "bad"), ("job.succeeded", "good"), ("job.waiting", "large")]
        expected = [*of_jobs, ("submission.succeeded", "sweep"), ("test", None)]
        eventually(lambda: ("budget.spent", None) in heard(own) and set(expected) <= set(heard(own)))
        team.reaches("silent", "succeeded")
        assert [each for each in heard(own) if not each[0].startswith("budget")] == expected
        bodies, row = {body["event"]: body for body in own.taken}, team.row("bad")
        assert bodies["job.failed"]["job"] | {"submittedAt": None, "endedAt": None, "message": None} == {
            "id": str(row["id"]),
            "kind": "Job",
            "namespace": team.name,
            "name": "bad",
            "submitter": "ada",
            "localQueue": "queue",
            "clusterQueue": queue,
            "worker": row["cluster"],
            "reason": "Failed",
            "submission": None,
            "submittedAt": None,
            "endedAt": None,
            "message": None,
        }
        assert bodies["submission.succeeded"]["text"] == f"Submission {team.name}/sweep has ended: 3 succeeded"
        spent = bodies["budget.spent"]["budget"]
        assert (spent["queue"], spent["budget"], spent["action"]) == ("queue", 0.0002, "Warn")
        assert all(each.headers["Idempotency-Key"] == each.body["id"] for each in own.requests)
        assert own.requests[0].headers["Authorization"] == f"Bearer {own.secret}"
        assert [body["text"] for body in eventually(lambda: chat.taken)] == [bodies["job.failed"]["text"]]
        assert eventually(lambda: hanging.requests)[0].body["event"] == "job.failed"
        states = team.sql("SELECT state FROM report.notifications WHERE receiver = %s", stuck)
        assert states == [{"state": "pending"}]
        eventually(lambda: f'notifications_pending{{receiver="{stuck}"}} 1.0' in hub.get("/metrics").text)
        assert_secret(team, hub, manager, own, chat, hanging)


def test_an_owner_finds_out_about_a_receiver_that_is_missing_or_not_hers(team, hub, manager, ada, command):
    with Receiver() as receiver:
        barred, broken = (
            receiver.declare(team, "barred", namespaces="others"),
            receiver.declare(team, "broken", url="x"),
        )
        later = f"{team.name}-later"
        queue = team.queue()
        with refusal(403, "admins set addresses"):
            ada.create("job", annotations=choice(receiver.url))
        with refusal(403, "'fialed' must be one of"):
            annotate(manager, resources.CLUSTER_QUEUES, queue, choice(barred, "fialed"))
        eventually(
            lambda: (
                "only on the queue"
                in ada.hub("submit", "-f", ada.file(ada.job("job", annotations=choice(later, "budget"))), status=1).err
            )
        )
        ada.create("job", "sleep infinity", annotations=choice(f"{barred},{later}"))
        eventually(lambda: team.job("job")["status"].get("ready") and len(team.sql("SELECT 1 FROM hub.receivers")) == 2)
        assert not any(keys.NOTIFY in job["metadata"]["annotations"] for job in team.remote(JOBS))
        assert {(subject, message.partition(".")[0]) for subject, message in trouble(ada.report("status"))} == {
            (f"job {team.name}/job", f"The receiver {barred} may not be chosen in {team.name}"),
            (f"job {team.name}/job", f"There is no receiver {later}"),
        }
        assert "it needs a url" in command("status").out.partition(broken)[2]

        ada.kube.delete(JOBS, "job", team.name)
        eventually(lambda: team.sql("SELECT 1 FROM report.notifications WHERE state = 'refused'"))
        assert {(subject, message.partition("UTC ")[2]) for subject, message in trouble(ada.report("status"))} == {
            (f"receiver {barred}", "has been given up. The receiver may not be chosen in this namespace"),
            (f"receiver {later}", "has not been delivered yet. There is no such receiver"),
        }
        assert receiver.requests == []
        receiver.declare(team, "later")
        assert eventually(lambda: heard(receiver)) == [("job.deleted", "job")]


def test_a_failing_receiver_gets_a_workers_outage_after_a_restart_and_a_new_address(team, hub, manager, sandbox):
    with Receiver(status=503) as failing, Receiver() as moved:
        failing.answer_headers = {"Retry-After": "3000"}
        name = failing.declare(team, "ops")
        hub.start({"notifications": {"workerDownAfter": "1s"}})
        source = {"clusterSource": {"kubeConfig": {"location": team.name}}}
        team.make(resources.MULTIKUEUE_CLUSTERS, metadata={"annotations": choice(name)}, spec=source)
        backoff = "SELECT failures, error, next_try_at > now() + interval '40 min' AS is_long FROM report.receivers"
        stored = [{"failures": 1, "error": "It answered 503 Service Unavailable", "is_long": True}]
        eventually(lambda: team.sql(backoff) == stored)

        hub.start()
        kubeconfig = sandbox.hub_kubeconfig("worker1").read_text()
        team.make(resources.SECRETS, namespace=_HOME, stringData={"kubeconfig": kubeconfig})
        eventually(lambda: f'notifications_pending{{receiver="{name}"}} 2.0' in hub.get("/metrics").text)
        assert (team.sql(backoff), len(failing.requests)) == (stored, 1)

        manager.patch(resources.SECRETS, name, {"stringData": {"url": moved.url}}, _HOME)
        down, up = eventually(lambda: len(moved.taken) == 2 and moved.taken)
        assert (down, down["event"], up["event"]) == (failing.requests[0].body, "worker.down", "worker.up")
        assert (down["worker"]["name"], down["worker"]["reason"]) == (team.name, "BadConfig")
        assert_secret(team, hub, manager, failing, moved)
