policies: [../pod-labels.yaml]

tests:
- name: a labelled pod
  object:
    {apiVersion: v1, kind: Pod, metadata: {name: a, labels: {app.kubernetes.io/name: shop}}, spec: {containers: [{name: c0, image: "app"}]}}
  expect: {verdict: Allow}

- name: no labels at all
  object:
    {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: c0, image: "app"}]}}
  expect:
    verdict: Deny
    rules: [labels]
    messages: ["has no value for app.kubernetes.io/name; set each label on the pod, or in its template"]

- name: an empty value
  object:
    {apiVersion: v1, kind: Pod, metadata: {name: a, labels: {app.kubernetes.io/name: ""}}, spec: {containers: [{name: c0, image: "app"}]}}
  expect:
    verdict: Deny
    rules: [labels]

- name: a labelled template
  object:
    {apiVersion: apps/v1, kind: Deployment, metadata: {name: a}, spec: {selector: {matchLabels: {app: a}}, template: {
      metadata: {labels: {app: a, app.kubernetes.io/name: shop}}, spec: {containers: [{name: c0, image: "app"}]}}}}
  expect: {verdict: Allow}

- name: a label on the Deployment alone
  object:
    {apiVersion: apps/v1, kind: Deployment, metadata: {name: a, labels: {app.kubernetes.io/name: shop}},
      spec: {selector: {matchLabels: {app: a}}, template: {
      metadata: {labels: {app: a}}, spec: {containers: [{name: c0, image: "app"}]}}}}
  expect:
    verdict: Deny
    rules: [labels]
    messages: ["spec.template.metadata.labels: has no value"]

- name: an update cannot remove the label
  oldObject:
    {apiVersion: v1, kind: Pod, metadata: {name: a, labels: {app.kubernetes.io/name: shop}}, spec: {containers: [{name: c0, image: "app"}]}}
  object:
    {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: c0, image: "app"}]}}
  expect:
    verdict: Deny
    rules: [labels]
