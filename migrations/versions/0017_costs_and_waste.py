"""Costs and waste, and what they need to know of an attempt: its LocalQueue, its sizes and when its pods were ready."""

from alembic import op

revision = "0017"
down_revision = "0016"
usable_from = "0007"

# A row of totals is wholly priced, or has no cost. An earlier release leaves all three columns null, and has other
# digests. So whatever it settles, also on this schema, stays apart as unpriced.
PRICED = "ADD COLUMN priced boolean, ADD COLUMN cost numeric, ADD COLUMN lost_cost numeric"

TABLES = f"""
-- Not local_queue, which would be ambiguous where an earlier release joins the workloads.
ALTER TABLE hub.attempts ADD COLUMN charged_queue text;
ALTER TABLE hub.daily_usage {PRICED};
ALTER TABLE hub.daily_label_usage {PRICED};
ALTER TABLE hub.daily_facet_usage {PRICED};

CREATE TABLE hub.earlier_sizes (
    attempt_id text REFERENCES hub.attempts ON DELETE CASCADE,
    until timestamptz,
    since timestamptz NOT NULL,
    requests jsonb NOT NULL,
    PRIMARY KEY (attempt_id, until)
);

CREATE TABLE hub.readiness (
    attempt_id text PRIMARY KEY REFERENCES hub.attempts ON DELETE CASCADE,
    ready_at timestamptz
);

CREATE TABLE hub.daily_outcomes (
    digest uuid PRIMARY KEY,
    hours double precision NOT NULL,
    lost_hours double precision NOT NULL,
    held_hours double precision NOT NULL,
    wasted_hours double precision NOT NULL,
    day date NOT NULL,
    resource text NOT NULL,
    namespace text NOT NULL,
    submitter text,
    job_kind text,
    cluster_queue text NOT NULL,
    outcome text NOT NULL,
    readiness text NOT NULL,
    priced boolean NOT NULL,
    cost numeric,
    lost_cost numeric,
    held_cost numeric,
    wasted_cost numeric
);
CREATE INDEX ix_hub_daily_outcomes_day ON hub.daily_outcomes (day);

CREATE TABLE hub.job_totals (
    workload_id uuid PRIMARY KEY REFERENCES hub.workloads ON DELETE CASCADE,
    first_day date NOT NULL,
    last_day date NOT NULL,
    gpu_hours double precision NOT NULL,
    cpu_hours double precision NOT NULL,
    wasted_gpu_hours double precision NOT NULL,
    wasted_cpu_hours double precision NOT NULL,
    held_gpu_hours double precision NOT NULL,
    is_partly_unpriced boolean NOT NULL,
    namespace text NOT NULL,
    job_kind text,
    submitter text,
    cluster_queue text NOT NULL,
    cost numeric,
    wasted_cost numeric,
    held_cost numeric
);
CREATE INDEX ix_hub_job_totals_last_day ON hub.job_totals (last_day);
"""

# As in 0005, the bodies name nothing in the schema hub, and STRICT keeps a function's estimate of rows.
FUNCTIONS = """
CREATE FUNCTION hub.each_request(requests jsonb) RETURNS TABLE (flavor text, resource text, amount numeric)
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE ROWS 3 AS $$
    SELECT * FROM jsonb_to_recordset(requests) AS r(flavor text, resource text, amount numeric)
$$;

-- One row for each part of a day that has prices throughout, or none. It has the time before `unseen`, the time after
-- it, and the part of the former before `ready`. Each one's worth is its seconds times their prices.
-- Both lists of prices are in the order of time.
CREATE FUNCTION hub.by_priced_day(
    started timestamptz, ready timestamptz, unseen timestamptz, ended timestamptz,
    offers hub.prices[], flavors hub.prices[]
) RETURNS TABLE (
    day date, priced boolean, seen interval, lost interval, held interval,
    seen_worth numeric, lost_worth numeric, held_worth numeric
) LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE ROWS 1 AS $$
DECLARE
    o integer := 1;
    f integer := 1;
    since timestamptz := started;
    midnight timestamptz := started;
    until timestamptz;
    price numeric;
BEGIN
    WHILE since < ended LOOP
        -- Past the end of a list, each field is null.
        WHILE offers[o].until <= since LOOP o := o + 1; END LOOP;
        WHILE flavors[f].until <= since LOOP f := f + 1; END LOOP;
        IF offers[o].since <= since THEN
            price := offers[o].price;
            until := offers[o].until;
        ELSIF flavors[f].since <= since THEN
            price := flavors[f].price;
            until := least(offers[o].since, flavors[f].until);
        ELSE
            price := NULL;
            until := least(offers[o].since, flavors[f].since);
        END IF;

        IF since = midnight OR priced <> (price IS NOT NULL) THEN
            IF since > started THEN RETURN NEXT; END IF;
            day := since AT TIME ZONE 'UTC';
            midnight := (day + 1)::timestamp AT TIME ZONE 'UTC';
            priced := price IS NOT NULL;
            seen := '0'; lost := '0'; held := '0';
            seen_worth := 0 * price; lost_worth := seen_worth; held_worth := seen_worth;
        END IF;

        until := least(until, ended, midnight);
        IF since >= unseen THEN
            lost := lost + (until - since);
            lost_worth := lost_worth + price * extract(epoch FROM until - since)::numeric;
        ELSE
            until := least(until, unseen);
            seen := seen + (until - since);
            seen_worth := seen_worth + price * extract(epoch FROM until - since)::numeric;
            IF since < ready THEN
                held := held + (least(until, ready) - since);
                held_worth := held_worth + price * extract(epoch FROM least(until, ready) - since)::numeric;
            END IF;
        END IF;
        since := until;
    END LOOP;
    IF started < ended THEN RETURN NEXT; END IF;
END
$$;

-- The only place where a cost is rounded. The inner round just asks the division for that many decimals.
CREATE FUNCTION hub.cost_of(resource text, thousandths numeric, worth numeric) RETURNS numeric
LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT trim_scale(round(
        round(thousandths * worth, 18)
        / (3600 * CASE WHEN resource IN ('memory', 'ephemeral-storage') OR starts_with(resource, 'hugepages-')
                       THEN 1073741824000 ELSE 1000 END),
        18
    ))
$$;
"""


def _prices(source: str, name: str) -> str:
    """Both ends of the search are in the index, so the length of the list does not matter."""
    of_list = f"source = '{source}' AND name = {name} AND resource = r.resource"
    first = f"coalesce((SELECT max(since) FROM hub.prices WHERE {of_list} AND since <= s.since), s.since)"
    return f"ARRAY(SELECT p FROM hub.prices p WHERE {of_list} AND since >= {first} AND since < s.until ORDER BY since)"


def _hours(span: str) -> str:
    return f"hub.in_units(r.resource, r.amount::float8) * (date_part('epoch', {span}) / 3600)"


def _cost(span: str) -> str:
    return f"hub.cost_of(r.resource, r.amount, {span}_worth)"


UNSETTLED = f"""
CREATE VIEW hub.unsettled_sizes AS
SELECT a.id AS attempt_id, a.workload_id, w.namespace, w.submitter, w.job_kind,
       coalesce(a.charged_queue, w.local_queue) AS local_queue, r.cluster_queue, a.worker, w.labels, s.requests,
       s.since, least(s.until, coalesce(a.ended_at, now())) AS until, coalesce(a.unseen_since, 'infinity') AS unseen,
       coalesce(a.outcome, 'running') AS outcome, ready.ready_at,
       CASE WHEN ready.ready_at IS NOT NULL THEN 'ready'
            WHEN ready.attempt_id IS NOT NULL THEN 'not_ready'
            WHEN a.ended_at IS NULL AND w.timing->>'readiness_changed_at' IS NULL THEN 'not_ready'
            ELSE 'unknown' END AS readiness
FROM hub.attempts a
JOIN hub.workloads w ON w.id = a.workload_id
JOIN hub.reservations r ON r.id = a.reservation_id
LEFT JOIN hub.readiness ready ON ready.attempt_id = a.id,
LATERAL (
    SELECT requests, since, until FROM hub.earlier_sizes WHERE attempt_id = a.id
    UNION ALL
    -- Of an attempt that an earlier release wrote, only what was charged to quota is known.
    SELECT coalesce(
               nullif(a.requests, '[]'),
               jsonb_path_query_array(r.assignments, '$[*].charges[*] ? (@.resource != "pods")')
           ),
           coalesce(max(until), a.started_at), NULL
    FROM hub.earlier_sizes WHERE attempt_id = a.id
) s
WHERE NOT a.settled;

CREATE OR REPLACE VIEW hub.unsettled_usage AS
SELECT d.day, hub.in_units(d.resource, d.amount) * d.hours AS hours,
       hub.in_units(d.resource, d.amount) * d.lost_hours AS lost_hours, d.resource,
       namespace, submitter, job_kind, local_queue, cluster_queue, worker, d.flavor, labels, attempt_id
FROM hub.unsettled_sizes, hub.by_day(requests, since, unseen, until) d;

CREATE VIEW hub.unsettled_costs AS
SELECT d.day, r.resource, namespace, submitter, job_kind, local_queue,
       cluster_queue, worker, r.flavor, labels, attempt_id, workload_id, outcome, readiness, d.priced,
       (right(r.resource, 4) = '/gpu' OR strpos(r.resource, '/gpu.') > 0)::integer AS is_gpu,
       (r.resource = 'cpu')::integer AS is_cpu,
       {_hours("seen")} AS hours, {_cost("seen")} AS cost,
       {_hours("lost")} AS lost_hours, {_cost("lost")} AS lost_cost,
       {_hours("held")} AS held_hours, {_cost("held")} AS held_cost,
       {_hours("wasted")} AS wasted_hours, {_cost("wasted")} AS wasted_cost
FROM hub.unsettled_sizes s,
     hub.each_request(s.requests) r,
     hub.by_priced_day(
         s.since, CASE s.readiness WHEN 'unknown' THEN s.since ELSE coalesce(s.ready_at, s.until) END,
         s.unseen, s.until, {_prices("offer", "s.worker")}, {_prices("flavor", "r.flavor")}
     ) d,
     LATERAL (SELECT s.outcome IN ('failed', 'preempted', 'evicted', 'lost', 'refused') AS is_in_vain) ending,
     LATERAL (
         SELECT CASE WHEN is_in_vain THEN seen ELSE held END AS wasted,
                CASE WHEN is_in_vain THEN seen_worth ELSE held_worth END AS wasted_worth
     ) waste;
"""

SUMS = "hours, lost_hours, CASE WHEN priced THEN 0 ELSE hours END AS unpriced_hours, cost, lost_cost"
ACCOUNT = (
    f"day, namespace, submitter, job_kind, local_queue, cluster_queue, worker AS cluster, flavor, resource, {SUMS}"
)
FACET = f"facet, value, day, namespace, job_kind, cluster_queue, resource, {SUMS}"
OUTCOME = f"""day, namespace, submitter, job_kind, cluster_queue, resource, outcome, readiness, {SUMS},
    held_hours, held_cost, wasted_hours, wasted_cost"""
JOB_SUMS = (
    *("gpu_hours", "cpu_hours", "cost"),
    *("wasted_gpu_hours", "wasted_cpu_hours", "wasted_cost"),
    *("held_gpu_hours", "held_cost"),
)
JOB_KEYS = "workload_id, namespace, job_kind, submitter"
JOB = f"{JOB_KEYS}, cluster_queue, first_day, last_day, is_partly_unpriced, {', '.join(JOB_SUMS)}"
HAS_UNSETTLED = "EXISTS (SELECT FROM hub.attempts WHERE workload_id = t.workload_id AND NOT settled)"

VIEWS = f"""
CREATE VIEW report.costs AS
SELECT {ACCOUNT} FROM hub.daily_usage
UNION ALL
SELECT {ACCOUNT} FROM hub.unsettled_costs;

CREATE VIEW report.costs_by_label AS
SELECT label, value, {ACCOUNT} FROM hub.daily_label_usage
UNION ALL
SELECT key, value, {ACCOUNT} FROM hub.unsettled_costs, jsonb_each_text(labels);

CREATE VIEW report.costs_by_facet AS
SELECT {FACET} FROM hub.daily_facet_usage
UNION ALL
SELECT {FACET} FROM hub.unsettled_costs, hub.facets(submitter, local_queue, flavor, worker, labels);

CREATE VIEW report.costs_by_outcome AS
SELECT {OUTCOME} FROM hub.daily_outcomes
UNION ALL
SELECT {OUTCOME} FROM hub.unsettled_costs
UNION ALL
SELECT day, namespace, value, job_kind, cluster_queue, resource, 'unknown', 'unknown', {SUMS}, 0, NULL, 0, NULL
FROM hub.daily_facet_usage WHERE facet = 'submitter' AND priced IS NULL;

-- Unlike a join, the subqueries are run only for the rows that are left after ORDER BY and LIMIT.
CREATE VIEW report.job_costs AS
SELECT (SELECT name FROM hub.workloads WHERE id = workload_id) AS name,
       (SELECT job_name FROM hub.workloads WHERE id = workload_id) AS job_name,
       (SELECT state FROM hub.workloads WHERE id = workload_id) AS state, {JOB}
FROM (
    SELECT {JOB} FROM hub.job_totals t WHERE NOT {HAS_UNSETTLED}
    UNION ALL
    SELECT {JOB_KEYS}, (array_agg(cluster_queue ORDER BY last_day DESC))[1], min(first_day), max(last_day),
           bool_or(is_partly_unpriced), {", ".join(f"sum({each})" for each in JOB_SUMS)}
    FROM (
        SELECT {JOB} FROM hub.job_totals t WHERE {HAS_UNSETTLED}
        UNION ALL
        SELECT {JOB_KEYS}, cluster_queue, day, day, NOT priced, hours * is_gpu, hours * is_cpu, cost,
               wasted_hours * is_gpu, wasted_hours * is_cpu, wasted_cost, held_hours * is_gpu, held_cost
        FROM hub.unsettled_costs
    ) parts GROUP BY {JOB_KEYS}
) jobs;
"""

# For a column that means the same in every view, unless the view says otherwise.
COMMON = {
    "cluster": "The worker, or (manager)",
    "cluster_queue": "The ClusterQueue",
    "cost": "The hours times their prices, in exact decimals; null if they had no price",
    "day": "The day in UTC",
    "flavor": "The ResourceFlavor; null for a resource that is not charged to quota",
    "held_cost": "The part of cost from before the pods were first ready",
    "hours": "Requests, in cores, devices, or GiB for bytes, times the hours that attempts ran",
    "job_kind": "The kind of its job",
    "local_queue": "The LocalQueue that it ran in",
    "lost_cost": "What lost_hours would have cost. Not in cost",
    "lost_hours": "The same from the loss of contact with a worker until the attempt was given up. Not in hours",
    "namespace": "The namespace of the workload",
    "resource": "Such as cpu, memory or nvidia.com/gpu",
    "submitter": "The Kubernetes user who submitted it",
    "unpriced_hours": "The part of hours that had no price, and so is not in cost",
    "wasted_cost": "The part of cost that was wasted",
}
# The key "" is the view's own comment.
COMMENTS = {
    "costs": {"": "report.resource_hours with their cost. Several rows can have the same keys, so sum them"},
    "costs_by_label": {
        "": "report.costs once for each label of a job. Choose one of history.usageLabels, and sum",
        "label": "The key of the label",
        "value": "The value of the label",
    },
    "costs_by_facet": {
        "": "The same costs in far fewer rows, split by one thing at a time. Choose one facet, and sum",
        "facet": "submitter, local_queue, flavor or cluster, as in report.costs; or label:KEY",
        "value": "Of that column or label",
    },
    "costs_by_outcome": {
        "": "The same costs by how their attempts ended. Several rows can have the same keys, so sum them",
        "outcome": "As in report.attempts; or running; or unknown for what an earlier release added up",
        "readiness": "ready; not_ready if the pods never were, or are not yet; or unknown, with nothing as held",
        "held_hours": "The part of hours from before the pods were first ready",
        "wasted_hours": "All hours if the outcome is failed, preempted, evicted, lost or refused; else held_hours",
    },
    "job_costs": {
        "": "One row for each workload that has run, over all its attempts, while its history is kept",
        "name": "The name of the Workload",
        "job_name": "The name of its job",
        "state": "As in report.workloads",
        "workload_id": "The id in report.workloads",
        "cluster_queue": "The ClusterQueue that it ran in on its last day",
        "first_day": "The first day on which it ran, in UTC",
        "last_day": "The last such day",
        "is_partly_unpriced": "Some or all of its hours had no price, and so are not in cost",
        "gpu_hours": "Its hours of the resources named …/gpu, or …/gpu.… as claimed GPUs are",
        "cpu_hours": "Its hours of cpu, in cores",
        "cost": "Of all its resources; null if none had a price",
        "wasted_gpu_hours": "The part of gpu_hours that was wasted, as in report.costs_by_outcome",
        "wasted_cpu_hours": "The part of cpu_hours that was wasted",
        "held_gpu_hours": "The part of gpu_hours from before the pods were first ready",
    },
}


def upgrade() -> None:
    for statements in (TABLES, FUNCTIONS, UNSETTLED, VIEWS):
        op.execute(statements)
    connection = op.get_bind()
    for view, own in COMMENTS.items():
        op.execute(f"COMMENT ON VIEW report.{view} IS '{own['']}'")
        for column in connection.exec_driver_sql(f"SELECT * FROM report.{view} LIMIT 0").keys():  # noqa: SIM118
            op.execute(f"""COMMENT ON COLUMN report.{view}."{column}" IS '{(COMMON | own)[column]}'""")
