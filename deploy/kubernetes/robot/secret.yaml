# Empty, so that no token is ever committed: the pod waits until the keys `policy`, `driver`,
# `operator` and `limit` are filled in, as docs/deployment.md shows. Applying this again keeps them.
apiVersion: v1
kind: Secret
metadata:
  name: freespeed
type: Opaque
