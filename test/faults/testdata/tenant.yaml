apiVersion: v1
kind: PodTemplate
metadata: {name: worker, labels: {usher.dev/gpu-class: h100}}
template:
  spec:
    runtimeClassName: nvidia
    volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
    containers: [{name: a, image: a, resources: {limits: {nvidia.com/gpu: 4}}}]
---
apiVersion: autoscaling.x-k8s.io/v1
kind: ProvisioningRequest
metadata: {name: train}
spec: {provisioningClassName: reserve.usher.dev, podSets: [{podTemplateRef: {name: worker}, count: 2}]}
---
apiVersion: v1
kind: Pod
metadata: {name: worker, annotations: {autoscaling.x-k8s.io/consume-provisioning-request: train}}
spec:
  containers: [{name: a, image: a, resources: {limits: {nvidia.com/gpu: 4}}}]
---
{apiVersion: usher.dev/v1alpha1, kind: Proxy, metadata: {name: crawler}}
---
{apiVersion: usher.dev/v1alpha1, kind: ProxyPool, metadata: {name: crawlers}, spec: {replicas: 0}}
---
apiVersion: usher.dev/v1alpha1
kind: Work
metadata: {name: settings}
spec:
  cluster: itself
  manifests: [{apiVersion: v1, kind: ServiceAccount, metadata: {name: carried}}]
