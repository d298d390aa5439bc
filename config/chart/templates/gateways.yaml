{{- /* Values that are reused from an old release have no gateway. */}}
{{- $gateway := .Values.proxies.gateway | default dict }}
{{- if and .Values.proxies.enabled (dig "networkPolicies" true $gateway) }}
---
# A gateway's proxy port needs the pool's login. Its metrics need none, and name a tenant's proxies.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: usher-gateways
  namespace: {{ quote .Values.proxies.namespace }}
  labels: {{- include "usher.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: usher-gateway}
  policyTypes: [Ingress]
  ingress:
  - ports: [{port: 3128}]
  - ports: [{port: 8080}]
    from:
    - namespaceSelector:
        matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ prepend ($gateway.metricsNamespaces | default list) .Release.Namespace | toJson }}}
---
# A pool's members serve the gateways, and Usher's probes.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: usher-pool-members
  namespace: {{ quote .Values.proxies.namespace }}
  labels: {{- include "usher.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {usher.dev/pool-member: "true"}
  policyTypes: [Ingress]
  ingress:
  - from:
    - podSelector:
        matchLabels: {app.kubernetes.io/name: usher-gateway}
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: {{ quote .Release.Namespace }}}
{{- end }}
