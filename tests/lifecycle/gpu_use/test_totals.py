from datetime import timedelta
from decimal import Decimal

import pytest

from hub.api.resources import Key
from hub.config import GpuUse
from hub.lifecycle.gpu_use.dcgm import Pod, Reading
from hub.lifecycle.gpu_use.totals import added, sample_of
from tests.support.objects.values import NOW

MINUTE = timedelta(minutes=1)
SETTINGS = GpuUse(idleAfter="2m")
FIRST, SECOND, LAUNCHER = (Key("ns", name) for name in ("worker-0", "worker-1", "launcher"))
PODS = {FIRST: Pod("a", NOW, 1), SECOND: Pod("b", NOW, 1), LAUNCHER: Pod("c", NOW, 0)}


def sample(minute, first, second, price=None):
    by_pod = {key: [Reading(use, minute)] for key, use in ((FIRST, first), (SECOND, second)) if use is not None}
    return sample_of(PODS, by_pod, NOW + minute * MINUTE, NOW, price and Decimal(price))


def after(*samples):
    totals = None
    for each in samples:
        totals, _ = added(totals, sample(*each), SETTINGS)
    return totals


def test_hours_and_cost_add_up_at_the_price_of_their_time():
    totals = after((1, 0, 0), (2, 100, 4, "3"), (3, 5, 0, "6"), (4, 45, 50, "6"))
    minutes = [60 * hours for hours in (totals.gpu_hours, totals.busy_gpu_hours, totals.idle_gpu_hours)]
    assert minutes == pytest.approx([8, 2.04, 4])
    assert round(totals.idle_cost, 9) == Decimal("0.15")
    assert (totals.sampled_from, totals.utilization, totals.peak_memory_gib) == (NOW, 47.5, 4)


def test_without_a_price_there_is_no_cost():
    assert after((1, 0, 0)).idle_cost is None


def test_no_time_counts_before_the_start_or_in_a_gap():
    assert after((0.25, 0, 0), (60, 0, 0)).idle_gpu_hours * 60 == pytest.approx(2 * 1.25)


def test_time_that_another_leader_has_counted_is_not_counted_again():
    assert added(after((2, 0, 0)), sample(1.5, 0, 0), SETTINGS) is None
    assert after((2, 0, 0), (2.5, 0, 0)).gpu_hours * 60 == pytest.approx(2 * 1.5)


def test_no_readings_make_no_sample():
    assert sample(1, None, None) is None


IDLE = [(1, 0, 0), (2, 1, 4.9), (3, 0, 0)]
CASES = {
    "once all its GPUs have been idle for long enough": (IDLE, 1),
    "not before": (IDLE[:2], None),
    "still after a missed sample": ([*IDLE, (5, 0, 0)], 1),
    "not after a long gap": ([*IDLE, (7, 0, 0)], None),
    "not once one GPU works": ([*IDLE, (4, 0, 5)], None),
    "not while one GPU has no reading": ([(minute, 0, None) for minute in range(1, 6)], None),
    "anew after some work": ([(1, 0, 0), (2, 90, 90), (3, 0, 0), (4, 0, 0), (5, 0, 0)], 3),
}


@pytest.mark.parametrize(("samples", "since"), CASES.values(), ids=CASES)
def test_a_job_is_listed_as_idle(samples, since):
    totals = after(*samples)
    assert totals.listed_until == (since and totals.sampled_at + 3 * MINUTE)
    assert since is None or totals.idle_since == NOW + since * MINUTE
