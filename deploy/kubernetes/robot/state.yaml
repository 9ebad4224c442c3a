# A pause, the rate and the limits outlast the pod here. The file takes a few hundred bytes.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: freespeed
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: { storage: 16Mi }
