from hub.api.resources import EVENTS, JOBS
from tests.support.waiting import eventually


def events(team, manager, job):
    listed = manager.list(EVENTS, team.name, fieldSelector=f"involvedObject.name={job},source=federation-hub")
    return [
        (event["type"], event["reason"])
        for event in sorted(listed, key=lambda e: int(e["metadata"]["resourceVersion"]))
    ]


def test_a_job_that_runs_normally_gets_one_event_that_describe_shows(team, manager, kubectl):
    team.queue()
    team.submit("train", "sleep 3")
    team.completes("train")
    eventually(lambda: not team.remote(JOBS))
    assert events(team, manager, "train") == [("Normal", "Started")]
    assert f"Running on worker {team.row('train')['cluster']}" in kubectl("describe", "job", "train", "-n", team.name)


def test_trouble_waits_and_stops_are_told(team, manager):
    team.submit("train", "sleep infinity")
    eventually(lambda: events(team, manager, "train") == [("Warning", "Inadmissible")])
    team.queue({"cpu": 1})
    eventually(lambda: events(team, manager, "train")[-1] == ("Normal", "Started"))

    team.submit("next", "exit 1")
    eventually(lambda: events(team, manager, "next") == [("Normal", "Pending")])
    manager.patch(JOBS, "train", {"spec": {"suspend": True}}, team.name)
    eventually(lambda: events(team, manager, "train")[-1] == ("Normal", "Stopped"))
    eventually(lambda: events(team, manager, "next")[-1] == ("Warning", "Failed"))
