# Scrape every relay, each from a Prometheus that can still reach it when the WAN is cut.
rule_files: [alerts.yml]

scrape_configs:
  - job_name: brine
    scheme: https
    static_configs:
      - targets: ["top1.example.com:8000", "eu-1.example.com:8000"]
