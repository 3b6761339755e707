"""`hub backlog list`."""

import subprocess

from hub.api.resources import CLUSTER_QUEUES, LOCAL_QUEUES
from tests.support.waiting import eventually


def test_U_4_the_columns_add_up_during_a_submission_and_after_a_restore(
    ada, backlog, team, manager, hub, sandbox, empty_database, tmp_path
):
    def is_done():
        counts = backlog.counts("sweep")
        totals.add(sum(counts.values()))
        return counts == {"succeeded": 8}

    team.queue(stopPolicy="Hold")
    eventually(lambda: manager.get(LOCAL_QUEUES, "queue", team.name).get("status"))
    ada.submit("sweep", 8, "exit 0", "--max-running=20")
    dump, totals = tmp_path / "hub.dump", set()
    subprocess.run([sandbox.programs / "pg_dump", "--format=custom", "--file", dump, sandbox.database_url], check=True)
    manager.patch(CLUSTER_QUEUES, team.name, {"spec": {"stopPolicy": "None"}})
    eventually(is_done)
    assert totals == {8}

    team.completes(*(f"sweep-{number}" for number in range(8)))
    subprocess.run([sandbox.programs / "pg_restore", "--no-owner", "--dbname", empty_database, dump], check=True)
    hub.start(database_url=empty_database)
    eventually(lambda: backlog.counts("sweep") == {"forgotten": 8})
    titles, values = (line.split() for line in ada.hub("backlog", "list").out.splitlines())
    shown = dict(zip(titles, values, strict=True))
    assert (shown["FORGOTTEN"], shown["TOTAL"], shown["CAP"]) == ("8", "8", "20")
