"""Adds checked jobs to a submission, unless their names are taken or their submitter has too many."""

from hub.controllers.state.config_cache import ConfigCache
from hub.server.backlog.part import Part, RejectionError
from hub.server.viewer import Viewer
from hub.store.backlog import receiving
from hub.store.backlog.receiving import Entry, Stock, Submission
from hub.store.db.database import Transaction

# The leader goes through all groups whenever it creates jobs.
MOST_GROUPS = 2000


async def add(
    transaction: Transaction,
    config_cache: ConfigCache,
    viewer: Viewer,
    part: Part,
    submission: Submission,
    entries: list[Entry],
) -> None:
    await _require_free_names(transaction, part, submission, entries)
    entrances = config_cache.policy.local_queues
    queues = {
        group_key: entrance.cluster_queue if (entrance := entrances.get(group_key.entrance)) else None
        for group_key in dict.fromkeys(entry.group_key for entry in entries)
    }
    await receiving.append(transaction, submission, entries, queues)
    stock, most = await receiving.stock_of(transaction, viewer.name), config_cache.config.backlog.max_jobs_per_user
    if stock.jobs > most:
        why = f"backlog.maxJobsPerUser allows you {most} jobs, counting those cancelled in the last day"
        raise RejectionError(submission.received + max(0, len(entries) - stock.jobs + most), why)
    if stock.groups > MOST_GROUPS:
        raise RejectionError(submission.received, _too_many_groups(stock))


async def _require_free_names(
    transaction: Transaction, part: Part, submission: Submission, entries: list[Entry]
) -> None:
    taken = set() if part.rerun_of else await receiving.namespaces_with(transaction, part.submission, submission)
    holders = await receiving.namesakes(transaction, submission, entries)
    for number, (name, group_key, *_) in enumerate(entries, submission.received):
        if group_key.namespace in taken:
            raise RejectionError(number, f"its namespace already has a submission {part.submission}")
        if holder := holders.get(job := (name, group_key.namespace, group_key.job_kind)):
            is_own = holder == part.submission and not part.rerun_of
            where = "comes earlier" if is_own else f"waits in submission {holder}"
            raise RejectionError(number, f"another {group_key.job_kind} named {name} {where}")
        holders[job] = part.submission


def _too_many_groups(stock: Stock) -> str:
    limit = f"you may have {MOST_GROUPS} groups of like jobs waiting"
    if stock.dependencies <= stock.groups // 2:
        return f"{limit}; submit more jobs at a time"
    return (
        f"{limit}, and jobs with different dependencies are not alike. Let many jobs wait for the same, "
        "such as submission/NAME, or submit fewer at a time"
    )
