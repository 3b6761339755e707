import pytest

from tests.faults.checker import KILLED, History, Outage, Run, Submission, violations

JOB = Submission("queue", 2, 0, "Requeue", False, 0)
FIRST, AT_ONCE, LATER = Run("a", "1", "w1", 1, 30, 0), Run("a", "2", "w2", 20, 40, 0), Run("a", "2", "w2", 35, 40, 0)
LONG, SHORT = [Outage("w1", 2, 25)], [Outage("w1", 2, 8)]

CASES = {
    "one run": (JOB, [FIRST], [], []),
    "no run": (JOB, [], [], ["lost"]),
    "only a killed run": (JOB, [FIRST._replace(exit=KILLED)], [], ["lost"]),
    "another result": (JOB._replace(exit=1), [FIRST], [], ["lost"]),
    "two at once": (JOB, [FIRST, AT_ONCE], [], ["double run", "quota overrun"]),
    "after a short outage": (JOB, [FIRST, AT_ONCE], SHORT, ["double run", "quota overrun"]),
    "after a long one": (JOB, [FIRST, AT_ONCE], LONG, []),
    "after a long one elsewhere": (JOB, [FIRST, LATER], [Outage("w3", 2, 25)], ["double run"]),
    "under Wait": (JOB._replace(policy="Wait"), [FIRST, AT_ONCE], LONG, ["double run", "quota overrun"]),
    "one attempt twice": (JOB, [FIRST, LATER._replace(attempt="1")], [], ["double run"]),
    "an outage long after its end": (
        JOB,
        [FIRST, LATER._replace(start=900, end=910)],
        [Outage("w1", 500, 520)],
        ["double run"],
    ),
    "again": (JOB, [FIRST, LATER], [], ["double run"]),
    "again after a preemption": (JOB._replace(preemptible=True), [FIRST, LATER], [], []),
}


@pytest.mark.parametrize(("job", "runs", "outages", "expected"), CASES.values(), ids=CASES)
def test_what_the_checker_forbids(job, runs, outages, expected):
    history = History({"queue": 3}, 10, {"a": job}, outages, runs, {"a": "Complete"})
    assert [violation.partition(":")[0] for violation in violations(history)] == expected
