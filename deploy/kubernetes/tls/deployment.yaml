apiVersion: apps/v1
kind: Deployment
metadata:
  name: freespeed
spec:
  template:
    spec:
      initContainers:
        - name: sidecar
          env:
            - { name: FREESPEED_PLAINTEXT, value: "false" }
            - { name: FREESPEED_TLS_CERT, value: /tls/tls.crt }
            - { name: FREESPEED_TLS_KEY, value: /tls/tls.key }
          # Kubernetes' gRPC probes do not speak TLS.
          startupProbe:
            grpc: null
            exec: { command: [python, -m, freespeed.service.probe] }
          readinessProbe:
            grpc: null
            exec: { command: [python, -m, freespeed.service.probe] }
          livenessProbe:
            grpc: null
            exec: { command: [python, -m, freespeed.service.probe] }
          volumeMounts:
            - { name: tls, mountPath: /tls, readOnly: true }
      containers:
        - name: driver
          env:
            - { name: FREESPEED_CA, value: /tls/ca.crt }
          volumeMounts:
            - { name: ca, mountPath: /tls, readOnly: true }
      volumes:
        - name: tls
          secret: { secretName: freespeed-tls, defaultMode: 0440 }
        - name: ca
          secret:
            secretName: freespeed-tls
            items: [{ key: ca.crt, path: ca.crt }]
