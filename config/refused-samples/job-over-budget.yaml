# A plain Job, which names no request. It is admitted with a warning, and three of its four pods are refused
# until there is room: the request and the gang in ../samples already hold 20 of the team's 24 GPUs.
apiVersion: batch/v1
kind: Job
metadata:
  name: finetune
  namespace: team-a
spec:
  parallelism: 4
  completions: 4
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: tune
        image: example.com/tune:1.0
        resources:
          limits: {nvidia.com/gpu: "4"}
