"""What a Backfill queue adds to a scheduling cycle, on 100 full workers of 500 nodes each.

1,000 jobs wait, of which one in ten has 64 pods. Each job has a limit of 1 to 3 days. Before each cycle one ends early.
"""

import statistics
import time
from itertools import count

from benchmarks.decisions.topology import NOW, World, pod_set_of
from hub.jobs.pods.topology import TopologyRequest
from hub.scheduling.cache.worker_usage import topology_of
from hub.scheduling.decisions import records_after, to_apply

_WAITING, _CYCLES = 1000, 30


def _measure(title: str, *, backfills: bool) -> None:
    world, ids, times = World(1, (0,), with_limits=True), count(), list[float]()
    scheduler, running = world.scheduler(spare_quota=True, backfills=backfills), list(world.records)
    small = [pod_set_of(1, gpus, TopologyRequest()) for gpus in (1, 2, 4, 8)]
    for number in range(_WAITING):
        large = pod_set_of(64, 8, TopologyRequest("rack", is_required=True))
        world.put(world.job(world.rng.choice(small) if number % 10 else large, 0))
    for ending in world.rng.sample(running, _CYCLES):
        began = time.process_time()
        decisions = to_apply(scheduler.cycle(world.fleet(), NOW))
        times.append((time.process_time() - began) * 1000)
        for decision in decisions:
            for workload in records_after(decision, world.records.__getitem__, lambda: str(next(ids)), NOW):
                world.put(workload)
                if workload.reservation:
                    world.bind(workload, [(domain[-1], n) for domain, n in topology_of(workload)["main"].domains])
        world.remove(ending)
    first, *later = times
    figures = (
        f"the first cycle {first:.0f} ms, then median {statistics.median(later):.0f} ms, slowest {max(later):.0f} ms"
    )
    print(f"{title}, {len(running)} jobs running: {figures}")


def measure() -> None:
    _measure("BestEffortFIFO, all nodes busy", backfills=False)
    _measure("Backfill, all nodes busy", backfills=True)
