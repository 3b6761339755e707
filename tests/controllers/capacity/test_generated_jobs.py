"""One team sends generated jobs through the webhooks and a real leader. Another's ordinary Jobs run beside them."""

from collections import Counter

from hub.api.resources import TRAINING_RUNTIMES, WORKLOADS
from hub.kube.patches import replacing
from tests.support.actors.kube import RefusedError
from tests.support.objects import samples
from tests.support.objects.odd_jobs import OddJobs
from tests.support.waiting import eventually

WAVE = 60
QUOTA = {"cpu": 400, "memory": "64Gi", samples.GPU: 400, "pods": 300, "example.com/x": 10, "hugepages-2Mi": "1Gi"}


def test_no_generated_job_ends_a_term_or_keeps_another_teams_jobs_from_running(request, fleet, team, admin):
    count, seed = map(int, request.config.getoption("--generated-jobs").split(","))
    generator, manager, outcomes = OddJobs(seed), fleet.manager, Counter()
    for worker in [*fleet.workers] * 4:
        admin.node(worker, 100, cpu=200)
    team.queue()
    earlier = len(fleet.hub.logged("not leading"))

    def tried(what, call, *arguments):
        try:
            answer, refusal = call(*arguments), ""
        except RefusedError as error:
            answer, refusal = None, error.message
        assert "the hub cannot" not in refusal, (refusal, arguments)
        outcomes[f"{what} {'taken' if answer else 'refused'}"] += 1
        return answer

    def ordinary(name):
        team.submit(name)
        team.completes(name)

    with fleet.team() as odd:
        odd.queue(QUOTA)
        for cluster in (manager, *fleet.workers.values()):
            odd.make(TRAINING_RUNTIMES, "torch", on=cluster, spec=samples.RUNTIME)
        for first in range(0, count, WAVE):
            jobs = [generator.job(odd.name, f"job{number}") for number in range(first, first + WAVE)]
            jobs = [(resource, job) for resource, job in jobs if tried("jobs", manager.create, resource, job)]
            ordinary(f"after-creating-{first}")
            outcomes["sent to a worker"] += sum(len(odd.remote(resource)) for resource in {each for each, _ in jobs})
            for number, (resource, job) in enumerate(jobs):
                where = (resource, job["metadata"]["name"])
                if number % 2:
                    tried("edits", manager.patch, *where, replacing(job, generator.edited(job)), odd.name)
                for cluster in (manager, *fleet.workers.values())[number % 3 :: 3] * 2:
                    tried("statuses", cluster.patch, *where, {"status": generator.status()}, odd.name, "status")
            ordinary(f"after-editing-{first}")
            assert fleet.hub.logged("not leading")[earlier:] == []
            if first // WAVE % 5 == 0:
                fleet.hub.start()
                earlier = 0
                ordinary(f"after-a-restart-{first}")
            for resource, job in jobs:
                manager.delete(resource, job["metadata"]["name"], odd.name)
            eventually(lambda: not manager.list(WORKLOADS, odd.name), 90)
        still_open = "SELECT name, state, message FROM report.workloads WHERE namespace = %s AND ended_at IS NULL"
        eventually(lambda: not fleet.sql(still_open, odd.name))

    print(dict(outcomes))
    assert fleet.hub.is_running and fleet.hub.logged("not leading")[earlier:] == []
    assert min(outcomes["jobs taken"], outcomes["jobs refused"], outcomes["sent to a worker"]) > count / 10
