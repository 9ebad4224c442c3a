apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../robot]
nameSuffix: -arm-1
labels:
  - pairs: { robot: arm-1 }
    includeSelectors: true
configMapGenerator:
  - name: freespeed
    behavior: merge
    literals:
      - FREESPEED_PROFILE=droid-velocity
      - FREESPEED_POLICY=openpi://policy:8000
patches:
  - target: { kind: Deployment }
    patch: |
      - { op: add, path: /spec/template/spec/nodeSelector, value: { robot: arm-1 } }
