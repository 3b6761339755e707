"""What the configuration has the leader copy and delete, on a virtual clock."""

import asyncio

from hub.api import keys, resources
from tests.simulation.run import play
from tests.support.objects import manifests

SETTINGS = {
    "objectRetentionPolicies": {"workloads": {"afterDeactivatedByKueue": "20s"}},
    "integrations": {"labelKeysToCopy": ["project", "absent"]},
}


def test_labels_are_copied_and_only_a_job_that_the_hub_has_deactivated_is_deleted(virtual_postgres):
    async def scenario(world):
        api = world.manager.api

        def workload(name):
            return next(key for key in api.objects["workloads"] if key[1].startswith(f"job-{name}-"))

        def set_active(name, active):
            api.patch("workloads", workload(name), {"spec": {"active": active}})

        for name in ("timed-out", "held", "revived"):
            labels = {"project": "vision", "other": "x", keys.MAX_EXECUTION_TIME: "1000" if name == "held" else "4"}
            job = manifests.job(
                name, "red", "sleep 999; exit 0", labels=labels, suspend=True, managedBy=keys.MULTIKUEUE
            )
            job["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 1
            world.manager.add(resources.JOBS, name, "red", metadata=job["metadata"], spec=job["spec"])
        await asyncio.sleep(12)
        assert set(api.objects["workloads"][workload("held")]["metadata"]["labels"]) == {"project", keys.JOB_UID}
        assert api.objects["workloads"][workload("revived")]["spec"]["active"] is False

        api.patch("clusterqueues", ("", "red"), {"spec": {"stopPolicy": "Hold"}})
        set_active("held", False)
        for active in (True, False):
            await asyncio.sleep(1)
            set_active("revived", active)
        assert len(api.objects["jobs"]) == 3
        await asyncio.sleep(30)
        assert {name for _, name in api.objects["jobs"]} == {"held", "revived"}

    play(virtual_postgres, scenario, SETTINGS)
