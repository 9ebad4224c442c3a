apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: freespeed
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: freespeed }
  jobLabel: app.kubernetes.io/name
  podTargetLabels: [robot]
  podMetricsEndpoints:
    - { port: fs-metrics, interval: 2s }
