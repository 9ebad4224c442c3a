apiVersion: 1
providers:
  - name: freespeed
    type: file
    options:
      path: /etc/grafana/dashboards
