-- Made-up history, written as the hub would have: :count finished jobs, evenly over the last 89 days.
-- 200 users in 40 namespaces and 20 queues run on 20 workers and 3 flavors. One job in ten was preempted once.
-- With :jobs_only, nine jobs in ten are in one namespace, and what no list of jobs reads is left out.
SELECT setseed(0.5);
-- Checking each foreign key would take a good part of the time. Only a superuser may leave that out.
SET session_replication_role = replica;
SET temp_buffers = '1GB';

CREATE TEMPORARY TABLE plan AS
SELECT n, 'team-' || CASE WHEN :jobs_only AND u < 180 THEN 0 ELSE u % 40 END AS namespace,
       CASE WHEN :jobs_only AND n <= :count / 5 AND u < 180 THEN ('5eed0000-0000-4000-8000-0000' || lpad(to_hex(n), 8, '0'))::uuid
            ELSE gen_random_uuid() END AS id,
       'user-' || u AS submitter, 'queue-' || u % 20 AS queue,
       'project-' || (u * 3 + n % 3) % 100 AS project, 'flavor-' || u % 3 AS flavor, 'train-' || n AS job,
       at, at + wait * interval '1s' AS started, at + (wait + run) * interval '1s' AS ended, gpus,
       CASE WHEN random() < 0.08 THEN 'failed' ELSE 'succeeded' END AS state, 1 + (random() < 0.1)::int AS attempts
FROM (
    SELECT n, floor(random() * 200)::int AS u, now() - interval '89 days' + n * (interval '2130 hours' / :count) AS at,
           power(random(), 4) * 7200 AS wait, 60 + power(random(), 3) * 14000 AS run, 1 + floor(random() * 8)::int AS gpus
    FROM generate_series(1, :count) n
) drawn;

CREATE TEMPORARY TABLE tries AS
SELECT p.id AS workload_id, gen_random_uuid() AS id, number, queue, job, gpus, 'old-' || floor(random() * 20) AS worker,
       started + (ended - started) * (number - 1) / attempts AS started,
       started + (ended - started) * number / attempts AS ended,
       CASE WHEN number < attempts THEN 'preempted' ELSE state END AS outcome,
       jsonb_build_array(
           jsonb_build_object('flavor', flavor, 'resource', 'nvidia.com/gpu', 'amount', gpus * 1000),
           jsonb_build_object('flavor', flavor, 'resource', 'cpu', 'amount', gpus * 6000),
           jsonb_build_object('flavor', flavor, 'resource', 'memory', 'amount', gpus * 51539607552000)
       ) AS requests
FROM plan p, generate_series(1, attempts) number;

INSERT INTO hub.workloads (
    id, namespace, name, source_uid, job_kind, job_name, submitter, submitted_at, queued_at, arrival, labels, local_queue,
    priority, pod_sets, cluster_queue, state, reason, message, setbacks, evictions, timing, final_status, ended_at, closed
)
SELECT p.id, namespace, 'job-' || job || '-1a2b3', p.id, 'Job', job, submitter, at, at, n,
       jsonb_build_object('kueue.x-k8s.io/queue-name', 'gpu', 'project', project), 'gpu', 0, model.pod_sets, queue, state,
       initcap(state), 'The job ' || state, '[]', '{}', model.timing, model.final_status, ended, true
FROM plan p, (SELECT pod_sets, timing, final_status FROM hub.workloads WHERE final_status IS NOT NULL LIMIT 1) model;

INSERT INTO hub.reservations (id, workload_id, cluster_queue, assignments, reserved_at, admitted_at, released_at)
SELECT id, workload_id, queue, jsonb_build_array(jsonb_build_object('pod_set', 'main', 'count', 1, 'charges', requests)),
       started, started, ended
FROM tries;

INSERT INTO hub.attempts (
    id, workload_id, reservation_id, number, worker, assigned_at, started_at, ended_at, outcome, message, requests, settled
)
SELECT id, workload_id, id, number, worker, started, started, ended, outcome, 'The job ' || outcome, requests, :jobs_only
FROM tries;

INSERT INTO hub.containers
SELECT id, job || '-abcde', 'main', worker || '-node1', (outcome = 'failed')::int, 'Completed', repeat(E'step 1 loss 2.0\n', 10), ''
FROM tries;

\if :jobs_only
    -- The oldest fifth of that namespace's jobs were one sweep.
    INSERT INTO hub.submissions (id, name, submitter, home, caller, fingerprint, phase, received, submitted_at)
    SELECT '5eed0000-0000-4000-8000-000000000000', 'sweep', 'user-0', 'team-0', '{"user": "user-0"}', '', 'announced', count(*), min(at)
    FROM plan WHERE id::text LIKE '5eed0000-%';
    INSERT INTO hub.lots (submission_id, namespace, job_kind, local_queue, priority, shape, state, message, jobs, changed_at)
    SELECT id, home, 'Job', 'gpu', 0, '', 'waiting', '', 0, submitted_at FROM hub.submissions WHERE name = 'sweep';
    INSERT INTO hub.submission_sizes SELECT id, home, 'Job', received FROM hub.submissions WHERE name = 'sweep';
    INSERT INTO hub.parameters (id, parameters) SELECT id, json_build_object('seed', n::text) FROM plan WHERE id::text LIKE '5eed0000-%';
    \quit
\endif

INSERT INTO hub.transitions (workload_id, at, state, reason, message, attempt_id)
SELECT workload_id, step.at, step.state, initcap(step.state), 'The job is ' || step.state, id
FROM tries, LATERAL (
    VALUES (started, 'pending'), (started, 'admitted'), (started, 'running'), (ended, replace(outcome, 'preempted', 'stopping'))
) step(at, state);

INSERT INTO hub.preemptions (workload_id, at, cluster_queue, by_cluster_queue, worker, ran_seconds, reason, message)
SELECT workload_id, ended, queue, queue, worker, extract(epoch FROM ended - started), 'InClusterQueue', 'Preempted'
FROM tries WHERE outcome = 'preempted';

\ir costs.sql
\ir gpu_use.sql

CREATE TEMPORARY TABLE moments AS
SELECT DISTINCT ON (at, number) step, at, 'queue-' || number AS queue
FROM (VALUES (10, interval '3 hours'), (300, interval '7 days'), (3600, interval '89 days')) tier(step, age),
     generate_series(date_trunc('hour', now() - age), now() - interval '20 minutes', step * interval '1s') at,
     generate_series(0, 19) number
ORDER BY at, number, step DESC;

INSERT INTO hub.queue_samples SELECT step, at, queue, random() * 50, random() * 50 FROM moments;
INSERT INTO hub.quota_samples
SELECT step, at, queue, resource, 'flavor-' || flavor, random() * 64000, 64000
FROM moments, unnest(ARRAY['nvidia.com/gpu', 'cpu', 'memory']) resource, generate_series(0, 2) flavor;

INSERT INTO hub.connection_changes (worker, at, reason, message, failed_attempts)
SELECT 'worker' || 1 + n % 3, now() - n * interval '5 minutes', 'ClientConnectionFailed', 'cannot reach it', n % 7
FROM generate_series(25000, 1, -1) n;
INSERT INTO hub.collections (at, worker, kind, namespace, name, uid)
SELECT ended, 'worker1', 'Job', namespace, job, id FROM plan WHERE n % 50 = 0;

-- So that the hub counts these waits too.
DELETE FROM hub.settings WHERE name = 'waits counted until';
