# These meet every policy of the library, in a namespace with a team label.
apiVersion: v1
kind: PodTemplate
metadata: {name: train}
template:
  metadata:
    labels: {app.kubernetes.io/name: train}
  spec:
    securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
    containers:
    - name: train
      image: registry.example.com/train:1
      resources: {limits: {nvidia.com/gpu: "8"}}
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
---
apiVersion: autoscaling.x-k8s.io/v1
kind: ProvisioningRequest
metadata: {name: train}
spec:
  provisioningClassName: best-effort-atomic-scale-up.autoscaling.x-k8s.io
  podSets:
  - {podTemplateRef: {name: train}, count: 2}
---
apiVersion: v1
kind: Pod
metadata:
  name: train
  labels: {app.kubernetes.io/name: train}
  annotations:
    autoscaling.x-k8s.io/consume-provisioning-request: train
    autoscaling.x-k8s.io/provisioning-class-name: best-effort-atomic-scale-up.autoscaling.x-k8s.io
spec:
  tolerations: [{key: spot, operator: Exists}] # A second apply replaces the whole list.
  securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
  containers:
  - name: train
    image: registry.example.com/train:1
    resources: {limits: {nvidia.com/gpu: "8"}}
    securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: train}
spec:
  rules: [{host: train.example.com}]
---
apiVersion: usher.dev/v1alpha1
kind: Proxy
metadata: {name: egress}
spec:
  mode: External
  endpoint: {host: proxy.example.com}
