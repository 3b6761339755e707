-- Part of history.sql: every attempt was sampled, and one in ten was idle throughout.
-- The latest 2,000 are listed as idle, but have ended, so a list must pass over them.
INSERT INTO hub.gpu_use (
    attempt_id, workload_id, namespace, worker, job_kind, sampled_from, sampled_at, gpu_hours, busy_gpu_hours,
    idle_gpu_hours, idle_cost, peak_memory_gib, gpus, utilization, memory_gib, idle_since, listed_until
)
SELECT id, workload_id, namespace, worker, 'Job', started, ended, hours, hours * (1 - idle) * 0.9,
       hours * idle, 2.5 * (hours * idle)::numeric, 60, gpus, 90 * (1 - idle), 40,
       CASE WHEN n > :count - 2000 THEN started END, CASE WHEN n > :count - 2000 THEN now() + interval '1 day' END
FROM (
    SELECT t.id, t.workload_id, p.namespace, p.n, t.worker, t.started, t.ended, t.gpus,
           t.gpus * date_part('epoch', t.ended - t.started) / 3600 AS hours,
           CASE WHEN random() < 0.1 THEN 1 ELSE random() / 5 END AS idle
    FROM tries t JOIN plan p ON p.id = t.workload_id ORDER BY t.ended
) drawn;

INSERT INTO hub.gpu_samples (attempt_id, step_seconds, at, gpu_hours, busy_gpu_hours, idle_gpu_hours, memory_gib)
SELECT attempt_id, step, at, gpus * step / 3600.0, gpus * step / 3600.0 * busy_gpu_hours / gpu_hours,
       gpus * step / 3600.0 * idle_gpu_hours / gpu_hours, memory_gib
FROM hub.gpu_use
JOIN (VALUES (300, interval '7 days'), (3600, interval '90 days')) tier(step, age) ON sampled_from > now() - age,
     generate_series(date_bin(step * interval '1s', sampled_from, '2000-01-01Z'), sampled_at, step * interval '1s') at;
