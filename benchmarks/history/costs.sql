-- Part of history.sql. Its first four days have no prices.
-- The flavors' prices change each week. Five workers have offers, whose prices change each hour.
INSERT INTO hub.prices (source, name, resource, since, until, price)
SELECT source, prefix || number, resource, since, CASE WHEN since + step <= now() THEN since + step END,
       round(usual * (0.8 + 0.4 * random())::numeric, 6)
FROM (VALUES ('flavor', 'flavor-', 3, interval '168 hours'), ('offer', 'old-', 5, interval '1 hour'))
         lists(source, prefix, count, step),
     generate_series(0, count - 1) number,
     (VALUES ('nvidia.com/gpu', 2.5), ('cpu', 0.03), ('memory', 0.004)) resources(resource, usual),
     generate_series(now() - interval '85 days', now(), step) since;

-- Pods take up to five minutes to be ready. Those of one failed attempt in ten never were.
INSERT INTO hub.readiness (attempt_id, ready_at)
SELECT id, CASE WHEN outcome <> 'failed' OR random() > 0.1
                THEN least(ended, started + (5 + power(random(), 3) * 295) * interval '1s') END
FROM tries;
