"""The manifests that are kept so that jobs can run again. Each goes with its workload, when the history is pruned."""

from collections.abc import Collection, Mapping

import sqlalchemy as sa

from hub.store.db.database import Transaction

_BATCH = 2000

# Compact JSON has no line breaks, and one text costs the driver far less than an array of them.
_SAVE = sa.text("""
    INSERT INTO hub.manifests
    SELECT id, manifest FROM unnest(CAST(:ids AS uuid[]), string_to_array(:manifests, chr(10))) AS new(id, manifest)
    WHERE EXISTS (SELECT FROM hub.workloads WHERE id = new.id OFFSET 0)
    ON CONFLICT (workload_id) DO UPDATE SET manifest = excluded.manifest""")
_LACKING = sa.text("""
    SELECT id::text, source_uid FROM hub.workloads w WHERE source_uid = ANY(CAST(:uids AS text[]))
    AND NOT EXISTS (SELECT FROM hub.manifests WHERE workload_id = w.id OFFSET 0)""")
_DELETE_SOME = sa.text("DELETE FROM hub.manifests WHERE ctid = ANY(ARRAY(SELECT ctid FROM hub.manifests LIMIT :most))")


async def save(transaction: Transaction, manifests: Mapping[str, bytes]) -> None:
    """By the workload's id."""
    await transaction.execute(_SAVE, {"ids": list(manifests), "manifests": b"\n".join(manifests.values()).decode()})


async def lacking(transaction: Transaction, uids: Collection[str]) -> dict[str, str]:
    """The workloads of those jobs that have none, each with its job's UID."""
    return {row.id: row.source_uid for row in await transaction.execute(_LACKING, {"uids": list(uids)})}


async def delete_some(transaction: Transaction) -> bool:
    """Says whether there may be more."""
    return (await transaction.execute(_DELETE_SOME, {"most": _BATCH})).rowcount == _BATCH
