# Empty, so that no token is ever committed: the pod waits until the keys `policy`, `driver` and
# `operator` are filled in, as docs/deployment.md shows. Applying this again leaves them alone.
apiVersion: v1
kind: Secret
metadata:
  name: freespeed
type: Opaque
