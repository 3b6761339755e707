"""The network, the database's other users and a busy worker are not as the hub would like them."""

import itertools

import psycopg

from hub.api.resources import JOBS
from hub.sandbox.layout import MANAGER
from tests.support.fleets.hub_process import HubProcess, account_kubeconfig
from tests.support.servers.tunnels import Relay
from tests.support.waiting import eventually


def test_I_13_a_leader_that_is_cut_off_from_the_manager_gives_way(team, hub, sandbox, tmp_path):
    team.queue()
    cut_off, port = HubProcess(sandbox, tmp_path, replica=True), sandbox.ports[MANAGER]
    with Relay(port) as relay:
        (kubeconfig := tmp_path / "relayed").write_text(
            account_kubeconfig(sandbox).read_text().replace(f":{port}", f":{relay.port}")
        )
        hub.stop()
        try:
            cut_off.start(environment={"KUBECONFIG": str(kubeconfig)})
            hub.start(until="standing by")
            relay.is_cut = True
            team.submit("train")
            team.completes("train")
            assert "cut off from the manager" in cut_off.logged("not leading")[0]["error"]
        finally:
            cut_off.stop()


def test_I_14_a_table_lock_is_timed_out_and_its_holder_is_named(team, hub, sandbox, sql):
    team.queue()
    earlier = len(hub.logged("not leading"))
    with psycopg.connect(sandbox.database_url, application_name="reindexer") as holder:
        holder.execute("LOCK TABLE hub.workloads IN SHARE MODE")
        team.submit("train")
        logged = eventually(lambda: hub.logged("not leading")[earlier:])
        assert f"locked by process {holder.info.backend_pid} of role hub (reindexer)" in logged[0]["error"]
        waiting = "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND now() - query_start > '6s'"
        eventually(lambda: len(hub.logged("not leading")) > earlier + 1)
        assert sql(waiting) == []
    team.completes("train")


def test_I_15_a_watch_that_is_cut_or_throttled_resumes_without_a_list(team, proxy, hub, workers):
    team.queue(workers=[team.name])
    team.run("train")
    lists, broken = proxy.job_lists, len(hub.logged("session broke"))
    proxy.cut_watches()
    team.submit("after-the-cut")
    team.completes("after-the-cut")

    proxy.retry_after = 3
    proxy.cut_watches()
    eventually(lambda: len(proxy.throttled_at) == 2)
    workers["worker1"].delete(JOBS, "train", team.name)
    proxy.retry_after = 0
    eventually(lambda: team.attempts("train")[0] == (team.name, "lost"))
    assert all(later - earlier >= 3 for earlier, later in itertools.pairwise(proxy.throttled_at))
    assert (proxy.job_lists, len(hub.logged("session broke"))) == (lists, broken)
