apiVersion: apps/v1
kind: Deployment
metadata:
  name: freespeed
spec:
  replicas: 1
  strategy:
    type: Recreate # An update must not start a second driver beside the first.
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # They would add FREESPEED_* variables.
      securityContext:
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      initContainers:
        - name: sidecar
          image: freespeed
          restartPolicy: Always # It starts before the driver and stops after it.
          envFrom:
            - configMapRef: { name: freespeed }
          env:
            - { name: FREESPEED_RATE, value: "0" } # Pods restart with nobody watching.
            - { name: FREESPEED_POLICY_TOKEN_FILE, value: /secrets/policy }
            - { name: FREESPEED_DRIVER_TOKEN_FILE, value: /secrets/driver }
            - { name: FREESPEED_OPERATOR_TOKEN_FILE, value: /secrets/operator }
            - { name: FREESPEED_LIMIT_TOKEN_FILE, value: /secrets/limit }
          ports:
            - { name: fs-grpc, containerPort: 50051 }
            - { name: fs-metrics, containerPort: 9464 }
          # These come to the pod's address, with no token and no TLS. A paused sidecar passes.
          startupProbe:
            grpc: { port: 50051 }
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 30
          readinessProbe:
            grpc: { port: 50051 }
            periodSeconds: 10
            timeoutSeconds: 5
          livenessProbe:
            grpc: { port: 50051 }
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            requests: { cpu: 500m, memory: 256Mi }
            limits: { memory: 1Gi } # No CPU limit: throttling makes ticks late.
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: tokens, mountPath: /secrets, readOnly: true }
            - { name: state, mountPath: /state }
      containers:
        - name: driver
          image: driver # Yours, with the devices and resources that it needs.
          env:
            - { name: FREESPEED_ADDRESS, value: "localhost:50051" }
            - { name: FREESPEED_TOKEN_FILE, value: /secrets/driver }
          volumeMounts:
            - { name: driver-token, mountPath: /secrets, readOnly: true }
      volumes:
        - name: state
          persistentVolumeClaim: { claimName: freespeed }
        - name: tokens
          secret:
            secretName: freespeed
            defaultMode: 0440
            items:
              - { key: policy, path: policy }
              - { key: driver, path: driver }
              - { key: operator, path: operator }
              - { key: limit, path: limit }
        - name: driver-token
          secret:
            secretName: freespeed
            defaultMode: 0440
            items:
              - { key: driver, path: driver }
