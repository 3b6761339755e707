"""The sources of trouble that ask Postgres. Each runs in the report's transaction, whenever anyone asks."""

from hub.server.reports.fleet.trouble import budgets, gpu_sampling, jobs, notifications
from hub.server.reports.fleet.trouble.entries import Source

SOURCES: list[Source] = [
    budgets.of_budgets,
    gpu_sampling.of_gpu_sampling,
    jobs.of_jobs,
    notifications.of_notifications,
]
