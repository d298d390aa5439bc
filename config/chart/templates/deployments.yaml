{{- range $part := list "webhooks" "controllers" }}
{{- $values := get $.Values $part }}
{{- $serves := eq $part "webhooks" }}
{{- $ports := list $values.healthPort $values.metricsPort $values.port | compact | toStrings }}
{{- if ne (len $ports) (len (uniq $ports)) }}
{{- fail (printf "the %s would listen on the ports %s; give each a number of its own" $part (join ", " $ports)) }}
{{- end }}
{{- $resources := $values.resources | default dict }}
{{- $clientCA := $values.clientCA | default dict }}
{{- if and $clientCA.names (not $clientCA.configMap) }}
{{- fail "webhooks.clientCA.names is set but would be ignored; also set webhooks.clientCA.configMap" }}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: usher-{{ $part }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "usher.labels" . | nindent 4 }}
  {{- with $values.serviceAccountAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: usher-{{ $part }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "usher.labels" . | nindent 4 }}
spec:
  replicas: {{ $values.replicas }}
  selector:
    matchLabels: {{- include "usher.selector" $part | nindent 6 }}
  strategy:
    # On the host's network, a pod more would need a node more.
    rollingUpdate: {{ ternary "{maxSurge: 0, maxUnavailable: 1}" "{maxSurge: 1, maxUnavailable: 0}" (eq true ($values.hostNetwork | default false)) }}
  template:
    metadata:
      labels: {{- merge (include "usher.selector" $part | fromYaml) ($values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with $values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: usher-{{ $part }}
      terminationGracePeriodSeconds: {{ add 30 ($values.shutdownDelaySeconds | default 0) }}
      {{- if $values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      priorityClassName: {{ include "usher.priorityClass" $values | quote }}
      {{- range $field := list "nodeSelector" "tolerations" "affinity" }}
      {{- with get $values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- with $.Values.image.pullSecrets }}
      imagePullSecrets:
      {{- range . }}
      - name: {{ quote . }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
      {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
      - topologyKey: {{ . }}
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        matchLabelKeys: [pod-template-hash]
        labelSelector:
          matchLabels: {{- include "usher.selector" $part | nindent 12 }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: usher
        image: {{ include "usher.image" $ | quote }}
        imagePullPolicy: {{ $.Values.image.pullPolicy }}
        args:
        - serve
        - --run={{ $part }}
        - --health-address=:{{ $values.healthPort }}
        - --metrics-address=:{{ $values.metricsPort }}
        {{- if $serves }}
        - --webhook-address=:{{ $values.port }}
        - --shutdown-delay={{ $values.shutdownDelaySeconds }}s
        {{- else }}
        {{- with dig "gateway" "pods" dict $.Values.proxies }}
        - {{ printf "--gateway-pods=%s" (toJson .) | quote }}
        {{- end }}
        {{- range dig "gateway" "vendorCIDRs" list $.Values.proxies }}
        - --gateway-vendor-cidrs={{ . }}
        {{- end }}
        {{- end }}
        {{- if $clientCA.configMap }}
        - --client-ca-file=/etc/usher/client-ca/ca.crt
        {{- end }}
        {{- range $clientCA.names }}
        - {{ printf "--client-names=%s" . | quote }}
        {{- end }}
        {{- include "usher.sharedArgs" $ | nindent 8 }}
        env:
        - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        {{- with dig "limits" "memory" "" $resources }}
        - {name: GOMEMLIMIT, value: {{ include "usher.goMemoryLimit" . }}}
        {{- end }}
        {{- range $.Values.env }}
        - {{ toJson . }}
        {{- end }}
        ports:
        - {name: health, containerPort: {{ $values.healthPort }}}
        - {name: metrics, containerPort: {{ $values.metricsPort }}}
        {{- if $serves }}
        - {name: webhooks, containerPort: {{ $values.port }}}
        {{- end }}
        readinessProbe:
          httpGet: {path: /readyz, port: health}
          periodSeconds: 2
          timeoutSeconds: 2
        livenessProbe:
          httpGet: {path: /healthz, port: health}
          timeoutSeconds: 5
          failureThreshold: 6
        resources: {{- toYaml $resources | nindent 10 }}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
      {{- with $clientCA.configMap }}
        volumeMounts:
        - {name: client-ca, mountPath: /etc/usher/client-ca, readOnly: true}
      volumes:
      - {name: client-ca, configMap: {name: {{ quote . }}}}
      {{- end }}
{{- end }}
