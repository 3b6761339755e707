"""Recomputes quota use from the live attempts, and repairs whatever disagrees with it.

The leader's records are what it has checked against the clusters, so they are taken as true. Against
them stand the running totals that the scheduler reads, and the rows that dashboards and the next leader read.
"""

import structlog

from hub import clock, metrics
from hub.controllers.runtime.controller import Context, Controller
from hub.store.state import audits

log = structlog.get_logger()


class Auditor(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        context.periodic.every(self._config.audit_interval.total_seconds(), self._dirty_set.audit_is_due)

    async def audit(self) -> None:
        """Only the cycle may call this, and only while nothing is staged."""
        now, records = clock.now(), list(self._workload_cache)
        admitted = [workload for workload in records if workload.reservation]
        findings = [
            audits.Finding("memory", *difference)
            for difference in self._workload_cache.scheduler_cache.recount(records)
        ]
        async with self._lease.transaction() as transaction:
            findings += await audits.repair(transaction, admitted, now)
            await audits.record(transaction, findings, now)
        for finding in findings:
            metrics.AUDIT_REPAIRS.labels(finding.place).inc()
            log.warning("the audit repaired a difference in quota use", **finding._asdict())
        # A workload whose job or attempt has gone unnoticed loses its quota when it is looked at again.
        for workload in admitted:
            self._dirty_set.workload_changed(workload.key)
