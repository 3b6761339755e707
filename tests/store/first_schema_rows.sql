INSERT INTO hub.workloads VALUES (
    '00000000-0000-0000-0000-000000000001', 'ns', 'job-train-12345', 'uid', 'Job', 'train', 'admin', now(), now(), 1, '{}',
    'queue', 0, NULL,
    '[{"name": "main", "count": 1, "requests": [["cpu", 1000]], "charges": [["cpu", 1000]], "min_count": null,
       "constraints": {"required": [], "any_of": [], "tolerations": []}}]',
    NULL, 'cq', 'running', 'Started', 'Running on worker w1', NULL,
    '[{"worker": "w2", "count": 1, "message": "no", "until": null}]', '{}',
    '{"ran_seconds": 0, "pods_ready": true, "readiness_changed_at": null, "timeouts": 0, "requeue_at": null,
      "deactivation": null}',
    NULL, NULL, false
);
INSERT INTO hub.reservations VALUES (
    '00000000-0000-0000-0000-000000000002', '00000000-0000-0000-0000-000000000001', 'cq', 'check',
    '[{"pod_set": "main", "count": 1, "charges": [{"flavor": "f", "resource": "cpu", "amount": 1000}], "reclaimed": 0,
       "steering": {"node_labels": [], "tolerations": []}}]',
    now(), NULL
);
INSERT INTO hub.attempts VALUES (
    'a1', '00000000-0000-0000-0000-000000000001', '00000000-0000-0000-0000-000000000002', 1, 'w1', now(), now(), NULL, NULL, ''
);
