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
  # AKS would add selectors to the webhooks, and Usher would take them out again.
  annotations: {admissions.enforcer/disabled: "true"}
{{- end }}
---
# This never has a webhook. Usher names the exempt namespaces here, for those who may not read the secret in the others.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: usher-exemptions
  labels: {{- include "usher.labels" . | nindent 4 }}
