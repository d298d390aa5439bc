policies: [../no-latest-tag.yaml]

tests:
- name: versions
  object:
    {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: c0, image: "nginx:1.27"},
      {name: c1, image: "registry.example.com:5000/team/app:v1"},
      {name: c2, image: "app:latest-alpine"},
      {name: c3, image: "app:not-latest"},
      {name: c4, image: "latest/latest:1"}]}}
  expect: {verdict: Allow}

- name: digests, even beside latest
  object:
    {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: c0, image: "nginx@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"},
      {name: c1, image: "nginx:latest@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"}]}}
  expect: {verdict: Allow}

- name: latest
  object:
    {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: c0, image: "nginx:1.27"}, {name: c1, image: "ghcr.io/team/app:latest"}]}}
  expect:
    verdict: Deny
    rules: [containers]
    messages: ["spec.containers[1].image: container c1 runs ghcr.io/team/app:latest, which is whatever was pushed last"]

- name: no tag
  object:
    {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: c0, image: "nginx"}]}}
  expect:
    verdict: Deny
    rules: [containers]

- name: a port is no tag
  object:
    {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: c0, image: "registry.example.com:5000/team/app"}]}}
  expect:
    verdict: Deny
    rules: [containers]

- name: an init container in a Deployment
  object:
    {apiVersion: apps/v1, kind: Deployment, metadata: {name: a}, spec: {selector: {matchLabels: {app: a}}, template: {
      metadata: {labels: {app: a}}, spec: {containers: [{name: c0, image: "app:1"}], initContainers: [{name: i0, image: "busybox"}]}}}}
  expect:
    verdict: Deny
    rules: [containers]
    messages: ["spec.template.spec.initContainers[0].image: container i0 runs busybox"]

- name: a debug container
  subresource: ephemeralcontainers
  oldObject:
    {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: c0, image: "app:1"}]}}
  object:
    {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: c0, image: "app:1"}],
      ephemeralContainers: [{name: e0, image: "busybox"}]}}
  expect:
    verdict: Deny
    rules: [containers]
    messages: ["spec.ephemeralContainers[0].image"]

- name: an image volume
  object:
    {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: c0, image: "app:1"}],
      volumes: [{name: tmp, emptyDir: {}}, {name: a, image: {reference: "model:3"}}, {name: b, image: {reference: model}}]}}
  expect:
    verdict: Deny
    rules: [volumes]
    messages: ["spec.volumes[2].image.reference: volume b mounts model"]

- name: an older container may stay while another changes
  oldObject:
    {apiVersion: apps/v1, kind: Deployment, metadata: {name: a}, spec: {selector: {matchLabels: {app: a}}, template: {
      metadata: {labels: {app: a}}, spec: {containers: [{name: c0, image: "busybox"}, {name: c1, image: "app:1"}]}}}}
  object:
    {apiVersion: apps/v1, kind: Deployment, metadata: {name: a}, spec: {selector: {matchLabels: {app: a}}, template: {
      metadata: {labels: {app: a}}, spec: {containers: [{name: c0, image: "busybox"}, {name: c1, image: "app:2"}]}}}}
  expect:
    verdict: Warn
    rules: [containers]

- name: but none may join it
  oldObject:
    {apiVersion: apps/v1, kind: Deployment, metadata: {name: a}, spec: {selector: {matchLabels: {app: a}}, template: {
      metadata: {labels: {app: a}}, spec: {containers: [{name: c0, image: "busybox"}]}}}}
  object:
    {apiVersion: apps/v1, kind: Deployment, metadata: {name: a}, spec: {selector: {matchLabels: {app: a}}, template: {
      metadata: {labels: {app: a}}, spec: {containers: [{name: c0, image: "busybox"}, {name: c1, image: "busybox"}]}}}}
  expect:
    verdict: Deny
    rules: [containers]
    messages: ["spec.template.spec.containers[1].image: container c1"]
