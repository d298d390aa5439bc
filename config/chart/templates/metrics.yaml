apiVersion: v1
kind: Service
metadata:
  name: usher-metrics
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "usher.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "usher.labels" . | nindent 4 }}
  ports:
  - {name: metrics, port: 8443, targetPort: metrics}
