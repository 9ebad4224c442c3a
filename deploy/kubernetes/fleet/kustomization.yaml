# An example fleet. Copy a robot's folder for each of yours, and name your own images.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: robots
resources: [namespace.yaml, arm-1, arm-2]
images:
  - { name: freespeed, newName: registry.example/freespeed, newTag: 0.2.0 }
  - { name: driver, newName: registry.example/your-driver, newTag: "1" }
