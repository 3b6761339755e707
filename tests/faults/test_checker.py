import pytest

from tests.faults.checker import KILLED, History, Outage, Run, Submission, Way, violations


def run(job, attempt, worker, start, end):
    return Run(job, attempt, worker, start, end, 0, start - 1, end + 1)


JOB = Submission("queue", 2, 0, "Requeue", False, 0)
FIRST, AT_ONCE, LATER = run("a", "1", "w1", 1, 30), run("a", "2", "w2", 20, 40), run("a", "2", "w2", 35, 40)
LONG, SHORT, BLIPS = [Outage("w1", 2, 25)], [Outage("w1", 2, 8)], [Outage("w1", 2, 4), Outage("w1", 11, 13)]
BOTH = ["double run", "quota overrun"]
OWNED, REPEAT = FIRST._replace(job_uid="x"), FIRST._replace(job_uid="x", start=6)
RESTART = Outage("w1", 0.5, 5, is_restart=True)
PREEMPTIBLE = JOB._replace(preemptible=True)

CASES = {
    "one run": (JOB, [FIRST], [], []),
    "no run": (JOB, [], [], ["lost"]),
    "only a killed run": (JOB, [FIRST._replace(exit=KILLED)], [], ["lost"]),
    "another result": (JOB._replace(exit=1), [FIRST], [], ["lost"]),
    "two at once": (JOB, [FIRST, AT_ONCE], [], BOTH),
    "after a short outage": (JOB, [FIRST, AT_ONCE], SHORT, BOTH),
    "after a long one": (JOB, [FIRST, AT_ONCE], LONG, []),
    "after a long one elsewhere": (JOB, [FIRST, LATER], [Outage("w3", 2, 25)], ["double run"]),
    "after two short ones": (JOB, [FIRST, AT_ONCE], BLIPS, []),
    "after two with contact between": (JOB, [FIRST, AT_ONCE, run("b", "3", "w1", 7, 8)], BLIPS, BOTH),
    "under Wait": (JOB._replace(policy="Wait"), [FIRST, AT_ONCE], LONG, BOTH),
    "one attempt twice": (JOB, [FIRST, LATER._replace(attempt="1")], [], ["double run"]),
    "two pods of one Job around a restart": (JOB, [OWNED, REPEAT], [RESTART], []),
    "the same around a cut link": (JOB, [OWNED, REPEAT], [RESTART._replace(is_restart=False)], BOTH),
    "the same around a restart elsewhere": (JOB, [OWNED, REPEAT], [RESTART._replace(worker="w2")], BOTH),
    "the same before a restart": (JOB, [OWNED, REPEAT], [RESTART._replace(start=7, end=9)], BOTH),
    "the same after an earlier restart": (JOB, [OWNED, REPEAT], [RESTART._replace(start=-9, end=-1)], BOTH),
    "two Jobs of one attempt around a restart": (JOB, [OWNED, REPEAT._replace(job_uid="y")], [RESTART], BOTH),
    "two queued Pods around a restart": (JOB, [FIRST, FIRST._replace(start=6)], [RESTART], BOTH),
    "an outage before it was sent": (JOB, [FIRST, LATER], [Outage("w1", -20, -1)], ["double run"]),
    "an outage after it was gone": (JOB, [FIRST, run("a", "2", "w2", 60, 70)], [Outage("w1", 32, 50)], ["double run"]),
    "again": (JOB, [FIRST, LATER], [], ["double run"]),
    "again after a preemption": (PREEMPTIBLE, [FIRST, run("b", "3", "w1", 31, 33), LATER], [], []),
    "again with nothing to preempt it": (PREEMPTIBLE, [FIRST, LATER], [], ["double run"]),
    "new work beside a stale job": (JOB, [FIRST, AT_ONCE, run("b", "3", "w1", 27, 28)], LONG, ["early work"]),
    "new work after a stale job": (JOB, [FIRST, AT_ONCE, run("b", "3", "w1", 31, 32)], LONG, []),
}


@pytest.mark.parametrize(("job", "runs", "outages", "expected"), CASES.values(), ids=CASES)
def test_what_the_checker_forbids(job, runs, outages, expected):
    submitted = {"a": job} | {run.job: JOB._replace(cpu=1) for run in runs if run.job != "a"}
    history = History({"queue": 3}, 10, submitted, outages, runs, dict.fromkeys(submitted, "Complete"))
    assert [violation.partition(":")[0] for violation in violations(history)] == expected


POD, MEMBER = JOB._replace(way=Way.POD), JOB._replace(cpu=1, way=Way.GROUP, group="group")
BESIDE, APART = run("b", "1", "w1", 2, 30), run("b", "2", "w2", 20, 40)

POD_CASES = {
    "deleted in calm": (POD, [FIRST], [], {"a": 0.5}, ["lost"]),
    "deleted before the outage": (POD, [FIRST], LONG, {"a": 0.5}, ["lost"]),
    "deleted after an outage": (POD, [FIRST, LATER], LONG, {"a": 30}, []),
    "deleted under Wait": (POD._replace(policy="Wait"), [LATER], LONG, {"a": 30}, ["lost"]),
    "deleted by a preemption": (POD._replace(preemptible=True), [LATER], [], {"a": 30}, []),
    "a group together": (MEMBER, [FIRST, BESIDE], [], {}, []),
    "a group in two places": (MEMBER, [FIRST, APART], [], {}, ["double run"]),
    "the same after a long outage": (MEMBER, [FIRST, APART], LONG, {}, []),
    "the rest of a group afterwards": (MEMBER, [FIRST, run("b", "2", "w2", 35, 40)], [], {}, []),
}


@pytest.mark.parametrize(("pod", "runs", "outages", "deleted", "expected"), POD_CASES.values(), ids=POD_CASES)
def test_what_the_checker_forbids_of_pods(pod, runs, outages, deleted, expected):
    submitted = {run.job: pod for run in runs}
    history = History({"queue": 3}, 10, submitted, outages, runs, dict.fromkeys(submitted, "Complete"), deleted)
    assert [violation.partition(":")[0] for violation in violations(history)] == expected
