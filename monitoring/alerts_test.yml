# For `promtool test rules`. Each alert is quiet at first, and then fires only for the series that is wrong.
rule_files: [alerts.yml]

tests:
  - interval: 1m
    input_series:
      - series: 'up{job="brine", instance="bad"}'
        values: '0x9'
      - series: 'up{job="brine", instance="good"}'
        values: 1 0 1x7
      - series: 'up{job="other", instance="other"}'
        values: '0x9'
    alert_rule_test:
      - {alertname: BrineRelayDown, eval_time: 1m, exp_alerts: []}
      - alertname: BrineRelayDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: brine, instance: bad}
            exp_annotations: {summary: "bad cannot be scraped."}

  - interval: 1m
    input_series:
      - series: 'brine_healthy{job="brine", instance="bad"}'
        values: '0x9'
      - series: 'brine_healthy{job="brine", instance="good"}'
        values: 1x9
    alert_rule_test:
      - {alertname: BrineRelayStuck, eval_time: 0m, exp_alerts: []}
      - alertname: BrineRelayStuck
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, job: brine, instance: bad}
            exp_annotations: {summary: "bad is stuck. Look for a disk that hangs, and restart it."}

  - interval: 1m
    input_series:
      - series: 'brine_ready{job="brine", instance="bad"}'
        values: '0x9'
      - series: 'brine_healthy{job="brine", instance="bad"}'
        values: 1x9
      - series: 'brine_ready{job="brine", instance="stuck"}'
        values: '0x9'
      - series: 'brine_healthy{job="brine", instance="stuck"}'
        values: '0x9'
    alert_rule_test:
      - {alertname: BrineRelayNotReady, eval_time: 4m, exp_alerts: []}
      - alertname: BrineRelayNotReady
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: brine, instance: bad}
            exp_annotations: {summary: "bad takes no jobs. Its /readyz says why."}

  - interval: 1m
    input_series:
      - series: 'brine_job_cache_bytes{job="brine", instance="bad"}'
        values: 70x9 80x20
      - series: 'brine_job_cache_limit_bytes{job="brine", instance="bad"}'
        values: 100x30
    alert_rule_test:
      - {alertname: BrineJobCacheFilling, eval_time: 15m, exp_alerts: []}
      - alertname: BrineJobCacheFilling
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: brine, instance: bad}
            exp_annotations: {summary: "The job cache of bad is 80% full."}

  - interval: 1m
    input_series:
      - series: 'brine_export_lag_seconds{job="brine", instance="bad", to="master_job_cache"}'
        values: 0+60x20
    alert_rule_test:
      - {alertname: BrineExportBehind, eval_time: 9m, exp_alerts: []}
      - alertname: BrineExportBehind
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: brine, instance: bad, to: master_job_cache}
            exp_annotations: {summary: "bad cannot write to master_job_cache. Its log says why."}

  - interval: 1m
    input_series:
      - series: 'brine_disk_commit_seconds_sum{job="brine", instance="bad"}'
        values: 0+120x30
      - series: 'brine_disk_commit_seconds_count{job="brine", instance="bad"}'
        values: 0+60x30
      - series: 'brine_disk_commit_seconds_sum{job="brine", instance="idle"}'
        values: 5x30
      - series: 'brine_disk_commit_seconds_count{job="brine", instance="idle"}'
        values: 1x30
    alert_rule_test:
      - {alertname: BrineDiskSlow, eval_time: 5m, exp_alerts: []}
      - alertname: BrineDiskSlow
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: brine, instance: bad}
            exp_annotations: {summary: "Writes at bad take 2s, and every job waits for one."}

  - interval: 1m
    input_series:
      - series: 'process_open_fds{job="brine", instance="bad"}'
        values: 500x9 900x9
      - series: 'process_max_fds{job="brine", instance="bad"}'
        values: 1000x19
    alert_rule_test:
      - {alertname: BrineOpenFilesRunningOut, eval_time: 9m, exp_alerts: []}
      - alertname: BrineOpenFilesRunningOut
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: brine, instance: bad}
            exp_annotations: {summary: "bad is near its limit on open files. Raise max_open_files."}

  - interval: 1m
    input_series:
      - series: 'brine_relay_info{job="brine", instance="top", role="master"}'
        values: 1x9
      - series: 'brine_relay_info{job="brine", instance="eu-1", role="syndic"}'
        values: 1x9
      - series: 'brine_relay_up{job="brine", instance="top", relay="eu-1", site="eu"}'
        values: '0x9'
      - series: 'brine_relay_up{job="brine", instance="eu-1", relay="eu-1", site="eu"}'
        values: 1x9
      - series: 'brine_relay_up{job="brine", instance="top", relay="us-1", site="us"}'
        values: '0x9'
      - series: 'brine_relay_up{job="brine", instance="top", relay="us-2", site="us"}'
        values: 1x9
    alert_rule_test:
      - {alertname: BrineSiteOutOfReach, eval_time: 1m, exp_alerts: []}
      - alertname: BrineSiteOutOfReach
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, site: eu}
            exp_annotations: {summary: "No master reaches any relay of site eu."}

  - interval: 1m
    input_series:
      - series: 'brine_cut_off{job="brine", instance="bad"}'
        values: 1x9
      - series: 'brine_cut_off{job="brine", instance="good"}'
        values: '0x9'
    alert_rule_test:
      - {alertname: BrineSyndicCutOff, eval_time: 1m, exp_alerts: []}
      - alertname: BrineSyndicCutOff
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, job: brine, instance: bad}
            exp_annotations: {summary: "bad has no link to a parent, and serves its site from its caches."}

  - interval: 1m
    input_series:
      - series: 'brine_link_up{job="brine", instance="top", child="eu-1", parent="top"}'
        values: '0x15'
      - series: 'brine_link_up{job="brine", instance="top", child="paris-1", parent="eu-1"}'
        values: '0x15'
      - series: 'brine_link_up{job="brine", instance="eu-1", child="paris-1", parent="eu-1"}'
        values: 1x15
    alert_rule_test:
      - {alertname: BrineLinkDown, eval_time: 9m, exp_alerts: []}
      - alertname: BrineLinkDown
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, child: eu-1, parent: top}
            exp_annotations: {summary: "eu-1 has no link to top."}

  - interval: 1m
    input_series:
      - series: 'brine_links_lost_total{job="brine", instance="bad", peer="relay"}'
        values: 0+1x30
      - series: 'brine_links_lost_total{job="brine", instance="good", peer="minion"}'
        values: 0+9x30
    alert_rule_test:
      - {alertname: BrineLinksFlapping, eval_time: 5m, exp_alerts: []}
      - alertname: BrineLinksFlapping
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: brine, instance: bad, peer: relay}
            exp_annotations: {summary: "bad keeps losing its links to other relays."}

  - interval: 1m
    input_series:
      - series: 'brine_minions_known{job="brine", instance="top", site="eu"}'
        values: 10x20
      - series: 'brine_minions_connected{job="brine", instance="top", site="eu"}'
        values: 8x20
      - series: 'brine_minions_known{job="brine", instance="top", site="global"}'
        values: '0x20'
      - series: 'brine_minions_connected{job="brine", instance="top", site="global"}'
        values: '0x20'
    alert_rule_test:
      - {alertname: BrineMinionsMissing, eval_time: 14m, exp_alerts: []}
      - alertname: BrineMinionsMissing
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, site: eu}
            exp_annotations: {summary: "Only 80% of the minions of site eu are connected."}

  - interval: 1m
    input_series:
      - series: 'brine_outbox_age_seconds{job="brine", instance="bad"}'
        values: 0+60x30
    alert_rule_test:
      - {alertname: BrineOutboxStale, eval_time: 15m, exp_alerts: []}
      - alertname: BrineOutboxStale
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: brine, instance: bad}
            exp_annotations: {summary: "bad has held reports for 20m 0s that their origin lacks."}

  - interval: 1m
    input_series:
      - series: 'brine_job_outcomes_total{job="brine", instance="bad", outcome="succeeded"}'
        values: 0+60x40
      - series: 'brine_job_outcomes_total{job="brine", instance="bad", outcome="failed"}'
        values: 0+30x40
      - series: 'brine_job_outcomes_total{job="brine", instance="bad", outcome="expired"}'
        values: 0+30x40
      - series: 'brine_job_outcomes_total{job="brine", instance="good", outcome="failed"}'
        values: 0+1x40
      - series: 'brine_job_outcomes_total{job="brine", instance="good", outcome="cancelled"}'
        values: 0+60x40
    alert_rule_test:
      - {alertname: BrineJobsFailing, eval_time: 10m, exp_alerts: []}
      - alertname: BrineJobsFailing
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, job: brine, instance: bad}
            exp_annotations: {summary: "50% of the outcomes at bad are failures."}

  - interval: 1m
    input_series:
      - series: 'brine_outcomes_waiting{job="brine", instance="top", site="eu", outcome="unknown"}'
        values: 3x70
      - series: 'brine_outcomes_waiting{job="brine", instance="top", site="us", outcome="queued"}'
        values: 3x70
    alert_rule_test:
      - {alertname: BrineOutcomesUnknown, eval_time: 59m, exp_alerts: []}
      - alertname: BrineOutcomesUnknown
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: warning, job: brine, instance: top, site: eu, outcome: unknown}
            exp_annotations: {summary: "top does not know whether jobs ran in site eu."}

  - interval: 1m
    input_series:
      - series: 'brine_pillar_requests_total{job="brine", instance="bad", result="failed"}'
        values: 0+1x30
      - series: 'brine_pillar_requests_total{job="brine", instance="once", result="failed"}'
        values: 0 1x29
    alert_rule_test:
      - {alertname: BrinePillarFailing, eval_time: 10m, exp_alerts: []}
      - alertname: BrinePillarFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: brine, instance: bad, result: failed}
            exp_annotations: {summary: "bad cannot give some minions their pillar."}

  - interval: 1m
    input_series:
      - series: 'brine_keys{job="brine", instance="top", state="pending"}'
        values: 1x70
      - series: 'brine_keys{job="brine", instance="top", state="accepted"}'
        values: 9x70
    alert_rule_test:
      - {alertname: BrineKeysPending, eval_time: 59m, exp_alerts: []}
      - alertname: BrineKeysPending
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: info, job: brine, instance: top, state: pending}
            exp_annotations: {summary: "Keys wait to be accepted at top."}

  - interval: 1m
    input_series:
      - series: 'brine_certificate_renewal_timestamp_seconds{job="brine", instance="bad"}'
        values: 600x80
      - series: 'brine_certificate_renewal_timestamp_seconds{job="brine", instance="good"}'
        values: 600x11 90000x68
    alert_rule_test:
      - {alertname: BrineCertificateNotRenewed, eval_time: 65m, exp_alerts: []}
      - alertname: BrineCertificateNotRenewed
        eval_time: 75m
        exp_alerts:
          - exp_labels: {severity: warning, job: brine, instance: bad}
            exp_annotations: {summary: "bad is overdue to renew its certificate."}

  - interval: 1m
    input_series:
      - series: 'brine_ca_certificate_expiry_timestamp_seconds{job="brine", instance="top"}'
        values: 7776600x20
    alert_rule_test:
      - {alertname: BrineCaExpiring, eval_time: 9m, exp_alerts: []}
      - alertname: BrineCaExpiring
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The CA's certificate has less than 90 days left. Rotate the CA."}
