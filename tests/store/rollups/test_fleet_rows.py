import sqlalchemy as sa

from hub.store.rollups.samples import replace_fleet


def workers(**jobs):
    return [{"name": name, "jobs": count, "resources": []} for name, count in jobs.items()]


async def test_only_the_workers_that_have_changed_are_written_and_a_removed_one_goes(database):
    async def stored(rows, earlier=None):
        """By worker, its jobs and the transaction that wrote its row."""
        async with database.transaction() as transaction:
            await replace_fleet(transaction, rows, [], earlier and (earlier, []))
            found = await transaction.execute(sa.text("SELECT name, jobs, xmin::text FROM hub.worker_facts"))
        return {name: (jobs, written_by) for name, jobs, written_by in found}

    first = await stored(workers(a=0, b=0))
    second = await stored(workers(a=0, b=1), workers(a=0, b=0))
    assert (second["a"], second["b"][0]) == (first["a"], 1)
    assert (await stored(workers(b=1), workers(a=0, b=1))).keys() == {"b"}
