# Generated from the chart by make generate.
---
apiVersion: v1
kind: Service
metadata:
  name: usher-metrics
  namespace: "usher-system"
  labels:
    app.kubernetes.io/name: usher
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: usher
  ports:
  - {name: metrics, port: 8443, targetPort: metrics}
