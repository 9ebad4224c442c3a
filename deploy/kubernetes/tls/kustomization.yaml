# Serves gRPC over TLS, from a kubernetes.io/tls Secret `freespeed-tls` that also holds ca.crt.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: deployment.yaml
