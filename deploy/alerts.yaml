# Example Prometheus rules, for one installation that is scraped as job="reconciler".
groups:
  - name: reconciler
    rules:
      - alert: ReconcilerHasNoLeader
        expr: absent(reconciler_leader{job="reconciler"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "No process leads. Jobs go on running, and none starts."}
      - alert: ReconcilerMakesNoPass
        expr: reconciler_snapshot_age_seconds > 300
        labels: {severity: critical}
        annotations: {summary: "The leader has completed no pass for five minutes."}
      - alert: ReconcilerCannotReachCluster
        expr: reconciler_cluster_reachable == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Cluster {{ $labels.cluster }} does not answer. Its jobs wait."}
      - alert: ReconcilerCannotFetch
        expr: reconciler_fetch_age_seconds > 600
        labels: {severity: warning}
        annotations: {summary: "Merges have not been seen for ten minutes."}
      - alert: ReconcilerCannotPush
        expr: reconciler_push_age_seconds > 600
        labels: {severity: warning}
        annotations: {summary: "The status branch is behind. Finished workloads are held."}
      - alert: ReconcilerWritesFail
        expr: increase(reconciler_failed_writes_total[10m]) > 0
        for: 20m
        labels: {severity: warning}
        annotations: {summary: "A cluster keeps refusing or losing writes."}
      - alert: ReconcilerJobWaitsForLostNode
        expr: reconciler_jobs_on_unreachable_nodes > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "A job waits for proof that its node is off. `reconciler status` gives the command."}
      - alert: ReconcilerNodeInQuarantine
        expr: reconciler_nodes_quarantined > 0
        labels: {severity: warning}
        annotations: {summary: "A node keeps failing jobs, and gets no new ones for a while. `reconciler nodes` names it."}
      - alert: ReconcilerPassesAreSlow
        expr: rate(reconciler_pass_seconds_sum[10m]) / rate(reconciler_pass_seconds_count[10m]) > 10
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "A pass takes over ten seconds on average."}
      - alert: ReconcilerJobsAreSetAside
        expr: reconciler_jobs_set_aside > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "An internal error keeps a job from being started, stopped or recorded. See the log."}
      - alert: ReconcilerNotificationsAreLate
        expr: reconciler_notifications_oldest_seconds > 3600
        labels: {severity: warning}
        annotations: {summary: "Receiver {{ $labels.receiver }} has not taken a notification for an hour. See the log."}
      - alert: ReconcilerSpecsHaveErrors
        expr: reconciler_spec_errors > 0
        for: 1h
        labels: {severity: info}
        annotations: {summary: "A merged file has an error. What it declares is frozen."}
      - alert: ReconcilerQueueEvictedOften
        expr: increase(reconciler_evictions_total[1h]) > 20
        labels: {severity: info}
        annotations: {summary: "Queue {{ $labels.queue }} lost over 20 jobs to eviction in an hour."}
      - alert: ReconcilerJobWaitsLong
        expr: reconciler_queue_longest_wait_seconds > 86400
        labels: {severity: info}
        annotations: {summary: "A job has waited in queue {{ $labels.queue }} for over a day."}
