from dataclasses import replace

from hub.api import keys
from hub.lifecycle.model.backlog import Cap, job_id
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.phases import Waiting
from hub.lifecycle.model.records import State
from hub.scheduling.cache.submission_slots import SubmissionSlots
from tests.support.objects.values import record

FIRST, RERUN, OTHER = (job_id(digit * 8 + "-0000-4000-8000-0000", 0) for digit in "123")


def point(number, submission=FIRST):
    name = f"{submission[0]}-{number}"
    return record(name, arrival=number, id=job_id(submission, number), labels={keys.SUBMISSION: "sweep"})


def suspended(workload, reason):
    return replace(workload, phase=Waiting(State.SUSPENDED), cause=Cause(reason, ""))


def slots_with(*workloads):
    slots = SubmissionSlots()
    for workload in workloads:
        slots.replace(None, workload)
    return slots


def test_a_submission_and_its_reruns_share_their_slots_and_one_who_has_a_slot_keeps_it():
    slots, cap = slots_with(point(0), point(0, RERUN), point(0, OTHER)), Cap(2, (FIRST, RERUN))
    slots.set_caps({FIRST: cap, RERUN: cap}, ())
    assert [slots.obstacle(each) for each in (point(0), point(0, RERUN), point(1, OTHER))] == [None] * 3
    assert slots.obstacle(point(1)).reason is Reason.MAX_RUNNING
    assert slots.room(cap) == 0


def test_a_held_job_gives_its_slot_to_the_first_that_waits_for_one_and_not_to_the_backlog():
    capped = [suspended(point(number), Reason.MAX_RUNNING) for number in (2, 1)]
    slots, cap = slots_with(point(0), *capped), Cap(1, (FIRST,))
    slots.set_caps({FIRST: cap}, ())
    assert slots.next_in_line(cap) == []
    slots.replace(point(0), suspended(point(0), Reason.ON_HOLD))
    assert slots.next_in_line(cap) == [point(1).key]
    assert slots.room(cap) < 0


def test_a_new_cap_takes_slots_from_the_last_and_is_forgotten_with_its_submission():
    slots, cap = slots_with(*map(point, range(3))), Cap(1, (FIRST,))
    assert slots.set_caps({FIRST: cap}, ()) == [point(number).key for number in (2, 1, 0)]
    assert slots.set_caps({FIRST: cap}, ()) == []
    for number in range(3):
        slots.replace(point(number), None)
    slots.set_caps({}, {FIRST})
    assert slots.caps == {FIRST: cap}
    slots.set_caps({}, ())
    assert slots.caps == {}
