# Example alerts for Brine's relays, scraped under the job name `brine`. Adjust the thresholds to your fleet.
groups:
  - name: brine-relays
    rules:
      - alert: BrineRelayDown
        expr: up{job="brine"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."

      - alert: BrineRelayStuck
        expr: brine_healthy == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is stuck. Look for a disk that hangs, and restart it."

      - alert: BrineRelayNotReady
        expr: brine_ready == 0 and brine_healthy == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} takes no jobs. Its /readyz says why."

      - alert: BrineJobCacheFilling
        # New jobs are refused at 0.9.
        expr: brine_job_cache_bytes / brine_job_cache_limit_bytes > 0.75
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The job cache of {{ $labels.instance }} is {{ $value | humanizePercentage }} full."

      - alert: BrineExportBehind
        expr: brine_export_lag_seconds > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot write to {{ $labels.to }}. Its log says why."

      - alert: BrineDiskSlow
        expr: rate(brine_disk_commit_seconds_sum[10m]) / rate(brine_disk_commit_seconds_count[10m]) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Writes at {{ $labels.instance }} take {{ $value | humanizeDuration }}, and every job waits for one."

      - alert: BrineOpenFilesRunningOut
        expr: process_open_fds{job="brine"} / process_max_fds{job="brine"} > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is near its limit on open files. Raise max_open_files."

  - name: brine-tree
    rules:
      - alert: BrineSiteOutOfReach
        # As the masters see it: a syndic that is cut off still reaches itself.
        expr: max by (site) (brine_relay_up and on (job, instance) brine_relay_info{role="master"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No master reaches any relay of site {{ $labels.site }}."

      - alert: BrineSyndicCutOff
        expr: brine_cut_off == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has no link to a parent, and serves its site from its caches."

      - alert: BrineLinkDown
        # Either end's word that it is up counts: a relay further away may only have lost sight of it.
        expr: max by (child, parent) (brine_link_up) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.child }} has no link to {{ $labels.parent }}."

      - alert: BrineLinksFlapping
        expr: increase(brine_links_lost_total{peer="relay"}[30m]) > 10
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps losing its links to other relays."

      - alert: BrineMinionsMissing
        expr: max by (site) (brine_minions_connected) / max by (site) (brine_minions_known) < 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Only {{ $value | humanizePercentage }} of the minions of site {{ $labels.site }} are connected."

      - alert: BrineOutboxStale
        expr: brine_outbox_age_seconds > 900
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has held reports for {{ $value | humanizeDuration }} that their origin lacks."

  - name: brine-jobs
    rules:
      - alert: BrineJobsFailing
        expr: |
          sum without (outcome) (rate(brine_job_outcomes_total{outcome!~"succeeded|cancelled"}[15m]))
            / sum without (outcome) (rate(brine_job_outcomes_total[15m])) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the outcomes at {{ $labels.instance }} are failures."

      - alert: BrineOutcomesUnknown
        expr: brine_outcomes_waiting{outcome="unknown"} > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not know whether jobs ran in site {{ $labels.site }}."

      - alert: BrinePillarFailing
        expr: rate(brine_pillar_requests_total{result="failed"}[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot give some minions their pillar."

  - name: brine-keys
    rules:
      - alert: BrineKeysPending
        expr: brine_keys{state="pending"} > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "Keys wait to be accepted at {{ $labels.instance }}."

      - alert: BrineCertificateNotRenewed
        # That is halfway through its life, whatever certificate_lifetime is.
        expr: time() > brine_certificate_renewal_timestamp_seconds
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is overdue to renew its certificate."

      - alert: BrineCaExpiring
        expr: min(brine_ca_certificate_expiry_timestamp_seconds) - time() < 90 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The CA's certificate has less than 90 days left. Rotate the CA."
