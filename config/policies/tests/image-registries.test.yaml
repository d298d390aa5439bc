policies: [../image-registries.yaml]

tests:
- name: a listed registry
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      containers: [{name: app, image: "registry.example.com/team/app:1"}]
      volumes: [{name: tmp, emptyDir: {}}, {name: model, image: {reference: registry.example.com/model}}]
  expect: {verdict: Allow}

- name: a host that only starts the same
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      containers: [{name: app, image: "registry.example.com.other.test/app"}]
  expect:
    verdict: Deny
    rules: [containers]
    messages: ["container app runs registry.example.com.other.test/app; use an image from registry.example.com"]

- name: another port
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      containers: [{name: app, image: "registry.example.com:5000/app"}]
  expect:
    verdict: Deny
    rules: [containers]

- name: the registry as a path
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      containers: [{name: app, image: "other.test/registry.example.com/app"}]
  expect:
    verdict: Deny
    rules: [containers]

- name: an image with the registry's name and no registry
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      containers: [{name: app, image: "registry.example.com:1"}]
  expect:
    verdict: Deny
    rules: [containers]

- name: no registry, in an init container
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      containers: [{name: app, image: "registry.example.com/team/app:1"}]
      initContainers: [{name: setup, image: "busybox"}]
  expect:
    verdict: Deny
    rules: [containers]
    messages: ["spec.initContainers[0].image: container setup runs busybox;"]

- name: an older pod with an ephemeral container can still be labelled
  oldObject:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      containers: [{name: app, image: "registry.example.com/team/app:1"}]
      ephemeralContainers: [{name: debug, image: "tools/debug"}]
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a, labels: {edited: "yes"}}
    spec:
      containers: [{name: app, image: "registry.example.com/team/app:1"}]
      ephemeralContainers: [{name: debug, image: "tools/debug"}]
  expect:
    verdict: Warn
    rules: [containers]
    messages: ["container debug runs tools/debug;"]

- name: an image volume
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      containers: [{name: app, image: "registry.example.com/team/app:1"}]
      volumes: [{name: tmp, emptyDir: {}}, {name: model, image: {reference: other.test/model}}]
  expect:
    verdict: Deny
    rules: [volumes]
    messages: ["volume model mounts other.test/model;"]

- name: one refused image cannot be swapped for another
  oldObject:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      containers: [{name: app, image: "busybox"}]
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      containers: [{name: app, image: "nginx"}]
  expect:
    verdict: Deny
    rules: [containers]

- name: a digest
  object:
    {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: c0, image: "registry.example.com/team/app@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"}]}}
  expect: {verdict: Allow}

- name: names on Docker Hub
  object:
    {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: c0, image: "nginx"},
      {name: c1, image: "bitnami/redis:7"},
      {name: c2, image: "docker.io/nginx"},
      {name: c3, image: "index.docker.io/bitnami/redis"}]}}
  expect:
    verdict: Deny
    rules: [containers]
    messages:
    - "c0 runs nginx"
    - "c1 runs"
    - "c2 runs"
    - "c3 runs"

- name: a debug container
  subresource: ephemeralcontainers
  oldObject:
    {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: c0, image: "registry.example.com/team/app:1"}]}}
  object:
    {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: c0, image: "registry.example.com/team/app:1"}],
      ephemeralContainers: [{name: e0, image: "busybox"}]}}
  expect:
    verdict: Deny
    rules: [containers]
    messages: ["spec.ephemeralContainers[0].image: container e0 runs busybox;"]

- name: a listed image can be updated beside an older one that is not
  oldObject:
    {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: c0, image: "busybox"}, {name: c1, image: "registry.example.com/team/app:1"}]}}
  object:
    {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: c0, image: "busybox"}, {name: c1, image: "registry.example.com/team/app:2"}]}}
  expect:
    verdict: Warn
    rules: [containers]
