# docs/operations.md says what to do about each. The chart puts in its own namespace and name.
groups:
  - name: decklog-services
    rules:
      - alert: DecklogCollectorDown
        expr: absent(up{namespace="decklog", job=~"decklog-collector"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "No collector is running, so changes are being missed."}
      - alert: DecklogCollectorNotReady
        # One that keeps its lease holds up its share of the kinds, or the replicator's feed.
        expr: decklog_collector_ready{namespace="decklog"} == 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.pod }} runs, but is not doing its job."}
      - alert: DecklogRestarting
        expr: changes(process_start_time_seconds{namespace="decklog", job=~"decklog-.*"}[30m]) > 3
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.pod }} keeps restarting."}
  - name: decklog-audit
    rules:
      - alert: DecklogNotRecording
        expr: max(decklog_collector_ready{namespace="decklog"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "No collector can write the log."}
      - alert: DecklogGap
        # A collector declares most gaps as it starts, before its counter was ever scraped at zero.
        expr: >-
          sum(increase(decklog_collector_gaps_total{namespace="decklog"}[1h])) > 0
          or sum(decklog_collector_gaps_total{namespace="decklog"} unless decklog_collector_gaps_total{namespace="decklog"} offset 1h) > 0
        labels: {severity: warning}
        annotations: {summary: "The log declares a gap, in which changes may be missing."}
      - alert: DecklogKindsFailing
        expr: max(decklog_collector_kinds{namespace="decklog", state="failing"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} kinds are not being recorded."}
      - alert: DecklogLogFull
        expr: sum(increase(decklog_collector_write_errors_total{namespace="decklog", reason="full"}[5m])) > 0
        labels: {severity: critical}
        annotations: {summary: "The log is full and refuses records."}
      - alert: DecklogLogFilling
        expr: max(decklog_log_bytes{namespace="decklog"}) / (max(decklog_log_max_bytes{namespace="decklog"}) > 0) > 0.8
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The log is at {{ $value | humanizePercentage }} of its limit."}
      - alert: DecklogWritesFailing
        expr: sum(rate(decklog_collector_write_errors_total{namespace="decklog", reason="other"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Writes to NATS keep failing."}
      - alert: DecklogWebhookNotCalled
        # A quiet cluster makes no calls either, so this needs changes to have been recorded.
        expr: >-
          sum by (source) (increase(decklog_actor_calls_total{namespace="decklog", result="accepted"}[15m])) == 0
          and on () sum(increase(decklog_collector_records_total{namespace="decklog", type=~"created|updated|deleted"}[15m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Changes are recorded, but the API server's calls do not reach the {{ $labels.source }} webhook."}
      - alert: DecklogDiskFull
        expr: max(decklog_collector_problem{namespace="decklog", cause="disk"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "NATS stores nothing, because its disk is full or failing."}
      - alert: DecklogSealingFailing
        # The duty can move between collectors, and each fails a few times before it says so.
        expr: max(max_over_time(decklog_collector_problem{namespace="decklog", cause="sealing"}[2m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Sealing keeps failing, so new records cannot be verified."}
      - alert: DecklogCollectorsDiffer
        expr: max(decklog_collector_problem{namespace="decklog", cause="flags"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The collectors differ in which namespaces or kinds they record, or in their key."}
      - alert: DecklogClockOff
        expr: abs(decklog_collector_clock_offset_seconds{namespace="decklog"}) > 5
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The clock of {{ $labels.pod }} is {{ $value | humanizeDuration }} off NATS's."}
  - name: decklog-index
    rules:
      - alert: DecklogIndexDown
        expr: absent(up{namespace="decklog", job=~"decklog-index"} == 1)
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "No index is running, so reads of the log are slow."}
      - alert: DecklogIndexStopped
        # Its lag is not measured meanwhile.
        expr: decklog_index_following{namespace="decklog"} == 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.pod }} runs, but does not follow the log."}
      - alert: DecklogIndexBehind
        # A rebuild starts far behind, and should have time to finish.
        expr: decklog_index_lag_seconds{namespace="decklog"} > 300
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.pod }} is {{ $value | humanizeDuration }} behind the log."}
  - name: decklog-replication
    rules:
      - alert: DecklogReplicatorDown
        expr: absent(up{namespace="decklog", job=~"decklog-replicator"} == 1)
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "No replicator is running, so copies are not updated or restored."}
      - alert: DecklogReplicatorBehind
        expr: max(min_over_time(decklog_replicator_consumer_lag{namespace="decklog"}[10m])) > 100
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The replicator is {{ $value }} messages behind."}
      - alert: DecklogCopiesOutOfSync
        expr: max(decklog_replicator_copies_wanted{namespace="decklog"} - decklog_replicator_copies_in_sync{namespace="decklog"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} copies are missing, stale or in conflict."}
  - name: decklog-forwarding
    rules:
      - alert: DecklogForwarderDown
        # A pod that never started has no series, so the chart adds a test for each forwarder.
        expr: up{namespace="decklog", job=~"decklog-forward-.*"} == 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.job }} is not running."}
      - alert: DecklogForwarderStuck
        expr: rate(decklog_forward_failures_total{namespace="decklog"}[5m]) > 0 and rate(decklog_forward_delivered_total{namespace="decklog"}[5m]) == 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.job }} cannot deliver."}
      - alert: DecklogForwarderOvertaken
        expr: decklog_forward_overtaken_total{namespace="decklog"} > 0
        labels: {severity: warning}
        annotations: {summary: "Records expired before {{ $labels.job }} delivered them."}
      - alert: DecklogRecordsRefused
        expr: decklog_forward_set_aside_records{namespace="decklog"} > 0
        labels: {severity: warning}
        annotations: {summary: "The receiver of {{ $labels.job }} refused {{ $value }} records."}
