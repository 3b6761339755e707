"""Two API servers, one with a real Kueue and one with the hub and its Postgres. Neither knows of the other."""

from contextlib import contextmanager

import yaml

from hub.sandbox import control
from hub.sandbox.layout import Shape
from tests.differential.sides import HubSide, Side
from tests.support.fleets import chart
from tests.support.fleets.fleet import Fleet

# No pod ever becomes ready here, and both would evict for that after half an hour.
_GATES = {"DisableWaitForPodsReady": True}
# This is how the hub always works. Without it, a victim and its preemptor race for the freed quota.
_KUEUES_GATES = _GATES | {"PrioritizePreemptorWorkloads": True}


@contextmanager
def both_sides(kueue, config, tmp_path_factory, sabotage=None):
    shape = Shape(workers=0, nodes=0, hub=False, run_jobs=False, kueue_workers=1, **kueue)
    with Fleet.bare(shape, tmp_path_factory) as fleet:
        (name,) = fleet.workers
        _configure_kueue(fleet.sandbox, name, config)
        fleet.run("install", "--url", fleet.sandbox.hub_url)
        chart.give_account(fleet.manager)
        fleet.use_account()
        fleet.hub.start(config | {"featureGates": _GATES}, sabotage=sabotage)
        for cluster in fleet.sandbox.clusters:  # They would only watch, and the run is short of CPU.
            control.stop_process(fleet.sandbox, f"{cluster}-controller-manager")
        yield Side(fleet.workers[name]), HubSide(fleet.manager, fleet.sql)
        assert "Traceback" not in fleet.hub.all_output()


def _configure_kueue(sandbox, cluster, config):
    process = sandbox.queue_process(cluster)
    file = sandbox.directory / process / "config.yaml"
    settings = yaml.safe_load(file.read_text()) | config
    settings["featureGates"] |= _KUEUES_GATES
    control.stop_process(sandbox, process)
    file.write_text(yaml.safe_dump(settings))
    control.start_process(sandbox, process)
