# One robot. An overlay, as in ../fleet, gives it a name, a node, a profile and a driver.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, service.yaml, secret.yaml, state.yaml, network-policy.yaml]
labels:
  - pairs: { app.kubernetes.io/name: freespeed }
    includeSelectors: true
configMapGenerator:
  # There is no FREESPEED_PROFILE here: a sidecar does not start until its overlay names one.
  - name: freespeed
    literals: [FREESPEED_PLAINTEXT=true]
