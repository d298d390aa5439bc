{{- $classes := list (include "usher.priorityClass" .Values.webhooks) (include "usher.priorityClass" .Values.controllers) }}
{{- if or (has "system-cluster-critical" $classes) (has "system-node-critical" $classes) }}
---
# Outside kube-system, GKE admits a pod of these classes only under a quota that names them.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: usher-critical-pods
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "usher.labels" . | nindent 4 }}
spec:
  hard: {pods: 1k}
  scopeSelector:
    matchExpressions:
    - {scopeName: PriorityClass, operator: In, values: [system-cluster-critical, system-node-critical]}
{{- end }}
