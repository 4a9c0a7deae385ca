# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
tests:
  - name: an ordinary hour fires nothing
    interval: 1m
    input_series:
      - { series: 'up{job="writgate"}', values: 1x70 }
      - { series: 'writgate_store_up{instance="a"}', values: 1x70 }
      - { series: 'writgate_failed_commits_total', values: 0 1x69 }
      - { series: 'writgate_executor_heartbeat_age_seconds{kind="writing"}', values: 8x70 }
      - { series: 'writgate_executor_heartbeat_age_seconds{kind="reading"}', values: 0+60x70 }
      - { series: 'writgate_tampered_total', values: 0x70 }
      - { series: 'writgate_invalid_grants_total', values: 0x70 }
      - { series: 'writgate_replayed_grants_total', values: 0x70 }
      - { series: 'writgate_oldest_pending_age_seconds', values: 600x70 }
      - { series: 'writgate_unconfirmed_runs_total', values: 3x70 }
      - { series: 'writgate_outcomes_total{action="a",state="failed",code="target-refused"}', values: 0+1x70 }
      - { series: 'writgate_outcomes_total{action="a",state="executed",code="executed"}', values: 0+20x70 }
      - { series: 'writgate_unknown_actions_total', values: 2x70 }
      - { series: 'writgate_guard_refusals_total', values: 0x60 2x9 }
      - { series: 'writgate_notifications_total{channel="a",result="failed"}', values: 0+1x70 }
      - { series: 'writgate_notifications_total{channel="a",result="sent"}', values: 0+1x70 }
      - { series: 'writgate_pauses', values: 0x60 1x9 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 65m
        exp_samples: []

  - name: each fault fires its alert
    interval: 1m
    input_series:
      - { series: 'up{job="writgate"}', values: 0x70 }
      - { series: 'writgate_store_up{instance="a"}', values: 1x70 }
      - { series: 'writgate_failed_commits_total', values: 0+5x70 }
      - { series: 'writgate_executor_heartbeat_age_seconds{kind="writing"}', values: 0+60x70 }
      - { series: 'writgate_executor_heartbeat_age_seconds{kind="reading"}', values: 8x70 }
      - { series: 'writgate_tampered_total', values: 0x60 1x9 }
      - { series: 'writgate_invalid_grants_total', values: 0x70 }
      - { series: 'writgate_replayed_grants_total', values: 0x60 1x9 }
      - { series: 'writgate_oldest_pending_age_seconds', values: 0+60x70 }
      - { series: 'writgate_unconfirmed_runs_total', values: 0x60 1x9 }
      - { series: 'writgate_outcomes_total{action="a",state="failed",code="target-refused"}', values: 0+1x70 }
      - { series: 'writgate_outcomes_total{action="a",state="executed",code="executed"}', values: 0+1x70 }
      - { series: 'writgate_unknown_actions_total', values: 0x60 1x9 }
      - { series: 'writgate_guard_refusals_total', values: 0+2x70 }
      - { series: 'writgate_notifications_total{channel="a",result="failed"}', values: 0+1x70 }
      - { series: 'writgate_notifications_total{channel="a",result="sent"}', values: 4x70 }
      - { series: 'writgate_pauses', values: 1x70 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 65m
        exp_samples:
          - { labels: '{alertname="WritgateApprovalOverdue"}', value: 1 }
          - { labels: '{alertname="WritgateDown"}', value: 1 }
          - { labels: '{alertname="WritgateGrantReplayed"}', value: 1 }
          - { labels: '{alertname="WritgateGuardRefusals"}', value: 1 }
          - { labels: '{alertname="WritgateNoWritingExecutor"}', value: 1 }
          - { labels: '{alertname="WritgateNotificationsFailing"}', value: 1 }
          - { labels: '{alertname="WritgatePaused"}', value: 1 }
          - { labels: '{alertname="WritgateStoreTampered"}', value: 1 }
          - { labels: '{alertname="WritgateStoreUnavailable"}', value: 1 }
          - { labels: '{alertname="WritgateUnconfirmedRun"}', value: 1 }
          - { labels: '{alertname="WritgateUnknownActions"}', value: 1 }
          - { labels: '{alertname="WritgateWritesFailing"}', value: 1 }

  - name: an executor that never ran is missed too
    interval: 1m
    input_series:
      - { series: writgate_store_up, values: 1x70 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 65m
        exp_samples:
          - { labels: '{alertname="WritgateNoWritingExecutor"}', value: 1 }
