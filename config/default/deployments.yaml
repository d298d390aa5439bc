# Generated from the chart by make generate.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: usher-webhooks
  namespace: "usher-system"
  labels:
    app.kubernetes.io/name: usher
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: usher-controllers
  namespace: "usher-system"
  labels:
    app.kubernetes.io/name: usher
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: usher-webhooks
  namespace: "usher-system"
  labels:
    app.kubernetes.io/name: usher
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: usher
      app.kubernetes.io/component: webhooks
  strategy:
    # On the host's network, a pod more would need a node more.
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels:
        app.kubernetes.io/component: webhooks
        app.kubernetes.io/name: usher
    spec:
      serviceAccountName: usher-webhooks
      terminationGracePeriodSeconds: 35
      priorityClassName: "system-cluster-critical"
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        matchLabelKeys: [pod-template-hash]
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: usher
            app.kubernetes.io/component: webhooks
      - topologyKey: topology.kubernetes.io/zone
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        matchLabelKeys: [pod-template-hash]
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: usher
            app.kubernetes.io/component: webhooks
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: usher
        image: "usher:dev"
        imagePullPolicy: IfNotPresent
        args:
        - serve
        - --run=webhooks
        - --health-address=:8081
        - --metrics-address=:8443
        - --webhook-address=:9443
        - --shutdown-delay=5s
        - --system-namespace=usher-system
        - --reservation-namespace=usher-reservations
        - --proxy-namespace=usher-proxies
        - --gpu-classes=true
        - --member-clusters=true
        - --proxies=true
        - --reservations=true
        - --audit-interval=10m
        - --audit-reports=true
        - --log-level=info
        - --metrics-auth
        env:
        - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        - {name: GOMEMLIMIT, value: 512MiB}
        ports:
        - {name: health, containerPort: 8081}
        - {name: metrics, containerPort: 8443}
        - {name: webhooks, containerPort: 9443}
        readinessProbe:
          httpGet: {path: /readyz, port: health}
          periodSeconds: 2
          timeoutSeconds: 2
        livenessProbe:
          httpGet: {path: /healthz, port: health}
          timeoutSeconds: 5
          failureThreshold: 6
        resources:
          limits:
            memory: 768Mi
          requests:
            cpu: 100m
            memory: 128Mi
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: usher-controllers
  namespace: "usher-system"
  labels:
    app.kubernetes.io/name: usher
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: usher
      app.kubernetes.io/component: controllers
  strategy:
    # On the host's network, a pod more would need a node more.
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels:
        app.kubernetes.io/component: controllers
        app.kubernetes.io/name: usher
    spec:
      serviceAccountName: usher-controllers
      terminationGracePeriodSeconds: 30
      priorityClassName: "system-cluster-critical"
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        matchLabelKeys: [pod-template-hash]
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: usher
            app.kubernetes.io/component: controllers
      - topologyKey: topology.kubernetes.io/zone
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        matchLabelKeys: [pod-template-hash]
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: usher
            app.kubernetes.io/component: controllers
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: usher
        image: "usher:dev"
        imagePullPolicy: IfNotPresent
        args:
        - serve
        - --run=controllers
        - --health-address=:8081
        - --metrics-address=:8443
        - "--gateway-pods={\"nodeSelector\":{},\"priorityClassName\":\"\",\"replicas\":2,\"resources\":{\"limits\":{\"memory\":\"512Mi\"},\"requests\":{\"cpu\":\"50m\",\"memory\":\"64Mi\"}},\"tolerations\":[]}"
        - --system-namespace=usher-system
        - --reservation-namespace=usher-reservations
        - --proxy-namespace=usher-proxies
        - --gpu-classes=true
        - --member-clusters=true
        - --proxies=true
        - --reservations=true
        - --audit-interval=10m
        - --audit-reports=true
        - --log-level=info
        - --metrics-auth
        env:
        - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        - {name: GOMEMLIMIT, value: 682MiB}
        ports:
        - {name: health, containerPort: 8081}
        - {name: metrics, containerPort: 8443}
        readinessProbe:
          httpGet: {path: /readyz, port: health}
          periodSeconds: 2
          timeoutSeconds: 2
        livenessProbe:
          httpGet: {path: /healthz, port: health}
          timeoutSeconds: 5
          failureThreshold: 6
        resources:
          limits:
            memory: 1Gi
          requests:
            cpu: 100m
            memory: 256Mi
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
