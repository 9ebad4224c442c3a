# It covers the whole pod: add a rule for any port of your driver's.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: freespeed
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: freespeed }
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: 50051 }]
      from:
        - podSelector:
            matchExpressions:
              - { key: freespeed-role, operator: In, values: [policy, operator, limit] }
    - ports: [{ port: 9464 }]
      from:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: monitoring }
