"""Which Reservations are granted, and which maintenance windows reach the policy."""

from datetime import UTC, datetime, timedelta

import pytest

from hub.api.declared import declared
from hub.api.extensions import annotations
from hub.api.extensions.reservations import ReservationSpec
from hub.api.meta import Meta, timestamp
from hub.api.v1beta2.flavors import ResourceFlavorSpec
from hub.api.v1beta2.queues import ClusterQueueSpec
from hub.config import Config
from hub.scheduling.config.policy import Window
from hub.scheduling.config.reservations import MOST_RESERVATIONS
from hub.scheduling.config.resolution import Declarations, resolve
from hub.scheduling.reservations import within_quota
from tests.support.objects.manifests import as_stored
from tests.support.objects.queues import FLAVORS, cq, quota

NOW = datetime(2030, 1, 1, tzinfo=UTC)
QUEUES = [
    cq("a", {"f": 4, "g": 4}),
    cq("b", 4),
    cq("modest", quota(0, borrow=3)),
    cq("thrifty", quota(4, lend=0)),
    cq("alone", 2, cohort=None),
]


def hour(count):
    return NOW + timedelta(hours=count)


def wish(queue="a", cpu=1, hours=(1, 2), **spec):
    when = {"start": timestamp(hour(hours[0])), "duration": f"{hours[1] - hours[0]}h"}
    return {"clusterQueue": queue, "flavor": "f", "resources": {"cpu": cpu}} | when | spec


def stored(name, spec, age=0, status=None):
    created = timestamp(NOW - timedelta(seconds=age))
    manifest = {"metadata": {"name": name}, "spec": spec, "status": status}
    return declared(ReservationSpec, as_stored(manifest, creationTimestamp=created, generation=1))


def policy_with(reservations=(), workers=()):
    queues = [declared(ClusterQueueSpec, as_stored(each)) for each in QUEUES]
    flavors = [declared(ResourceFlavorSpec, as_stored(each)) for each in FLAVORS]
    declarations = Declarations(queues, flavors=flavors, reservations=reservations, workers=workers, now=NOW)
    return within_quota(resolve(declarations, Config()))


def judged(*wishes):
    """The oldest first, named against the alphabet."""
    names = [f"r{len(wishes) - index}" for index in range(len(wishes))]
    policy = policy_with([stored(name, spec, int(name[1:])) for name, spec in zip(names, wishes, strict=True)])
    granted = {each.name for each in policy.reservations}
    assert granted.isdisjoint(policy.reservation_faults)
    return ["granted" if name in granted else policy.reservation_faults.get(name) for name in names]


@pytest.mark.parametrize(
    ("spec", "reason", "words"),
    [
        (wish("absent"), "ClusterQueueNotFound", "There is no ClusterQueue absent"),
        (wish("b", flavor="g"), "FlavorNotFound", "has no flavor g; it has f"),
        (
            wish(resources={"cpu": 1, "memory": "1Gi"}),
            "ResourceNotFound",
            "no quota for memory in flavor f, only for cpu",
        ),
        (wish(cpu=9), "ExceedsQuota", "asks for 9 cpu in flavor f, and ClusterQueue a can use at most 8"),
        (wish("modest", "3001m"), "ExceedsQuota", "can use at most 3"),
        (wish(cpu=0), "Invalid", "spec.resources[cpu]: must be more than 0"),
        (wish(cpu="1e999"), "Invalid", "has an exponent above"),
        (wish(resources={}), "Invalid", "spec.resources"),
        (wish(duration="4 hours"), "Invalid", "spec.duration: '4 hours' is not a duration"),
        (wish(duration="0s"), "Invalid", "must be from 1s to 3650d"),
        (wish(start="9999-12-31T23:59:59Z"), "Invalid", "must be in the years"),
        (wish(start="2030-02-30T00:00:00Z"), "Invalid", "spec.start: day"),
    ],
)
def test_a_refusal_names_its_cause_and_affects_no_other(spec, reason, words):
    refusal, other = judged(spec, wish(cpu=8))
    assert (refusal.reason, other) == (reason, "granted")
    assert words in refusal.message


@pytest.mark.parametrize(
    ("wishes", "expected"),
    [
        pytest.param([wish("a", 6), wish("b", 3), wish("b", 2)], "+-+", id="a refused one keeps nothing"),
        pytest.param([wish("a", 5), wish("a", 4)], "+-", id="one queue's add up"),
        pytest.param([wish("a", 8, (1, 2)), wish("b", 8, (2, 3))], "++", id="one after the other"),
        pytest.param([wish("a", 4, (1, 2)), wish("a", 4, (2, 3)), wish("b", 4, (1, 3))], "+++", id="beside each"),
        pytest.param([wish("a", 4, (1, 4)), wish("a", 4, (3, 5)), wish("b", 1, (0, 9))], "++-", id="where two meet"),
        pytest.param([wish("a", 8), wish("a", 4, flavor="g"), wish("alone", 2)], "+++", id="other flavors and trees"),
        pytest.param([wish("a", 8), wish("thrifty", 4), wish("thrifty", 1)], "++-", id="what is not lent"),
        pytest.param([wish("modest", 2), wish("modest", 2)], "+-", id="a borrowing limit"),
    ],
)
def test_a_reservation_must_fit_beside_the_older_ones_throughout(wishes, expected):
    verdicts = [each if each == "granted" else each.reason for each in judged(*wishes)]
    assert verdicts == [{"+": "granted", "-": "Conflict"}[sign] for sign in expected]


def test_a_conflict_says_when_and_with_which():
    *_, refusal = judged(wish("a", 1, (0, 1)), wish("a", 6, (2, 4)), wish("b", 3, (1, 3)))
    assert refusal.message.endswith("at 2030-01-01T02:00:00Z older Reservations leave 2: r2")


def test_of_two_from_the_same_second_the_one_that_was_granted_stays():
    granted = stored("z", wish(cpu=8), status={"phase": "Scheduled", "observedGeneration": 1})
    assert [each.name for each in policy_with([stored("a", wish()), granted]).reservations] == ["z"]


def test_one_that_has_ended_is_neither_kept_nor_refused():
    assert judged(wish(hours=(-1, 0)), wish("absent", hours=(-1, 0)), wish(hours=(-1, 1))) == [None, None, "granted"]


def test_those_past_the_limit_are_refused():
    *first, last = judged(*(wish(hours=(n, n + 1)) for n in range(MOST_RESERVATIONS + 1)))
    assert (set(first), last.reason) == ({"granted"}, "TooManyReservations")


def test_a_workers_windows_are_sorted_and_merged_and_those_that_are_over_or_unreadable_are_left_out():
    listed = {
        "busy": "2030-01-01T05:00:00Z/1h,\r\n 2030-01-01T02:00:00+01:00/1h\n2030-01-01T02:00:00Z/2030-01-01T03:00:00Z,",
        "done": "2029-12-31T23:00:00Z/1h",
        "faulty": "tomorrow",
    }
    workers = [
        Meta.of(as_stored({"metadata": {"name": name, "annotations": {annotations.MAINTENANCE.key: text}}}))
        for name, text in listed.items()
    ]
    assert policy_with(workers=workers).maintenance == {"busy": (Window(hour(1), hour(3)), Window(hour(5), hour(6)))}
