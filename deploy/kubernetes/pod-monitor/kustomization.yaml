# Scraping by the Prometheus Operator: add this folder to the fleet's resources.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [pod-monitor.yaml]
