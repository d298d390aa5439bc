apiVersion: v1
kind: Service
metadata:
  name: usher-webhooks
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "usher.labels" . | nindent 4 }}
spec:
  selector: {{- include "usher.selector" "webhooks" | nindent 4 }}
  ports:
  - {name: webhooks, port: 443, targetPort: webhooks}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: usher-webhooks
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "usher.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "usher.selector" "webhooks" | nindent 6 }}
{{- range list "Mutating" "Validating" }}
---
# Usher fills this in and may not create it. So it goes with the release, and stays away if deleted.
apiVersion: admissionregistration.k8s.io/v1
kind: {{ . }}WebhookConfiguration
metadata:
  name: usher
  labels: {{- include "usher.labels" . | nindent 4 }}
{{- end }}
