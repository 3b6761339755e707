def test_check_names_a_local_queue_that_a_queued_worker_lacks(fleet, team, first, second):
    team.queue()
    team.queue(on=first)
    found = fleet.hub.command("cluster", "check").stdout
    assert f"{second.name}: error: it has no LocalQueue {team.name}/queue" in found
    assert f"{first.name}: error: it has no LocalQueue {team.name}/queue" not in found
