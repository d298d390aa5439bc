apiVersion: v1
kind: Pod
metadata:
  name: first
  namespace: team
  labels: {usher.dev/gpu-class: h100}
  annotations: {autoscaling.x-k8s.io/consume-provisioning-request: training, autoscaling.x-k8s.io/provisioning-class-name: reserve.usher.dev}
spec:
  containers: [{name: train, image: trainer, resources: {limits: {nvidia.com/gpu: 8, cpu: 1500m}}}]
---
# Someone else's gate keeps this one waiting until after the upgrade.
apiVersion: v1
kind: Pod
metadata:
  name: second
  namespace: team
  labels: {usher.dev/gpu-class: h100}
  annotations: {autoscaling.x-k8s.io/consume-provisioning-request: training, autoscaling.x-k8s.io/provisioning-class-name: reserve.usher.dev}
spec:
  schedulingGates: [{name: example.com/data}]
  containers: [{name: train, image: trainer, resources: {limits: {nvidia.com/gpu: 8, cpu: 1500m}}}]
