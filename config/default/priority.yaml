# Generated from the chart by make generate.
---
# Outside kube-system, GKE admits a pod of these classes only under a quota that names them.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: usher-critical-pods
  namespace: "usher-system"
  labels:
    app.kubernetes.io/name: usher
spec:
  hard: {pods: 1k}
  scopeSelector:
    matchExpressions:
    - {scopeName: PriorityClass, operator: In, values: [system-cluster-critical, system-node-critical]}
