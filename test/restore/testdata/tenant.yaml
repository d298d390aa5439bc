apiVersion: usher.dev/v1alpha1
kind: Proxy
metadata: {name: crawler}
---
apiVersion: usher.dev/v1alpha1
kind: Proxy
metadata: {name: spare}
---
apiVersion: usher.dev/v1alpha1
kind: Work
metadata: {name: config}
spec:
  cluster: east
  manifests:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: remote}, data: {rate: fast}}
  - {apiVersion: v1, kind: Secret, metadata: {name: token, namespace: remote}, stringData: {token: example}}
---
apiVersion: v1
kind: PodTemplate
metadata: {name: worker}
template:
  spec:
    containers: [{name: main, image: example.com/train:1, resources: {limits: {nvidia.com/gpu: 4}}}]
---
apiVersion: autoscaling.x-k8s.io/v1
kind: ProvisioningRequest
metadata: {name: done}
spec:
  provisioningClassName: check-capacity.autoscaling.x-k8s.io
  podSets: [{podTemplateRef: {name: worker}, count: 3}]
---
apiVersion: autoscaling.x-k8s.io/v1
kind: ProvisioningRequest
metadata: {name: train}
spec:
  provisioningClassName: reserve.usher.dev
  parameters: {BookingSeconds: "3600"}
  podSets: [{podTemplateRef: {name: worker}, count: 1}]
