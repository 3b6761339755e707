"""The CPU time that the scheduler needs for the baseline load of Kueue's scheduler benchmark, and for ten times that.

It runs in the simulator, whose own bookkeeping is included in the time.
"""

import time

from hub.api.meta import new_object
from hub.api.resources import CLUSTER_QUEUES, RESOURCE_FLAVORS
from hub.config import Config
from hub.scheduling.simulator.entries import described, streams_of
from hub.scheduling.simulator.figures import Figures
from hub.scheduling.simulator.load import Load
from hub.scheduling.simulator.replay import Replay
from hub.scheduling.simulator.scenario import policy_of

_QUEUES = [(f"cohort-{c}", f"queue-{c}-{q}") for c in range(5) for q in range(6)]
# Count, time between arrivals, CPUs, run time, priority.
_CLASSES = ((350, "100ms", 1, "200ms", 50), (100, "500ms", 5, "500ms", 100), (50, "1200ms", 20, "1s", 200))


def cpu_seconds(scale: int, *, all_at_once: bool) -> float:
    quota = {"name": "cpu", "nominalQuota": 20, "borrowingLimit": 100}
    spec = {
        "preemption": {"reclaimWithinCohort": "Any", "withinClusterQueue": "LowerPriority"},
        "resourceGroups": [{"coveredResources": ["cpu"], "flavors": [{"name": "nodes", "resources": [quota]}]}],
    }
    queues = [new_object(CLUSTER_QUEUES, name, spec=spec | {"cohortName": cohort}) for cohort, name in _QUEUES]
    policy = policy_of([new_object(RESOURCE_FLAVORS, "nodes"), *queues], Config())
    workloads = [
        {"queue": name, "count": count * scale, "every": "0s" if all_at_once else every, "runtime": runtime}
        | {"priority": priority, "requests": {"cpu": cpus}}
        for _, name in _QUEUES
        for count, every, cpus, runtime, priority in _CLASSES
    ]
    streams = streams_of(described(Load.model_validate({"workloads": workloads}).workloads), policy, Config())
    began = time.process_time()
    replay, figures = Replay(policy, Config(), streams), Figures()
    for story in replay.run():
        figures.add(story)
    seconds = time.process_time() - began
    print(
        f"  {figures.finished} of {figures.submitted} workloads finished, "
        f"{figures.preempted} preemptions, {replay.length.total_seconds():.0f} s simulated: "
        f"{seconds:.1f} s of CPU"
    )
    return seconds


if __name__ == "__main__":
    for at_once in (False, True):
        print("All submitted at the start" if at_once else "Arriving at Kueue's pace")
        once, tenfold = (cpu_seconds(scale, all_at_once=at_once) for scale in (1, 10))
        print(f"  Ten times the load costs {tenfold / once:.1f} times as much")
