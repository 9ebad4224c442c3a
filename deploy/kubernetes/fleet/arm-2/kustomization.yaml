apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../robot]
components: [../../tls]
nameSuffix: -arm-2
labels:
  - pairs: { robot: arm-2 }
    includeSelectors: true
configMapGenerator:
  - name: freespeed
    behavior: merge
    literals:
      - FREESPEED_PROFILE=so101
      - FREESPEED_MAX_RATE=2
patches:
  - target: { kind: Deployment }
    patch: |
      - { op: add, path: /spec/template/spec/nodeSelector, value: { robot: arm-2 } }
