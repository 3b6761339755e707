"""Workers whose GPU use cannot be sampled."""

from hub.api.extensions.annotations import PROMETHEUS, PROMETHEUS_SECRET, PROMETHEUS_SELECTOR
from hub.api.model import Json
from hub.install.finding import Level
from hub.server.reports.fleet.trouble.entries import Visible, entry
from hub.store.db.database import Transaction
from hub.store.queries.accounting import gpu_use


async def of_gpu_sampling(transaction: Transaction, visible: Visible) -> list[Json]:
    if visible.status["workers"] is None:
        return []
    problems, addressed = {}, set()
    for worker in visible.config_cache.workers:
        annotations = worker.meta.annotations
        if PROMETHEUS.key in annotations:
            addressed.add(worker.meta.name)
        elif stray := [each.key for each in (PROMETHEUS_SELECTOR, PROMETHEUS_SECRET) if each.key in annotations]:
            problems[worker.meta.name] = f"It has {stray[0]}, but no address in {PROMETHEUS.key}"
    failing = await gpu_use.failing_workers(transaction) if addressed else []
    problems |= {row["worker"]: row["message"] for row in failing if row["worker"] in addressed}
    return [
        entry(Level.WARNING, f"worker {name}", f"Its GPU use is not sampled. {problem}")
        for name, problem in sorted(problems.items())
    ]
