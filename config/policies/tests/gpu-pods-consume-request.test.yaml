policies: [../gpu-pods-consume-request.yaml]

tests:
- name: no resources
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      containers: [{name: app, image: app}]
  expect: {verdict: Allow}

- name: zero GPUs, and a device that is no GPU
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      containers: [{name: app, image: app, resources: {limits: {nvidia.com/gpu: 0, nvidia.com/hostdev: 1}}}]
  expect: {verdict: Allow}

- name: GPUs as a limit alone
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      containers: [{name: app, image: app, resources: {limits: {nvidia.com/gpu: 1}}}]
  expect:
    verdict: Deny
    rules: [consume]
    messages: ["container app may have GPUs only from a ProvisioningRequest"]

- name: AMD, and MIG in an init container
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      containers: [{name: app, image: app, resources: {limits: {amd.com/gpu: 1}}}]
      initContainers: [{name: warm, image: app, resources: {limits: {nvidia.com/mig-1g.10gb: 1}}}]
  expect:
    verdict: Deny
    rules: [consume]
    messages: ["container app, container warm may"]

- name: the spelling that Usher gives an unschedulable pod
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a, annotations: {usher.dev/consume-provisioning-request: train}}
    spec:
      containers: [{name: app, image: app, resources: {limits: {nvidia.com/gpu: 1}}}]
  expect: {verdict: Allow}

- name: the annotation
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a, annotations: {autoscaling.x-k8s.io/consume-provisioning-request: train}}
    spec:
      containers: [{name: app, image: app, resources: {limits: {nvidia.com/gpu: 1}}}]
  expect: {verdict: Allow}

- name: its older spelling
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a, annotations: {cluster-autoscaler.kubernetes.io/consume-provisioning-request: train}}
    spec:
      containers: [{name: app, image: app, resources: {limits: {nvidia.com/gpu: 1}}}]
  expect: {verdict: Allow}

- name: an empty annotation
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a, annotations: {autoscaling.x-k8s.io/consume-provisioning-request: ""}}
    spec:
      containers: [{name: app, image: app, resources: {limits: {nvidia.com/gpu: 1}}}]
  expect:
    verdict: Deny
    rules: [consume]

- name: an update cannot remove the annotation
  oldObject:
    apiVersion: v1
    kind: Pod
    metadata: {name: a, annotations: {autoscaling.x-k8s.io/consume-provisioning-request: train}}
    spec:
      containers: [{name: app, image: app, resources: {limits: {nvidia.com/gpu: 1}}}]
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      containers: [{name: app, image: app, resources: {limits: {nvidia.com/gpu: 1}}}]
  expect:
    verdict: Deny
    rules: [consume]

- name: a pod that waits for Kueue
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      containers: [{name: app, image: app, resources: {limits: {nvidia.com/gpu: 1}}}]
      schedulingGates: [{name: kueue.x-k8s.io/admission}]
  expect: {verdict: Allow}

- name: Kueue admits it with a request
  oldObject:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      containers: [{name: app, image: app, resources: {limits: {nvidia.com/gpu: 1}}}]
      schedulingGates: [{name: kueue.x-k8s.io/admission}]
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a, annotations: {autoscaling.x-k8s.io/consume-provisioning-request: train}}
    spec:
      containers: [{name: app, image: app, resources: {limits: {nvidia.com/gpu: 1}}}]
  expect: {verdict: Allow}

- name: the gate cannot go without a request
  oldObject:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      containers: [{name: app, image: app, resources: {limits: {nvidia.com/gpu: 1}}}]
      schedulingGates: [{name: kueue.x-k8s.io/admission}]
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      containers: [{name: app, image: app, resources: {limits: {nvidia.com/gpu: 1}}}]
  expect:
    verdict: Deny
    rules: [consume]

- name: an older pod can still be labelled
  oldObject:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      containers: [{name: app, image: app, resources: {limits: {nvidia.com/gpu: 1}}}]
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a, labels: {edited: "yes"}}
    spec:
      containers: [{name: app, image: app, resources: {limits: {nvidia.com/gpu: 1}}}]
  expect:
    verdict: Warn
    rules: [consume]

- name: a request's own template
  object:
    apiVersion: v1
    kind: PodTemplate
    metadata: {name: a}
    template:
      spec:
        containers: [{name: app, image: app, resources: {limits: {nvidia.com/gpu: 1}}}]
  expect: {verdict: Allow}

- name: GPUs by a claim template
  context: [dra.yaml]
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      containers: [{name: app, image: app, resources: {claims: [{name: gpu}]}}]
      resourceClaims: [{name: gpu, resourceClaimTemplateName: nvidia}]
  expect:
    verdict: Deny
    rules: [consume]
    messages: ["the pod may have GPUs only from a ProvisioningRequest"]

- name: a claim on a class that has a GPU's resource name
  context: [dra.yaml]
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      containers: [{name: app, image: app, resources: {claims: [{name: gpu}]}}]
      resourceClaims: [{name: gpu, resourceClaimName: mi300}]
  expect:
    verdict: Deny
    rules: [consume]

- name: that class's own name as a limit
  context: [dra.yaml]
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      containers: [{name: app, image: app, resources: {limits: {deviceclass.resource.kubernetes.io/mi300: 1}}}]
  expect:
    verdict: Deny
    rules: [consume]

- name: a claim on what is no GPU
  context: [dra.yaml]
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      containers: [{name: app, image: app, resources: {claims: [{name: nic}]}}]
      resourceClaims: [{name: nic, resourceClaimTemplateName: nic}]
  expect: {verdict: Allow}

- name: a claim that is not in the input
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      containers: [{name: app, image: app, resources: {claims: [{name: gpu}]}}]
      resourceClaims: [{name: gpu, resourceClaimTemplateName: nvidia}]
  expect: {verdict: Undecided}

- name: with the annotation, no claim is read
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a, annotations: {autoscaling.x-k8s.io/consume-provisioning-request: train}}
    spec:
      containers: [{name: app, image: app, resources: {claims: [{name: gpu}]}}]
      resourceClaims: [{name: gpu, resourceClaimTemplateName: nvidia}]
  expect: {verdict: Allow}

- name: an older pod with a claim can still be labelled
  context: [dra.yaml]
  oldObject:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      containers: [{name: app, image: app, resources: {claims: [{name: gpu}]}}]
      resourceClaims: [{name: gpu, resourceClaimTemplateName: nvidia}]
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a, labels: {edited: "yes"}}
    spec:
      containers: [{name: app, image: app, resources: {claims: [{name: gpu}]}}]
      resourceClaims: [{name: gpu, resourceClaimTemplateName: nvidia}]
  expect:
    verdict: Warn
    rules: [consume]
