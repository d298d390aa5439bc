policies: [../gpu-tolerations.yaml]

tests:
- name: no resources
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      containers: [{name: app, image: app}]
  expect:
    verdict: Allow
    fields:
      spec.tolerations: null

- name: zero GPUs
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      containers: [{name: app, image: app, resources: {limits: {nvidia.com/gpu: 0}}}]
  expect:
    verdict: Allow
    fields:
      spec.tolerations: null

- name: GPUs as a limit alone
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      containers: [{name: app, image: app, resources: {limits: {nvidia.com/gpu: 1}}}]
  expect:
    verdict: Allow
    fields:
      spec.tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]

- name: AMD, and MIG in an init container, after the pod's own
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      containers: [{name: app, image: app, resources: {limits: {amd.com/gpu: 1}}}]
      initContainers: [{name: warm, image: app, resources: {limits: {nvidia.com/mig-1g.10gb: 1}}}]
      tolerations: [{key: spot, operator: Exists}]
  expect:
    verdict: Allow
    fields:
      spec.tolerations:
      - {key: spot, operator: Exists}
      - {key: amd.com/gpu, operator: Exists, effect: NoSchedule}
      - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}

- name: a pod that tolerates everything
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      containers: [{name: app, image: app, resources: {limits: {nvidia.com/gpu: 1}}}]
      tolerations: [{operator: Exists}]
  expect:
    verdict: Allow
    fields:
      spec.tolerations: [{operator: Exists}]

- name: a narrower toleration is not widened
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      containers: [{name: app, image: app, resources: {limits: {nvidia.com/gpu: 1}}}]
      tolerations: [{key: nvidia.com/gpu, value: a100}]
  expect:
    verdict: Allow
    fields:
      spec.tolerations: [{key: nvidia.com/gpu, value: a100}]

- name: a toleration of another effect is not enough
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      containers: [{name: app, image: app, resources: {limits: {nvidia.com/gpu: 1}}}]
      tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoExecute}]
  expect:
    verdict: Allow
    fields:
      spec.tolerations[1]: {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}

- name: a PodTemplate
  object:
    apiVersion: v1
    kind: PodTemplate
    metadata: {name: a}
    template:
      spec:
        containers: [{name: app, image: app, resources: {limits: {nvidia.com/gpu: 1}}}]
  expect:
    verdict: Allow
    fields:
      template.spec.tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]

- name: an update gets back what it left out
  oldObject:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      containers: [{name: app, image: app, resources: {limits: {nvidia.com/gpu: 1}}}]
      tolerations: [{key: spot, operator: Exists}, {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      containers: [{name: app, image: app, resources: {limits: {nvidia.com/gpu: 1}}}]
      tolerations: [{key: spot, operator: Exists}]
  expect:
    verdict: Allow
    fields:
      spec.tolerations: [{key: spot, operator: Exists}, {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]

- name: an older pod's spec stays as it is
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
    verdict: Allow
    fields:
      spec.tolerations: null

- name: GPUs by claims
  context: [dra.yaml]
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      containers: [{name: app, image: app, resources: {claims: [{name: a}, {name: b}]}}]
      resourceClaims: [{name: a, resourceClaimTemplateName: nvidia}, {name: b, resourceClaimName: mi300}]
  expect:
    verdict: Allow
    fields:
      spec.tolerations:
      - {key: amd.com/gpu, operator: Exists, effect: NoSchedule}
      - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}

- name: a DeviceClass's own name as a limit
  context: [dra.yaml]
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      containers: [{name: app, image: app, resources: {limits: {deviceclass.resource.kubernetes.io/mi300: 1}}}]
  expect:
    verdict: Allow
    fields:
      spec.tolerations: [{key: amd.com/gpu, operator: Exists, effect: NoSchedule}]

- name: a claim on what is no GPU
  context: [dra.yaml]
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      containers: [{name: app, image: app, resources: {claims: [{name: nic}]}}]
      resourceClaims: [{name: nic, resourceClaimTemplateName: nic}]
  expect:
    verdict: Allow
    fields:
      spec.tolerations: null

- name: a PodTemplate with a claim
  context: [dra.yaml]
  object:
    apiVersion: v1
    kind: PodTemplate
    metadata: {name: a}
    template:
      spec:
        containers: [{name: app, image: app, resources: {claims: [{name: gpu}]}}]
        resourceClaims: [{name: gpu, resourceClaimTemplateName: nvidia}]
  expect:
    verdict: Allow
    fields:
      template.spec.tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]

- name: an update that leaves out no toleration reads no claim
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
    verdict: Allow
    fields:
      spec.tolerations: null
