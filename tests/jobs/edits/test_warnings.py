from hub.api import keys
from hub.jobs.edits.warnings import edit_warnings
from hub.jobs.kinds.batch import BATCH_JOB
from tests.support.objects import manifests


def running(pods, command="exit 0", elastic="true"):
    job = manifests.job("train", command=command, parallelism=pods, managedBy=keys.MULTIKUEUE)
    return manifests.as_stored(job, annotations={keys.ATTEMPT: "a1", keys.ELASTIC_JOB: elastic})


def test_an_edit_beside_a_new_size_is_warned_of_only_if_the_job_is_not_queued_again():
    assert list(edit_warnings(BATCH_JOB, running(3), running(2))) == []
    (warning,) = edit_warnings(BATCH_JOB, running(3, "exit 1"), running(2))
    assert warning.startswith("the edit of spec.template.spec.containers[0].command[2] does not reach")
    assert list(edit_warnings(BATCH_JOB, running(3, "exit 1", "false"), running(2, elastic="false"))) == []
