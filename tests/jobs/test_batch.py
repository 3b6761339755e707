"""The judge of a mirrored status is a real API server."""

import pytest

from hub.api import keys
from hub.api.resources import JOBS
from hub.jobs.kinds.batch import BATCH_JOB
from hub.kube.patches import replacing
from tests.support.actors.kube import RefusedError, is_true
from tests.support.objects.values import NOW, job_conditions

EARLY, LATE = "2025-01-01T10:00:00Z", "2025-01-01T12:00:00Z"


class Mirror:
    def __init__(self, team, manager):
        self._manager, self._namespace = manager, team.name
        self.job = team.submit("train", queue=None, managedBy=keys.MULTIKUEUE, completions=3, parallelism=3)

    def write(self, status):
        changes = {"status": replacing(self.job["status"], status)}
        self.job = self._manager.patch(JOBS, "train", changes, self._namespace, "status")
        return self.job["status"]

    def suspend(self, suspend):
        self.job = self._manager.patch(JOBS, "train", {"spec": {"suspend": suspend}}, self._namespace)


@pytest.fixture
def mirror(team, manager):
    return Mirror(team, manager)


@pytest.mark.parametrize("ending", ["Complete", "Failed"])
def test_F_15_an_older_workers_result_is_made_acceptable(mirror, ending):
    remote = {"startTime": EARLY, "succeeded": 3, "terminating": 1, "conditions": job_conditions(ending)}
    with pytest.raises(RefusedError):
        mirror.write(remote)
    mirror.write(BATCH_JOB.outcomes.conclusion(mirror.job, remote, NOW))
    assert is_true(mirror.job, ending)


def test_a_waiting_jobs_status_is_written_only_once(mirror):
    mirror.suspend(True)
    stored = mirror.write(BATCH_JOB.outcomes.idle(mirror.job, NOW))
    assert BATCH_JOB.outcomes.idle(mirror.job, NOW) == stored


def test_F_16_a_second_attempt_that_starts_from_zero_stays_valid(mirror):
    first = {"startTime": LATE, "failed": 2, "active": 3, "ready": 3, "conditions": job_conditions("FailureTarget")}
    assert mirror.write(BATCH_JOB.outcomes.progress(mirror.job, first))["active"] == 3

    second = {"startTime": EARLY, "active": 1, "ready": 2}
    status = mirror.write(BATCH_JOB.outcomes.progress(mirror.job, second))
    assert status == {"startTime": LATE, "failed": 2, "active": 1, "ready": 1}

    done = second | {"succeeded": 3, "completionTime": EARLY}
    done["conditions"] = job_conditions("SuccessCriteriaMet", "Complete")
    status = mirror.write(BATCH_JOB.outcomes.conclusion(mirror.job, done, NOW))
    assert (status["failed"], status["succeeded"], status["completionTime"]) == (2, 3, LATE)
    assert is_true(mirror.job, "Complete")


def test_a_stopped_job_shows_no_pods_and_takes_the_next_attempts_start(mirror):
    mirror.write(BATCH_JOB.outcomes.progress(mirror.job, {"startTime": EARLY, "active": 3, "ready": 3, "succeeded": 1}))
    mirror.suspend(True)
    assert mirror.write(BATCH_JOB.outcomes.idle(mirror.job, NOW)).keys() == {"succeeded", "conditions"}
    assert is_true(mirror.job, "Suspended")

    mirror.suspend(False)
    assert mirror.write(BATCH_JOB.outcomes.progress(mirror.job, {"startTime": LATE, "active": 3}))["startTime"] == LATE
    assert not is_true(mirror.job, "Suspended")
