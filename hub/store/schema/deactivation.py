"""SQL for `Workload.automatic_deactivation`, on a row of workloads with the alias `w`.

Such a workload has not ended, as when it ran out of time. But its run is over, and its owner cannot queue it again. So
whatever waits for it, or would run it again, takes it to have failed.
"""

IS_DEACTIVATED = """coalesce(
    w.state = 'suspended' AND starts_with(w.stop #>> '{cause,reason}', 'DeactivatedDueTo')
    AND w.stop -> 'reactivated' != 'true', false
)"""
RUN_ENDED_AT = f"CASE WHEN {IS_DEACTIVATED} THEN (w.stop ->> 'at')::timestamptz ELSE w.ended_at END"
RUN_STATE = f"CASE WHEN {IS_DEACTIVATED} THEN 'failed' ELSE w.state END"
