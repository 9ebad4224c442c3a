apiVersion: v1
kind: Service
metadata:
  name: freespeed
spec:
  # An operator must be able to pause while the driver's container is not ready.
  publishNotReadyAddresses: true
  ports:
    - { name: grpc, port: 50051, targetPort: 50051 }
