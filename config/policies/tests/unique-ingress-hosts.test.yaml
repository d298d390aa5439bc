policies: [../unique-ingress-hosts.yaml]

context:
- {apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web, namespace: shop},
  spec: {rules: [{host: "shop.example.com"}, {}, {host: "*.shop.example.com"}]}}
- {apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web, namespace: blog},
  spec: {rules: [{host: "deep.www.example.org"}, {host: "intranet"}]}}
- {apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web, namespace: fallback},
  spec: {defaultBackend: {service: {name: web, port: {number: 80}}}}}

tests:
- name: a free host
  object:
    {apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web, namespace: team},
      spec: {rules: [{host: "team.example.com"}]}}
  expect: {verdict: Allow}

- name: hosts that only look alike
  object:
    {apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web, namespace: team},
      spec: {rules: [{host: "myshop.example.com"}, {host: "shop.example.com.other.test"}]}}
  expect: {verdict: Allow}

- name: a host of another namespace
  object:
    {apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web, namespace: team},
      spec: {rules: [{host: "team.example.com"}, {host: "shop.example.com"}]}}
  expect:
    verdict: Deny
    rules: [unique-host]
    messages: ["spec.rules[1].host: another namespace has the host shop.example.com; choose another"]

- name: a host of one label
  object:
    {apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web, namespace: team},
      spec: {rules: [{host: "intranet"}]}}
  expect:
    verdict: Deny
    rules: [unique-host]

- name: a namespace may repeat its own
  object:
    {apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: canary, namespace: shop},
      spec: {rules: [{host: "shop.example.com"}, {host: "eu.shop.example.com"}, {host: "*.shop.example.com"}]}}
  expect: {verdict: Allow}

- name: a rule without a host
  object:
    {apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web, namespace: team},
      spec: {rules: [{}]}}
  expect: {verdict: Allow}

- name: no rules
  object:
    {apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web, namespace: team},
      spec: {defaultBackend: {service: {name: web, port: {number: 80}}}}}
  expect: {verdict: Allow}

- name: the same wildcard
  object:
    {apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web, namespace: team},
      spec: {rules: [{host: "*.shop.example.com"}]}}
  expect:
    verdict: Deny
    rules: [unique-host]

- name: a name under a wildcard
  object:
    {apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web, namespace: team},
      spec: {rules: [{host: "pay.shop.example.com"}]}}
  expect:
    verdict: Deny
    rules: [under-wildcard]
    messages: ["another namespace has a wildcard that covers pay.shop.example.com"]

- name: a wildcard over a name
  object:
    {apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web, namespace: team},
      spec: {rules: [{host: "*.example.com"}]}}
  expect:
    verdict: Deny
    rules: [wildcard]
    messages: ["*.example.com covers a host of another namespace"]

- name: a wildcard has only one label
  object:
    {apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web, namespace: team},
      spec: {rules: [{host: "a.b.shop.example.com"}, {host: "*.example.org"}]}}
  expect: {verdict: Allow}

- name: an older duplicate can move, and get a free host
  oldObject:
    {apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web, namespace: team},
      spec: {rules: [{host: "shop.example.com"}]}}
  object:
    {apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web, namespace: team},
      spec: {rules: [{host: "team.example.com"}, {host: "shop.example.com"}]}}
  expect:
    verdict: Warn
    rules: [unique-host]

- name: but not another that is taken
  oldObject:
    {apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web, namespace: team},
      spec: {rules: [{host: "shop.example.com"}]}}
  object:
    {apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web, namespace: team},
      spec: {rules: [{host: "shop.example.com"}, {host: "intranet"}]}}
  expect:
    verdict: Deny
    rules: [unique-host]
    messages: ["spec.rules[1].host: another namespace has the host intranet"]
