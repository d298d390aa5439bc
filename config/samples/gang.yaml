# A Job whose two workers start together or not at all. The label is all that it takes.
apiVersion: batch/v1
kind: Job
metadata:
  name: pretrain
  namespace: team-a
  labels:
    usher.dev/gang: "true"
spec:
  parallelism: 2
  completions: 2
  template:
    spec:
      restartPolicy: Never
      nodeSelector:
        nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3
      containers:
      - name: train
        image: example.com/train:1.0
        resources:
          limits: {nvidia.com/gpu: "2"}
