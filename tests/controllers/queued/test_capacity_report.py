from tests.support.waiting import eventually


def test_U_1_a_job_that_is_only_offered_to_workers_uses_nothing_there(team, first, second):
    gate = team.check("gate", on=first)
    team.queue(on=first, checks=[gate])
    team.queue(on=second, checks=[team.check("gate", on=second)])
    team.queue(workers=[first.name, second.name])
    for name, cpu in (("waits", 2), ("runs", 3)):
        team.submit(name, "sleep infinity", requests={"cpu": cpu})
    eventually(lambda: team.workload("waits", first) and team.workload("waits", second))
    team.decide("runs", gate, "Ready", on=first)
    team.reaches("runs", "running")

    query = """
        SELECT name, jobs, used FROM report.worker_clusters JOIN report.worker_capacity ON cluster = name
        WHERE resource = 'cpu' AND (jobs > 0 OR used > 0)"""
    eventually(lambda: team.sql(query) == [{"name": first.name, "jobs": 1, "used": 3}])
