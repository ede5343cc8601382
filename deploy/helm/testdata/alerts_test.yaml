rule_files: [../decklog/files/alerts.yaml]
tests:
  - name: healthy, with one collector starting and a log without a limit
    interval: 1m
    input_series:
      - {series: 'up{namespace="decklog", job="decklog-collector"}', values: 1x30}
      - {series: 'up{namespace="decklog", job="decklog-replicator"}', values: 1x30}
      - {series: 'up{namespace="decklog", job="decklog-index"}', values: 1x30}
      - {series: 'decklog_collector_ready{namespace="decklog", pod="a"}', values: 1x30}
      - {series: 'decklog_collector_ready{namespace="decklog", pod="b"}', values: 1x20 0x9}
      - {series: 'decklog_collector_gaps_total{namespace="decklog"}', values: 0x30}
      - {series: 'decklog_log_bytes{namespace="decklog"}', values: 900x30}
      - {series: 'decklog_log_max_bytes{namespace="decklog"}', values: 0x30}
      - {series: 'decklog_replicator_copies_wanted{namespace="decklog"}', values: 9x30}
      - {series: 'decklog_replicator_copies_in_sync{namespace="decklog"}', values: 9x30}
      - {series: 'decklog_forward_failures_total{namespace="decklog"}', values: 0+1x30}
      - {series: 'decklog_forward_delivered_total{namespace="decklog"}', values: 0+9x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples: []
  - name: changes are recorded, and only the audit webhook is called
    interval: 1m
    input_series:
      - {series: 'decklog_collector_records_total{namespace="decklog", type="updated"}', values: 0+1x30 30x30}
      - {series: 'decklog_actor_calls_total{namespace="decklog", source="admission", result="accepted"}', values: 0x60}
      - {series: 'decklog_actor_calls_total{namespace="decklog", source="audit", result="accepted"}', values: 0+1x30 30x30}
    promql_expr_test:
      - expr: count by (source) (ALERTS{alertname="DecklogWebhookNotCalled", alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{source="admission"}', value: 1}]
      - expr: ALERTS{alertname="DecklogWebhookNotCalled"}
        eval_time: 55m
        exp_samples: []
  - name: nothing runs
    interval: 1m
    input_series:
      - {series: 'up{namespace="decklog", job="decklog-forward-siem"}', values: 0x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="DecklogCollectorDown"}', value: 1}
          - {labels: '{alertname="DecklogIndexDown"}', value: 1}
          - {labels: '{alertname="DecklogReplicatorDown"}', value: 1}
          - {labels: '{alertname="DecklogForwarderDown"}', value: 1}
  - name: a gap declared before the first scrape
    interval: 1m
    input_series:
      - {series: 'up{namespace="decklog", job="decklog-collector"}', values: 1x30}
      - {series: 'up{namespace="decklog", job="decklog-replicator"}', values: 1x30}
      - {series: 'up{namespace="decklog", job="decklog-index"}', values: 1x30}
      - {series: 'decklog_collector_gaps_total{namespace="decklog"}', values: 3x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="DecklogGap"}', value: 1}
  - name: every collector reports the same failing kinds
    interval: 1m
    input_series:
      - {series: 'decklog_collector_kinds{namespace="decklog", state="failing", pod="a"}', values: 3x30}
      - {series: 'decklog_collector_kinds{namespace="decklog", state="failing", pod="b"}', values: 3x30}
    alert_rule_test:
      - alertname: DecklogKindsFailing
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: 3 kinds are not being recorded.}
  - name: lasting problems are named, and those of a restart or an upgrade are not
    interval: 1m
    input_series:
      - {series: 'up{namespace="decklog", job="decklog-collector"}', values: 1x60}
      - {series: 'up{namespace="decklog", job="decklog-replicator"}', values: 1x60}
      - {series: 'up{namespace="decklog", job="decklog-index"}', values: 1x60}
      - {series: 'decklog_collector_problem{namespace="decklog", cause="disk", pod="a"}', values: 0x9 1 0x19 1x30}
      - {series: 'decklog_collector_problem{namespace="decklog", cause="sealing", pod="a"}', values: 0x7 1x2 0x19 1x9 0x20}
      - {series: 'decklog_collector_problem{namespace="decklog", cause="sealing", pod="b"}', values: 0x40 1x20}
      - {series: 'decklog_collector_problem{namespace="decklog", cause="flags", pod="a"}', values: 1x10 0x19 1x30}
      - {series: 'decklog_collector_clock_offset_seconds{namespace="decklog", pod="a"}', values: 0.2x60}
      - {series: 'decklog_collector_clock_offset_seconds{namespace="decklog", pod="b"}', values: 0x30 -600x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 48m
        exp_samples:
          - {labels: '{alertname="DecklogDiskFull"}', value: 1}
          - {labels: '{alertname="DecklogSealingFailing"}', value: 1}
          - {labels: '{alertname="DecklogCollectorsDiffer"}', value: 1}
          - {labels: '{alertname="DecklogClockOff"}', value: 1}
    alert_rule_test:
      - alertname: DecklogClockOff
        eval_time: 48m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: decklog, pod: b}
            exp_annotations: {summary: "The clock of b is 10m 0s off NATS's."}
  - name: one index rebuilds, one stays behind and one has stopped
    interval: 1m
    input_series:
      - {series: 'decklog_index_lag_seconds{namespace="decklog", pod="rebuilds"}', values: 4500000-100000x45 0x30}
      - {series: 'decklog_index_lag_seconds{namespace="decklog", pod="behind"}', values: 600x75}
      - {series: 'decklog_index_following{namespace="decklog", pod="rebuilds"}', values: 1x62 0x5 1x8}
      - {series: 'decklog_index_following{namespace="decklog", pod="stopped"}', values: 1x40 0x35}
    alert_rule_test:
      - alertname: DecklogIndexBehind
        eval_time: 44m
        exp_alerts: []
      - alertname: DecklogIndexBehind
        eval_time: 66m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: decklog, pod: behind}
            exp_annotations: {summary: behind is 10m 0s behind the log.}
      - alertname: DecklogIndexStopped
        eval_time: 66m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: decklog, pod: stopped}
            exp_annotations: {summary: "stopped runs, but does not follow the log."}
  - name: everything fails
    interval: 1m
    input_series:
      - {series: 'up{namespace="decklog", job="decklog-collector"}', values: 1x30}
      - {series: 'up{namespace="decklog", job="decklog-replicator"}', values: 1x30}
      - {series: 'up{namespace="decklog", job="decklog-index"}', values: 1x30}
      - {series: 'process_start_time_seconds{namespace="decklog", job="decklog-collector"}', values: 0+60x30}
      - {series: 'decklog_collector_ready{namespace="decklog"}', values: 0x30}
      - {series: 'decklog_collector_kinds{namespace="decklog", state="failing"}', values: 2x30}
      - {series: 'decklog_collector_write_errors_total{namespace="decklog", reason="full"}', values: 0+1x30}
      - {series: 'decklog_collector_write_errors_total{namespace="decklog", reason="other"}', values: 0+1x30}
      - {series: 'decklog_log_bytes{namespace="decklog"}', values: 900x30}
      - {series: 'decklog_log_max_bytes{namespace="decklog"}', values: 1000x30}
      - {series: 'decklog_replicator_consumer_lag{namespace="decklog"}', values: 500x30}
      - {series: 'decklog_replicator_copies_wanted{namespace="decklog"}', values: 9x30}
      - {series: 'decklog_replicator_copies_in_sync{namespace="decklog"}', values: 8x30}
      - {series: 'decklog_forward_failures_total{namespace="decklog"}', values: 0+1x30}
      - {series: 'decklog_forward_delivered_total{namespace="decklog"}', values: 7x30}
      - {series: 'decklog_forward_set_aside_records{namespace="decklog"}', values: 1x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="DecklogCollectorNotReady"}', value: 1}
          - {labels: '{alertname="DecklogRestarting"}', value: 1}
          - {labels: '{alertname="DecklogNotRecording"}', value: 1}
          - {labels: '{alertname="DecklogKindsFailing"}', value: 1}
          - {labels: '{alertname="DecklogLogFull"}', value: 1}
          - {labels: '{alertname="DecklogLogFilling"}', value: 1}
          - {labels: '{alertname="DecklogWritesFailing"}', value: 1}
          - {labels: '{alertname="DecklogReplicatorBehind"}', value: 1}
          - {labels: '{alertname="DecklogCopiesOutOfSync"}', value: 1}
          - {labels: '{alertname="DecklogForwarderStuck"}', value: 1}
          - {labels: '{alertname="DecklogRecordsRefused"}', value: 1}
