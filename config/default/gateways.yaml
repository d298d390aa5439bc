# Generated from the chart by make generate.
---
# A gateway's proxy port needs the pool's login. Its metrics need none, and name a tenant's proxies.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: usher-gateways
  namespace: "usher-proxies"
  labels:
    app.kubernetes.io/name: usher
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
        - {key: kubernetes.io/metadata.name, operator: In, values: ["usher-system"]}
---
# A pool's members serve the gateways, and Usher's probes.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: usher-pool-members
  namespace: "usher-proxies"
  labels:
    app.kubernetes.io/name: usher
spec:
  podSelector:
    matchLabels: {usher.dev/pool-member: "true"}
  policyTypes: [Ingress]
  ingress:
  - from:
    - podSelector:
        matchLabels: {app.kubernetes.io/name: usher-gateway}
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: "usher-system"}
