"""What is left of a job that has run, in the manifest that runs it again."""

from copy import deepcopy

import pytest

from hub import config
from hub.api import keys
from hub.jobs.admission import defaults
from hub.jobs.paths import find
from hub.jobs.pods.constraints import PodSetInfo
from hub.jobs.registry import JobKinds
from hub.jobs.resubmission.rerun import for_rerun
from hub.jobs.start import start
from tests.support.objects import manifests, samples

KINDS = JobKinds(config.load(samples.SWEEP_CONFIG)[0], lambda resource, key: {"spec": deepcopy(samples.RUNTIME)})


@pytest.mark.parametrize("sample", [*samples.BUILT_IN, samples.SWEEP], ids=lambda sample: sample.name)
def test_a_rerun_is_what_was_submitted_without_an_owner_or_a_hold(sample):
    kind = KINDS.find(sample.resource.group, sample.resource.kind)
    submitted = sample.manifest("ns", annotations={keys.AFTER: "a"})
    ran = deepcopy(manifests.as_stored(submitted)) | {"status": sample.running}
    ran["metadata"]["ownerReferences"] = [{"kind": "CronJob", "name": "nightly"}]
    ran["metadata"]["labels"][keys.SUBMISSION] = "sweep"
    ran["metadata"]["annotations"] |= {keys.HOLD: "true", keys.BACKLOG_ID: "1", keys.SUBMITTER: "ada"}
    defaults.hand_over(kind, ran, for_workers=True)
    start(
        kind,
        ran,
        "attempt",
        {name: (pods, PodSetInfo((("pool", "a"),))) for name, (pods, *_) in sample.pod_sets.items()},
    )

    again = for_rerun(kind, ran)
    assert (again["metadata"], again.keys()) == (submitted["metadata"], submitted.keys())
    assert (find(again, kind.suspend), kind.manager_of(again)) == (None, None)
    pods = [[(role.name, role.pods, role.template["spec"]) for role in kind.roles(each)] for each in (again, submitted)]
    assert pods[0] == pods[1]
