from tests.support.objects.pods import Run, ended, pod, stamp

RUNNING = ("running", "Started")
MINUTE = 60


def test_R_12_pods_that_are_made_after_a_long_download_are_timed_from_their_own_creation():
    run, made = Run(3), 20 * MINUTE
    assert run.see(made - 1, pod("download")) == RUNNING
    assert run.workload.cause.message.endswith("1 of its 3 pods have been made")
    pods = (pod("download", phase="Succeeded"), pod("main-0", made), pod("main-1", made, node=None))
    assert run.see(made, *pods) == RUNNING
    assert run.see(made + 15 * MINUTE - 1, *pods) == ("running", "Unschedulable")
    assert run.next_wake == made + 15 * MINUTE
    assert run.see(run.next_wake, *pods) == ("stopping", "PlacementFailed")
    assert run.workload.cause.message.endswith("in time: 0/2 nodes are available")


def test_R_12_each_stage_gets_the_time_to_be_ready_and_a_replaced_pod_gets_none():
    run, made = Run(2), 20 * MINUTE
    run.see(0, pod("download"))
    run.see(made, pod("download"), pod("main", made))
    replaced = (pod("download"), pod("main", made, phase="Failed"), pod("again", 2 * made))
    assert run.see(2 * made, *replaced) == RUNNING
    assert run.next_wake == made + 30 * MINUTE
    assert run.see(run.next_wake, *replaced) == ("stopping", "PodsReadyTimeout")


def test_a_job_that_was_ready_once_is_told_of_refused_pods_and_keeps_running():
    fresh, seasoned = Run(2), Run(2)
    seasoned.see(5, pod("one"), pod("two"), ready=True)
    assert fresh.see(20, pod("one"), refusal="exceeded quota") == ("stopping", "PlacementFailed")
    assert seasoned.see(20, pod("one"), refusal="exceeded quota") == ("running", "PodsRefused")


def test_R_15_a_crash_loop_is_the_reason_until_the_container_has_stayed_up():
    run = Run(1)
    crashed = {"lastState": ended(7, 90), "restartCount": 3}
    assert run.see(95, pod(state={"waiting": {"reason": "CrashLoopBackOff"}}, **crashed))[1] == "CrashLoopBackOff"
    assert run.workload.cause.message.endswith("it ended with exit code 7")
    up = pod(state={"running": {"startedAt": stamp(100)}}, **crashed)
    assert (run.see(101, up)[1], run.next_wake, run.see(160, up)) == ("CrashLoopBackOff", 160, RUNNING)
