{{- if or (has .Release.Namespace (list .Values.reservations.namespace .Values.proxies.namespace)) (eq .Values.reservations.namespace .Values.proxies.namespace) }}
{{- fail "the release, reservations.namespace and proxies.namespace need three different namespaces; the last two are deleted with the release" }}
{{- end }}
{{- if .Values.reservations.enabled }}
---
apiVersion: v1
kind: Namespace
metadata:
  name: {{ quote .Values.reservations.namespace }}
  labels:
    {{- include "usher.labels" . | nindent 4 }}
    # Placeholders meet the restricted level, but only this one admits their host ports.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: usher-placeholder
  labels: {{- include "usher.labels" . | nindent 4 }}
value: {{ int .Values.reservations.priority }}
preemptionPolicy: Never
description: Usher's placeholder pods, which hold capacity for ProvisioningRequests and never preempt.
{{- end }}
{{- if .Values.proxies.enabled }}
---
apiVersion: v1
kind: Namespace
metadata:
  name: {{ quote .Values.proxies.namespace }}
  labels:
    {{- include "usher.labels" . | nindent 4 }}
    pod-security.kubernetes.io/enforce: restricted
{{- end }}
