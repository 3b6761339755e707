"""Exit codes, and the indexes by which jobs are listed and searched."""

from alembic import op

revision = "0014"
down_revision = "0013"
usable_from = "0007"

TABLES = """
ALTER TABLE hub.containers ADD COLUMN failed_at timestamptz;

CREATE TABLE hub.missed_deadlines (attempt_id text PRIMARY KEY REFERENCES hub.attempts (id) ON DELETE CASCADE);

CREATE INDEX workloads_closed_by_label ON hub.workloads
USING gin (labels, (ARRAY[local_queue, cluster_queue]), (ARRAY[submitter])) WHERE closed;
"""

_WORDS = """(coalesce(job_name, name) || ' ' || namespace || ' ' || lower(coalesce(submitter, ''))
    || ' ' || coalesce(cluster_queue, ''))"""

# pg_trgm comes with Postgres, and a database's owner may create it. Where it is missing or barred, searches are slower.
WORDS = f"""
DO $$
BEGIN
    CREATE EXTENSION IF NOT EXISTS pg_trgm SCHEMA hub;
    EXECUTE $index$CREATE INDEX workloads_closed_by_word ON hub.workloads USING gin ({_WORDS} $index$
        || (SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'pg_trgm')
        || '.gin_trgm_ops) WHERE closed';
EXCEPTION WHEN feature_not_supported OR undefined_file OR insufficient_privilege THEN
    RAISE WARNING USING MESSAGE = 'searches get no index, for lack of the extension pg_trgm: ' || SQLERRM;
END
$$
"""

# The planner takes no statistics from a partial index. Without these it would hold every word to be rare.
STATISTICS = f"""
DO $$
BEGIN
    IF current_setting('server_version_num')::integer >= 140000 THEN
        EXECUTE $statistics$CREATE STATISTICS hub.workloads_searched
            ON {_WORDS}, (ARRAY[local_queue, cluster_queue]), (ARRAY[submitter]) FROM hub.workloads$statistics$;
    END IF;
    IF EXISTS (SELECT FROM hub.workloads OFFSET 10000) THEN
        ANALYZE hub.workloads;
    END IF;
END
$$
"""

# Of the containers that failed, it is the one that `root_cause` names in the workload's message.
VIEW = """
CREATE VIEW report.job_results AS
SELECT w.id AS workload_id, w.namespace, w.job_kind, w.job_name, w.state,
       CASE WHEN w.state = 'succeeded' THEN 0 WHEN late.reason IS NOT NULL THEN 143 ELSE culprit.exit_code END
           AS exit_code,
       coalesce(late.reason, culprit.reason) AS exit_reason
FROM hub.workloads w
LEFT JOIN LATERAL (
    SELECT id FROM hub.attempts WHERE w.state = 'failed' AND workload_id = w.id ORDER BY number DESC LIMIT 1
) attempt ON true
CROSS JOIN LATERAL (
    SELECT CASE
        WHEN w.state IN ('suspended', 'deleted') AND w.stop -> 'reactivated' != 'true'
         AND w.stop #>> '{cause,reason}' = 'DeactivatedDueToMaximumExecutionTimeExceeded' THEN 'DeadlineExceeded'
        WHEN w.state != 'failed' THEN NULL
        WHEN w.final_status @> '{"conditions": [{"type": "Failed", "reason": "DeadlineExceeded"}]}'
          OR w.final_status @> '{"reason": "DeadlineExceeded"}'
          OR (SELECT true FROM hub.missed_deadlines WHERE attempt_id = attempt.id) THEN 'DeadlineExceeded'
    END AS reason
) late
LEFT JOIN LATERAL (
    SELECT exit_code, reason FROM hub.containers WHERE attempt_id = attempt.id AND exit_code != 0
    ORDER BY failed_at IS NULL, failed_at < max(failed_at) OVER () - interval '30 seconds', failed_at,
             reason != 'OOMKilled', exit_code IN (137, 143), pod, name
    LIMIT 1
) culprit ON true
"""

COMMENTS = {
    "workload_id": "The id in report.workloads",
    "namespace": "The namespace of the job",
    "job_kind": "The kind of the job",
    "job_name": "The name of the job",
    "state": "As in report.workloads",
    "exit_code": "0 if it succeeded, 143 if it ran out of time, else that of the container whose failure ended it. "
    "Null if it has no result, or no container is known to have failed",
    "exit_reason": "Why that is not 0, such as Error, OOMKilled, Evicted or DeadlineExceeded",
}


def upgrade() -> None:
    for statements in (TABLES, WORDS, STATISTICS, VIEW):
        op.execute(statements)
    op.execute("COMMENT ON VIEW report.job_results IS 'One row for each workload, with the exit code of its job'")
    for column, comment in COMMENTS.items():
        op.execute(f"COMMENT ON COLUMN report.job_results.{column} IS '{comment}'")
