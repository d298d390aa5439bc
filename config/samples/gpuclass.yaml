# The H100 nodes. Its status counts their devices, and a pod with the label
# usher.dev/gpu-class: h100 is steered to them.
apiVersion: usher.dev/v1alpha1
kind: GPUClass
metadata:
  name: h100
spec:
  vendor: NVIDIA
  model: H100
  resourceName: nvidia.com/gpu
  nodeSelector:
    nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3
  maxCount: 8
