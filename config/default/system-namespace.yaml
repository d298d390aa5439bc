apiVersion: v1
kind: Namespace
metadata:
  name: usher-system
  labels:
    app.kubernetes.io/name: usher
    pod-security.kubernetes.io/enforce: restricted
