# For a Prometheus in the cluster, which must be allowed to list and watch the fleet's pods.
# With the Prometheus Operator, use deploy/kubernetes/pod-monitor instead.
global:
  scrape_interval: 2s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: freespeed
    kubernetes_sd_configs:
      - role: pod
        namespaces: { names: [robots] }
        selectors:
          - { role: pod, label: app.kubernetes.io/name=freespeed }
    relabel_configs:
      - action: keep
        source_labels: [__meta_kubernetes_pod_container_port_name]
        regex: fs-metrics
      - source_labels: [__meta_kubernetes_pod_label_robot]
        target_label: robot
