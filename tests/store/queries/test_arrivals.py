from datetime import timedelta

from hub.store.queries import arrivals
from hub.store.queries.arrivals import Place
from hub.store.queries.rows import Scope
from tests.store.state.test_workloads import new, save
from tests.support.objects.values import NOW


async def test_a_page_of_large_workloads_is_short_and_none_of_one_second_is_skipped(database, monkeypatch):
    saved = [new(f"job-{number}") for number in range(3)]
    for workload in (*saved, new("later", submitted_at=NOW + timedelta(seconds=1))):
        await save(database, workload)
    monkeypatch.setattr(arrivals, "_PAGE_BYTES", 1)

    pages, after = [], Place.before(NOW)
    async with database.transaction() as transaction:
        while page := await arrivals.page(transaction, Scope("ns"), after, NOW, 100):
            pages.append([row["id"] for row in page])
            after = Place(page[-1]["submittedAt"], page[-1]["arrival"], page[-1]["id"])

    assert pages == sorted([workload.id] for workload in saved)
