# Prometheus for docker-compose.yml. The dashboard and the alerts go by the label `robot`.
global:
  scrape_interval: 2s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: freespeed
    static_configs:
      - targets: ["sidecar:9464"]
        labels: { robot: robot }

  # A job of its own, so that its absence raises no alert.
  - job_name: freespeed-demo
    static_configs:
      - targets: ["demo-sidecar:9464"]
        labels: { robot: demo }
