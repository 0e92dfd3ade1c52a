# Alert rules for Prometheus. Give each database's nodes a job of their own, whose name starts with
# "taskhold". Every node reports the same gauges of the database, so those are taken with `max`.

groups:
  - name: taskhold
    rules:
      - alert: TaskholdNodeDown
        expr: up{job=~"taskhold.*"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."
          description: The node is down, or Prometheus does not have its admin key.

      - alert: TaskholdCommitsFailing
        expr: sum by (job, instance) (rate(taskhold_commits_failed_total[2m])) > 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot write to the database."
          description: Check the database and its disk. The node's log has the cause.

      - alert: TaskholdCallsFailing
        expr: |
          sum by (job) (rate(taskhold_calls_total{outcome=~"UNAVAILABLE|INTERNAL_ERROR"}[5m]))
            / sum by (job) (rate(taskhold_calls_total[5m])) > 0.05
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls fail through the server's fault."
          description: Read /ready and the log of each node.

      - alert: TaskholdCommitsSlow
        expr: histogram_quantile(0.99, sum by (job, le) (rate(taskhold_commit_seconds_bucket[5m]))) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The slowest commits take {{ $value | humanizeDuration }}.
          description: Every send and step waits for a commit. Check the database's load and its disk.

      - alert: TaskholdOverloaded
        expr: sum by (job, instance, budget) (rate(taskhold_overload_refusals_total[2m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} keeps refusing requests for lack of {{ $labels.budget }}."
          description: The node or a tenant is at its budget. Raise that, or add a node.

      - alert: TaskholdQueueStalled
        expr: max by (job) (taskhold_oldest_queued_seconds) > 300
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A task has been queued for {{ $value | humanizeDuration }}.
          description: Check `max_running` on the server, the tenant and the agent.

      - alert: TaskholdTasksHeld
        expr: max by (job) (taskhold_held_tasks) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} tasks are held."
          description: Their code no longer fits, or their log cannot be read. The console says which.

      - alert: TaskholdAgentMissing
        expr: taskhold_missing_agents > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} lacks an agent that tasks are waiting for."
          description: The node's log names the agent. Put it back in the configuration, and reload.

      - alert: TaskholdTasksFailing
        expr: |
          sum by (job) (rate(taskhold_tasks_finished_total{state="TASK_STATE_FAILED"}[10m]))
            / sum by (job) (rate(taskhold_tasks_finished_total[10m])) > 0.1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of tasks fail."
          description: The console shows the cause of each failure.

      - alert: TaskholdWebhooksGivenUp
        expr: sum by (job) (increase(taskhold_webhooks_given_up_total{phase!="gone"}[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: A webhook has failed for so long that events were dropped.
          description: Once its receiver works, run `taskhold tasks redeliver` with `--from-start`.

      - alert: TaskholdLoopPanicked
        expr: increase(taskhold_loop_panics_total[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: The loop "{{ $labels.loop }}" panicked on {{ $labels.instance }}.
          description: It has started again. This is a bug in taskhold, so please report it.
