# Prometheus alert rules. They assume one deployment, scraped as the job `writgate`.
groups:
  - name: writgate
    rules:
      - alert: WritgateDown
        expr: >-
          up{job="writgate"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: A Writgate process does not answer its scraper.
      - alert: WritgateStoreUnavailable
        expr: >-
          writgate_store_up == 0 or increase(writgate_failed_commits_total[2m]) > 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: Writgate cannot use its store, so it refuses every write.
      - alert: WritgateNoWritingExecutor
        expr: >-
          max(writgate_store_up) == 1 unless min(writgate_executor_heartbeat_age_seconds{kind="writing"}) < 60
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No executor that writes is running, so writes are denied.
      - alert: WritgateStoreTampered
        expr: >-
          increase(writgate_tampered_total[15m]) > 0 or increase(writgate_invalid_grants_total[15m]) > 0
        labels: { severity: critical }
        annotations:
          summary: The store holds a proposal or a grant that Writgate did not sign. Pause, and run `writgate audit verify`.
      - alert: WritgateGrantReplayed
        expr: >-
          increase(writgate_replayed_grants_total[15m]) > 0
        labels: { severity: critical }
        annotations:
          summary: A spent grant turned up again, so the store was edited or rolled back. Nothing was sent twice.
      - alert: WritgateApprovalOverdue
        expr: >-
          max(writgate_oldest_pending_age_seconds) > 3600
        labels: { severity: warning }
        annotations:
          summary: A proposal has waited over an hour for a person.
      - alert: WritgateUnconfirmedRun
        expr: >-
          sum(increase(writgate_unconfirmed_runs_total[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: A write may or may not have happened. See `writgate proposals --state unconfirmed`.
      - alert: WritgateWritesFailing
        expr: >-
          sum by (action) (increase(writgate_outcomes_total{state="failed"}[15m])) > 3
          and sum by (action) (increase(writgate_outcomes_total{state="failed"}[15m]))
          > 0.2 * sum by (action) (increase(writgate_outcomes_total[15m]))
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Over a fifth of the proposals of an action fail.
      - alert: WritgateUnknownActions
        expr: >-
          sum(increase(writgate_unknown_actions_total[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: An agent asked for an action that it does not have. It may be following injected text.
      - alert: WritgateGuardRefusals
        expr: >-
          sum(increase(writgate_guard_refusals_total[15m])) > 10
        labels: { severity: warning }
        annotations:
          summary: Agents keep proposing writes that a guard stops.
      - alert: WritgateNotificationsFailing
        expr: >-
          sum by (channel) (increase(writgate_notifications_total{result="failed"}[10m])) > 0
          unless sum by (channel) (increase(writgate_notifications_total{result="sent"}[10m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: A channel takes no notification, so people may not know that they are needed.
      - alert: WritgatePaused
        expr: >-
          max(writgate_pauses) > 0
        for: 1h
        labels: { severity: info }
        annotations:
          summary: Some writes have been paused for over an hour.
