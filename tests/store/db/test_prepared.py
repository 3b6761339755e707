import sqlalchemy as sa

from hub.store.db.database import rehearsal
from hub.store.db.prepared import prepared


async def test_only_a_marked_statement_is_prepared_and_it_outlives_a_rollback(database):
    marked, listing = prepared(sa.text("SELECT 'marked'")), sa.text("SELECT statement FROM pg_prepared_statements")
    async with database.transaction() as transaction:
        for _ in range(2):
            async with rehearsal(transaction):
                await transaction.execute(marked)
        for _ in range(10):
            await transaction.execute(sa.text("SELECT 'other'"))
        assert await transaction.scalar(marked) == "marked"
        assert list(await transaction.scalars(listing)) == ["SELECT 'marked'"]
