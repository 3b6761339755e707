"""A simulation that can be paused after each of the scheduler's verdicts, and so can run inside the leader."""

from collections.abc import Iterator

from hub.lifecycle.model.records import State
from hub.lifecycle.model.workload import WorkloadChange
from hub.scheduling.decisions import records_after, to_apply
from hub.scheduling.simulator.simulation import Simulation


class StepwiseSimulation(Simulation):
    def steps(self) -> Iterator[WorkloadChange | None]:
        """What `run` gives, and None wherever work was done that has changed no workload."""
        return self.run()

    def _schedule(self) -> Iterator[WorkloadChange | None]:  # type: ignore[override]
        yield None
        if self._unplaced:
            yield from self._dispatch()
        fleet, has_reserved, decisions = self.fleet.snapshot(self.scheduler_cache.worker_usage), False, []
        for decision in self.scheduler.cycle(fleet, self.now):
            decisions.append(decision)
            yield None
        for decision in to_apply(decisions):
            for workload in records_after(decision, self.workloads.__getitem__, self._new_id, self.now):
                has_reserved |= workload.state is State.RESERVED
                yield self._put_placed(workload, fleet)
        if has_reserved:
            yield from self._dispatch()
