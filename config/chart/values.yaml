# A cluster has one Usher, so the objects' names do not depend on the release's.

image:
  # With no tag. `make image` builds it.
  repository: usher
  # The default is the chart's appVersion. A digest wins over a tag.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Namespaces in which no Policy applies to built-in kinds, beside kube-system and Usher's own.
exemptNamespaces: []
# error, info or debug.
logLevel: info
# Both are given to both Deployments. `usher serve --help` lists the flags.
extraArgs: []
env: []

webhooks:
  replicas: 2
  # For clusters whose API server cannot reach pod addresses. The ports are then the node's, and
  # must be free there: 10250 is the kubelet's.
  hostNetwork: false
  port: 9443
  healthPort: 8081
  metricsPort: 8443
  # How long a stopping replica keeps serving, while the Service forgets it.
  shutdownDelaySeconds: 5
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 768Mi}
  # RBAC rules to get, list and watch the kinds, beside ConfigMap, that policies take parameters from or look up,
  # and to get the custom workloads whose scaling they judge.
  extraRules: []
  # To require a client certificate of the API server, beside the secret in the webhooks' path.
  clientCA:
    # A ConfigMap in Usher's namespace, whose key ca.crt has the CAs.
    configMap: ""
    # Common names or DNS names, of which the certificate must have one. With none, any will do.
    names: []
  # It must be above every tenant's, or their pods can preempt Usher's.
  priorityClassName: system-cluster-critical
  nodeSelector: {}
  tolerations: []
  affinity: {}
  podAnnotations: {}
  podLabels: {}
  serviceAccountAnnotations: {}

controllers:
  # One is the leader, and the others wait.
  replicas: 2
  healthPort: 8081
  metricsPort: 8443
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}
  # RBAC rules to get and list what the audit must see and the built-in role `view` leaves out.
  extraRules: []
  priorityClassName: system-cluster-critical
  nodeSelector: {}
  tolerations: []
  affinity: {}
  podAnnotations: {}
  podLabels: {}
  serviceAccountAnnotations: {}

# Each optional controller has its rights only while it is enabled.
audit:
  enabled: true
  interval: 10m
  # Write findings to openreports.io Reports, where that CRD is installed.
  reports: true
gpuClasses:
  enabled: true
  # While disabled, delete the licence copies. That takes the right to read and delete every Secret.
  deleteLicenses: true
memberClusters:
  enabled: true
proxies:
  enabled: true
  # Holds the pods of the Kubernetes provider, and the gateways of pools.
  namespace: usher-proxies
  gateway:
    # CIDRs inside which a pool's vendors are used although they are not public. Every tenant's pool can reach them.
    vendorCIDRs: []
    # Admit only gateways and Usher to a pool's members, and only metricsNamespaces and Usher's own to a gateway's metrics.
    networkPolicies: true
    metricsNamespaces: []
    # Of each gateway.
    pods:
      replicas: 2
      resources:
        requests: {cpu: 50m, memory: 64Mi}
        limits: {memory: 512Mi}
      priorityClassName: ""
      nodeSelector: {}
      tolerations: []
reservations:
  enabled: true
  # Holds the placeholder pods.
  namespace: usher-reservations
  # Their priority. It must be no lower than that of a pod with no PriorityClass. To change it,
  # delete the PriorityClass usher-placeholder before the upgrade.
  priority: 0

certManager:
  # Without it, Usher issues its own certificates.
  enabled: false
  # Such as ClusterIssuer/internal. Without one, Usher keeps a self-signed Issuer.
  issuer: ""
  # Exempt from policies, or an expired certificate could block the pods that would renew it.
  namespace: cert-manager

# IfAbsent, Always or Never. With a tool that renders the chart and prunes, choose one of the last two.
provisioningRequestCRD: IfAbsent

# Adds Usher's kinds to the built-in roles view, edit and admin.
aggregateRoles: true
