"""A submission's counts, and what sweeping leaves of it and its reruns."""

from datetime import timedelta

import pytest
import sqlalchemy as sa

from hub.lifecycle.model.backlog import GroupKey, job_id
from hub.store.backlog import receiving, rerunning
from hub.store.backlog.sweeping import sweep

GROUP = GroupKey("team", "Job", "queue", None, 0, "alike")
RETENTION = timedelta(days=90)
RECORD = """
    INSERT INTO hub.workloads (id, namespace, name, source_uid, job_kind, job_name, submitted_at, queued_at, arrival,
        labels, local_queue, priority, pod_sets, state, reason, message, setbacks, evictions, timing, ended_at, closed)
    VALUES (:id, 'team', :uid, :uid, 'Job', :name, now(), now(), 0, '{}', 'queue', 0, '[]', :state, '', '', '[]', '{}',
        '{}', CASE WHEN :ended THEN now() END, :ended)"""


class Store:
    def __init__(self, transaction):
        self.transaction = transaction

    async def run(self, statement, **parameters):
        return await self.transaction.execute(sa.text(statement), parameters)

    async def submit(self, names, replaces=None, first=None, submitter="ada"):
        """Gives None if the jobs that it `replaces` have been replaced already."""
        identity = receiving.Identity("sweep", submitter, "team")
        identity = identity.of_rerun("0" * 8) if first else identity
        submission = await receiving.begin(self.transaction, identity, {}, "", first)
        earlier = replaces or [None] * len(names)
        entries = [
            receiving.Entry(name, GROUP, "{}", '{"x":"1"}', old) for name, old in zip(names, earlier, strict=True)
        ]
        await receiving.append(self.transaction, submission, entries, {GROUP: "team"})
        if first and not await rerunning.replace_earlier_runs(
            self.transaction, submission._replace(received=len(names))
        ):
            return None
        await receiving.seal(self.transaction, submission, {})
        await self.run("UPDATE hub.submissions SET phase = 'announced'")
        return submission.id

    async def record(self, submission, number, name, state):
        uid = job_id(submission, number)
        await self.run(RECORD, id=uid, uid=uid, name=name, state=state, ended=state != "pending")

    async def drop_rows(self):
        await self.run("DELETE FROM hub.backlog")
        await self.run("UPDATE hub.lots SET jobs = 0")

    async def age(self):
        await self.run("UPDATE hub.submissions SET submitted_at = now() - interval '100 days'")
        await self.run("UPDATE hub.lots SET changed_at = now() - interval '100 days'")

    async def counts(self):
        rows = (await self.run("SELECT * FROM report.submissions")).mappings()
        return [{name: count for name, count in row.items() if isinstance(count, int) and count} for row in rows]

    async def rows_in(self, *tables):
        return [(await self.run(f"SELECT count(*) FROM hub.{table}")).scalar() for table in tables]


@pytest.fixture
async def store(database):
    async with database.transaction() as transaction:
        yield Store(transaction)


async def test_U_4_a_job_counts_once_while_it_has_both_a_row_and_a_workload(store):
    submission = await store.submit(["a", "b"])
    await store.record(submission, 0, "a", "pending")
    assert await store.counts() == [{"waiting": 2, "total": 2}]
    await store.record(submission, 1, "b", "pending")
    await store.drop_rows()
    assert await store.counts() == [{"active": 2, "total": 2}]


async def test_the_first_submission_is_kept_for_its_reruns_and_then_goes_with_its_parameters(store):
    first = await store.submit(["a", "b"])
    await store.record(first, 1, "b", "failed")
    await store.drop_rows()
    rerun = await store.submit(["b"], [job_id(first, 1)], first)
    await store.record(rerun, 0, "b", "succeeded")
    await store.drop_rows()
    await store.age()
    await store.run("DELETE FROM hub.workloads WHERE state = 'failed'")
    await sweep(store.transaction, RETENTION)
    assert await store.counts() == [{"succeeded": 1, "forgotten": 1, "total": 2}]
    await store.run("DELETE FROM hub.workloads")
    for _ in range(2):
        await sweep(store.transaction, RETENTION)
    assert await store.rows_in("submissions", "parameters", "submission_sizes") == [0, 0, 0]


async def test_a_job_is_replaced_once_and_counts_again_when_its_cancelled_rerun_is_swept(store):
    first = await store.submit(["a"])
    await store.record(first, 0, "a", "failed")
    await store.drop_rows()
    await store.submit(["a"], [first], first)
    await store.run("UPDATE hub.lots SET state = 'cancelled' WHERE jobs > 0")
    assert await store.counts() == [{"cancelled": 1, "total": 1, "reruns": 1}]
    await store.age()
    async with store.transaction.begin_nested() as second_try:
        assert await store.submit(["a"], [first], first, submitter="bob") is None
        await second_try.rollback()
    await sweep(store.transaction, RETENTION)
    assert await store.counts() == [{"failed": 1, "total": 1}]
    assert await store.rows_in("parameters", "lots WHERE state = 'cancelled'") == [1, 0]
