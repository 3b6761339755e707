"""JobSet and PyTorchJob under their own controllers, with pods that really run."""

import json

import pytest

from tests.operators import scenarios
from tests.operators.jobs import JOB_SET, PYTORCH_JOB

REAL_NODES = True
pytestmark = pytest.mark.parametrize("kind", [JOB_SET, PYTORCH_JOB], ids=lambda kind: kind.sample.name)

_MEETING = """
if [ $(hostname) = {first} ]; then for peer in 1 2; do nc -l -p 23456 </dev/null; done
else until echo greetings from $(hostname) | nc {address} 23456; do sleep 1; done; fi
"""
_FIRST = {
    "jobset": {"first": "train-driver-0-0", "address": "train-driver-0-0.train"},
    "pytorchjob": {"first": "train-master-0", "address": "$MASTER_ADDR"},
}


@pytest.mark.parametrize("outcome", ["succeeded", "failed"])
def test_its_outcome_and_log_reach_the_manager_and_nothing_stays_on_the_worker(fleet, team, run, outcome):
    scenarios.end(fleet, team, run, outcome)


def test_it_is_charged_what_its_pods_request_and_is_evicted_runs_again_and_is_deleted(team, run):
    scenarios.evict(team, run)


def test_it_is_preempted_and_returns_when_the_urgent_job_is_over(team, run):
    scenarios.preempt(team, run)


def test_a_running_orphan_is_collected_with_all_that_its_controller_made(team, run):
    scenarios.collect(team, run)


def test_R_20_the_last_log_is_kept_when_it_has_used_up_the_retries_of_its_containers(fleet, team, run):
    spec = json.loads(json.dumps(run.kind.spec("echo it broke; sleep 2; exit 3", "")).replace("Never", "OnFailure"))
    for replicated in spec.get("replicatedJobs", ()):
        replicated["template"]["spec"]["backoffLimit"] = 1
    run.submit(**spec, **({"runPolicy": {"backoffLimit": 1}} if run.kind is PYTORCH_JOB else {}))
    run.shows("Failed")
    run.until_collected()
    assert team.attempts(run.name) == [("worker1", "failed")]
    assert "it broke" in run.log(fleet)


def test_its_pods_find_each_other_by_the_names_that_its_controller_gives_them(fleet, team, run):
    run.submit(_MEETING.format(**_FIRST[run.kind.sample.name]))
    run.shows(run.kind.success)
    run.until_collected()
    assert run.log(fleet).count("greetings from train-worker") == 2
