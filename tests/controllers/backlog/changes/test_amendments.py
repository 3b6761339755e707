import json

from hub.api.aggregated.backlog import Action, Why
from hub.controllers.backlog.amendments import order_of
from hub.controllers.backlog.changes.amendment import Amendment, AmendmentResult
from hub.controllers.backlog.changes.naming import resolve_names
from hub.jobs.job import Job
from hub.jobs.kinds.batch import BATCH_JOB
from hub.jobs.registry import DEFAULT_KINDS
from hub.lifecycle.model.backlog import new_submission_id
from hub.store.backlog.choosing import Group, Named, Selection
from tests.support.objects import manifests


def test_an_older_leader_gets_only_orders_that_it_reads_in_full():
    chosen = Selection("ns", ["Job"], "sweep")
    name, subject = order_of(Amendment(Action.PRIORITIZE, chosen, "high", 7))
    assert (name, json.loads(subject)) == ("backlog change", ["prioritize", ["ns", ["Job"], "sweep", ""], "high", 7])
    newer = Amendment(Action.HOLD, chosen), Amendment(Action.CANCEL, chosen._replace(selector="a=b"))
    assert name not in {order_of(each)[0] for each in newer}


def test_a_name_that_jobs_of_two_kinds_have_means_neither():
    job = Job.of(BATCH_JOB, manifests.as_stored(manifests.job("train")))
    row = Named(Group(1, new_submission_id(), "JobSet", "queue", "waiting", False, 1), 0, "train")

    def found_by(name):
        result, amendment = AmendmentResult(), Amendment(Action.CANCEL, Selection("ns", ["Job", "JobSet"], jobs=[name]))
        return resolve_names(amendment, [name], DEFAULT_KINDS, [job], [row], result)[1:], list(result.remarks)

    assert found_by("train") == (([], []), [(Why.AMBIGUOUS, "Job/train or JobSet/train")])
    assert found_by("JobSets.jobset.x-k8s.io/train") == (([], [row]), [])
    assert found_by(f"workload/{job.workload_key.name}") == (([job], []), [])
