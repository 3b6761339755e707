# For one hub. If a Prometheus scrapes several, copy the group for each and add a selector to every metric.
# Rules aggregate the replica away, so that a change of leader does not restart their wait.
groups:
  - name: federation-hub
    rules:
      - alert: FederationHubNoLeader
        expr: absent(federation_hub_leader == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of the hub leads
          description: >-
            No job is admitted or dispatched; running ones go on. Check that a replica runs and is scraped,
            and look for "not leading" in its log. The usual cause is that it cannot reach Postgres.

      - alert: FederationHubWorkerDown
        expr: max by (worker) (federation_hub_worker_up) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The hub is not connected to worker {{ $labels.worker }}
          description: >-
            It gets no jobs, and those that it has are given up after multiKueue.workerLostTimeout.
            Run `hub cluster check {{ $labels.worker }}` for the cause.

      # Watches are reopened every 120 s. One that stays silent breaks after 135 s, and its successor is young again.
      - alert: FederationHubWorkerWatchStale
        expr: >-
          (max by (worker) (federation_hub_worker_watch_age_seconds) > 180
          or max by (worker) (changes(federation_hub_worker_broken_watches_total[15m])) > 4)
          unless max by (worker) (federation_hub_worker_up) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A watch on worker {{ $labels.worker }} is silent or keeps breaking, although it is connected
          description: >-
            The hub may miss results and free room there. Check the worker's API server and any proxy
            before it, and restart the leader if they are well.

      - alert: FederationHubManagerWatchStale
        expr: >-
          federation_hub_manager_watch_age_seconds > 180
          or changes(federation_hub_manager_broken_watches_total[15m]) > 4
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A watch of replica {{ $labels.instance }} on the manager is silent or keeps breaking
          description: >-
            It may miss new jobs and changes to queues. Look for "watch broke" in its log, and check the
            manager's API server and the hub's rights there.

      # An end that moved twice within a day belongs to a kubeconfig that some program rewrites.
      - alert: FederationHubCredentialExpiring
        expr: >-
          max by (worker) (federation_hub_worker_credential_expiry_timestamp_seconds) - time() < 7 * 86400
          unless changes(max by (worker) (federation_hub_worker_credential_expiry_timestamp_seconds)[1d:5m]) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The credentials for worker {{ $labels.worker }} end within 7 days, or have ended
          description: >-
            Repeat the `hub cluster add {{ $labels.worker }}` that made them, or put a new kubeconfig in
            the worker's Secret or file. Running jobs are not disturbed.

      - alert: FederationHubStatusWritesRefused
        expr: sum by (kind) (increase(federation_hub_refused_status_writes_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: The manager refuses the hub's writes to the status of a {{ $labels.kind }}
          description: >-
            Users see an old state, and jobs may not start. The leader's log has the manager's answer.
            Check the hub's role and the manager's admission policies, and run `hub install` after an upgrade.

      - alert: FederationHubBrakeEngaged
        expr: max(federation_hub_brake_engaged) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The brake holds back a bulk deletion or a mass eviction
          description: >-
            See what it holds with `hub gc --dry-run`. Mend the cause, or let it go with `hub brake release`.

      - alert: FederationHubPodStuck
        expr: max by (worker, namespace, pod, node) (federation_hub_stuck_pod) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Pod {{ $labels.namespace }}/{{ $labels.pod }} on node {{ $labels.node }} of {{ $labels.worker }} does not end
          description: >-
            It is still Terminating after its grace period, and its job keeps its quota. If the node is dead,
            delete the Node on the worker, or give the attempt up with `hub forget JOB`. `hub status` names the job.

      - alert: FederationHubDispatchSlow
        expr: histogram_quantile(0.9, sum by (le) (rate(federation_hub_dispatch_latency_seconds_bucket[10m]))) > 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A tenth of the jobs take over 10 s from the choice of a worker to their start
          description: >-
            Find the slow worker in the view report.attempts, and check its API server and webhooks.
            If all are slow, check the manager's API server, Postgres and the leader's CPU.

      - alert: FederationHubBudgetRunningOut
        expr: >-
          max by (kind, namespace, queue, measure, period)
          (federation_hub_budget_renews_timestamp_seconds - federation_hub_budget_runs_out_timestamp_seconds) > 86400
          and max by (kind, namespace, queue, measure, period) (federation_hub_budget_state{state="within"}) == 1
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: >-
            The budget of {{ $labels.kind }} {{ with $labels.namespace }}{{ . }}/{{ end }}{{ $labels.queue }}
            for {{ $labels.measure }} will not last the {{ $labels.period }}
          description: >-
            At this pace it runs out more than a day before it renews. `hub status` says when, and `hub usage`
            says who spends it. Have them slow down, or raise the queue's annotation federation.hub/budget.

      - alert: FederationHubBudgetNearlySpent
        expr: max by (kind, namespace, queue, measure, period) (federation_hub_budget_state{state="nearly_spent"}) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: >-
            The budget of {{ $labels.kind }} {{ with $labels.namespace }}{{ . }}/{{ end }}{{ $labels.queue }}
            for {{ $labels.measure }} is nearly spent this {{ $labels.period }}
          description: >-
            `hub status` says when it runs out, and what happens to jobs then.
            If they must go on, raise the queue's annotation federation.hub/budget.

      - alert: FederationHubBudgetSpent
        expr: max by (kind, namespace, queue, measure, period, action) (federation_hub_budget_state{state="spent"}) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: >-
            The budget of {{ $labels.kind }} {{ with $labels.namespace }}{{ . }}/{{ end }}{{ $labels.queue }}
            for {{ $labels.measure }} is spent this {{ $labels.period }}
          description: >-
            Its action {{ $labels.action }} applies until it renews. `hub status` says when that is, and how many
            jobs it holds back. To end it sooner, raise the queue's annotation federation.hub/budget.

      - alert: FederationHubBudgetUnreadable
        expr: max by (kind, namespace, queue) (federation_hub_budget_unreadable) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: >-
            The budget of {{ $labels.kind }} {{ with $labels.namespace }}{{ . }}/{{ end }}{{ $labels.queue }}
            cannot be read
          description: >-
            The queue admits nothing. `hub status` names the mistake; mend or remove the annotation.

      - alert: FederationHubNotificationsLate
        expr: max by (receiver) (federation_hub_notification_delay_seconds) > 1800
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Notifications for {{ $labels.receiver }} have waited for more than 30 minutes
          description: >-
            `hub status` says what holds them up. Mend the receiver or its Secret before they expire,
            after notifications.giveUpAfter.
