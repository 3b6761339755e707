from dataclasses import replace
from unittest import mock

import pytest

from hub.api import keys
from hub.jobs.pods.request_rules import RequestRules
from hub.scheduling.config import demand_cache
from hub.scheduling.config.demand import Priorities, demand_of
from tests.scheduling.config.test_demand import HIGH, LABELLED, PRIORITIES, edited
from tests.support.objects import values

BEFORE = {"job": LABELLED, "seen": edited(3, "100"), "priorities": PRIORITIES, "rules": RequestRules()}
ANOTHER_POD = values.job(labels=LABELLED.meta.labels, pod={"nodeSelector": {"zone": "a"}})


def with_meta(job, **changes):
    return replace(job, meta=replace(job.meta, **changes))


EDITS = {
    "its spec": {"job": with_meta(ANOTHER_POD, generation=LABELLED.meta.generation + 1)},
    "a label": {"job": with_meta(LABELLED, labels={**LABELLED.meta.labels, keys.MAX_EXECUTION_TIME: "60"})},
    "an annotation": {"job": with_meta(LABELLED, annotations={keys.NOTIFY: "chat"})},
    "its Workload's priority": {"seen": edited(4, "100")},
    "its Workload's record of the class": {"seen": edited(3, "90")},
    "the class": {"priorities": Priorities({HIGH: 200})},
    "a LimitRange": {"rules": RequestRules([{"type": "Container", "defaultRequest": {"example.com/a": "1"}}])},
}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_an_edit_changes_the_demand(edit):
    cache = demand_cache.DemandCache()
    before = cache.demand_of(**BEFORE)
    assert before != cache.demand_of(**BEFORE | edit) == demand_of(**BEFORE | edit)


def test_a_new_status_does_not_have_it_worked_out_again():
    cache = demand_cache.DemandCache()
    with mock.patch.object(demand_cache, "demand_of", side_effect=demand_of) as worked_out:
        cache.demand_of(**BEFORE)
        cache.demand_of(**BEFORE | {"job": with_meta(LABELLED, resource_version="999")})
    assert worked_out.call_count == 1
