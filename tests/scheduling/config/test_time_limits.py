from dataclasses import replace

import pytest

from hub.api import keys
from hub.api.validation import quota, unused
from hub.jobs.pods.request_rules import RequestRules
from hub.lifecycle.model.causes import Reason
from hub.lifecycle.model.records import Timing
from hub.scheduling.config.demand import Priorities, demand_of
from hub.scheduling.config.time_limits import under_limits_of
from tests.support.objects import queues, values

BACKFILL, DEFAULT, MOST = {"queueing": "Backfill"}, {"default-time-limit": "1h"}, {"max-time-limit": "2h"}


def manifest_with(settings, **spec):
    manifest = queues.cq("a", 1, **spec)
    manifest["metadata"]["annotations"] = {f"{keys.HUB}/{name}": value for name, value in settings.items()}
    return manifest


def queue_with(settings, **spec):
    return queues.policy([manifest_with(settings, **spec)]).cluster_queues["a"]


def demand_in(settings, label=None, deadline=None):
    job = values.job(labels={keys.MAX_EXECUTION_TIME: str(label)} if label else {}, activeDeadlineSeconds=deadline)
    return under_limits_of(queue_with(settings), demand_of(job, None, Priorities(), RequestRules())[0])


CASES = {
    "none": ({}, None, None, (None, None)),
    "the label": (DEFAULT, 60, None, (60, None)),
    "the deadline": (DEFAULT, None, 90, (90, None)),
    "the shorter of both": ({}, 100, 90, (90, None)),
    "a deadline of 0": ({}, None, 0, (1, None)),
    "a deadline that no clock reaches": (DEFAULT, None, 2**40, (3600, 3600)),
    "the default": (DEFAULT | MOST, None, None, (3600, 3600)),
    "the maximum stands in for a default": (MOST, None, None, (7200, 7200)),
    "a deadline cannot be raised past the maximum": (MOST, None, 90, (90, 7500)),
    "nor at all where others plan by it": (BACKFILL, None, 90, (90, 390)),
}


@pytest.mark.parametrize(("settings", "label", "deadline", "expected"), CASES.values(), ids=CASES)
def test_the_limit_to_plan_by_and_the_one_that_the_queue_enforces(settings, label, deadline, expected):
    demand, problem = demand_in(settings, label, deadline)
    assert (replace(values.record(), demand=demand).time_limit, demand.queue_seconds, problem) == (*expected, None)


@pytest.mark.parametrize("limit", [{"label": 7201}, {"deadline": 7201}])
def test_a_limit_above_the_maximum_is_refused_with_both_figures(limit):
    _, problem = demand_in(MOST, **limit)
    assert problem.reason is Reason.TIME_LIMIT_TOO_LONG
    assert "7201 s is longer than the 7200 s that ClusterQueue a allows" in problem.message


def test_only_the_label_counts_earlier_admissions():
    def left(**limit):
        return replace(values.record(), demand=demand_in(DEFAULT, **limit)[0], timing=Timing(ran_seconds=40)).time_limit

    assert (left(label=100), left(deadline=100), left()) == (60, 100, 3600)


def test_backfill_takes_the_place_of_what_goes_by_age_and_says_so():
    by_age = {"queueingStrategy": "StrictFIFO", "within": "LowerOrNewerEqualPriority"}
    queue = queue_with(BACKFILL, **by_age)
    assert (queue.backfills, queue.strict, queue.preemption.within_queue) == (True, False, "LowerPriority")
    strategy, preemption = unused.warnings(manifest_with(BACKFILL, **by_age))
    assert "StrictFIFO is accepted but has no effect" in strategy and "only lower priorities" in preemption
    assert list(unused.warnings(manifest_with(DEFAULT, **by_age))) == []


def test_a_default_above_the_maximum_is_refused():
    (problem,) = quota.cluster_queue(manifest_with({"default-time-limit": "3h"} | MOST))
    assert "must not be longer than federation.hub/max-time-limit" in str(problem)
