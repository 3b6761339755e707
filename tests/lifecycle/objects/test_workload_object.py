from hub.api import keys
from hub.lifecycle.status.workload_spec import handed_to, workload_manifest
from tests.support.objects import values


def test_the_label_job_uid_names_a_job_only_on_a_workload_that_has_lost_its_owner():
    job = values.job()
    for written in (workload_manifest(values.record(), job), handed_to(job, values.workload_object())):
        assert values.workload_object(metadata=written["metadata"] | {"ownerReferences": []}).job_uid == job.meta.uid
    assert values.workload_object(metadata={"labels": {keys.JOB_UID: "anything"}}).job_uid is None
