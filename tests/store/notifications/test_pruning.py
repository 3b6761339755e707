import uuid
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from hub.store.db.batches import write_all
from hub.store.notifications import outbox
from hub.store.rollups.pruning import prune
from hub.store.schema.notification_tables import DeliveryState


async def test_a_finished_notification_goes_after_a_week_and_a_pending_one_stays(database):
    now = datetime.now(UTC)
    async with database.transaction() as transaction:
        for subject, days in {"pending": None, "old": 8, "recent": 6}.items():
            at = now - timedelta(days=100)
            one = outbox.Notification(str(uuid.uuid4()), "chat", False, "ns", "Job", "job.failed", at, subject, "", {})
            await write_all(transaction, {outbox.ADD: [one._asdict()]})
            if days:
                await outbox.finish(transaction, one, DeliveryState.DELIVERED, None, now - timedelta(days=days))
        await prune(transaction, timedelta(days=1), now)
        left = await transaction.scalars(sa.text("SELECT subject FROM report.notifications ORDER BY 1"))
    assert list(left) == ["pending", "recent"]
