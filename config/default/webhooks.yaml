# Generated from the chart by make generate.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: usher-webhooks
  namespace: "usher-system"
  labels:
    app.kubernetes.io/name: usher
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: usher
      app.kubernetes.io/component: webhooks
---
apiVersion: v1
kind: Service
metadata:
  name: usher-webhooks
  namespace: "usher-system"
  labels:
    app.kubernetes.io/name: usher
spec:
  selector:
    app.kubernetes.io/name: usher
    app.kubernetes.io/component: webhooks
  ports:
  - {name: webhooks, port: 443, targetPort: webhooks}
---
# Usher fills this in and may not create it. So it goes with the release, and stays away if deleted.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: usher
  labels:
    app.kubernetes.io/name: usher
  # AKS would add selectors to the webhooks, and Usher would take them out again.
  annotations: {admissions.enforcer/disabled: "true"}
---
# Usher fills this in and may not create it. So it goes with the release, and stays away if deleted.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: usher
  labels:
    app.kubernetes.io/name: usher
  # AKS would add selectors to the webhooks, and Usher would take them out again.
  annotations: {admissions.enforcer/disabled: "true"}
---
# This never has a webhook. Usher names the exempt namespaces here, for those who may not read the secret in the others.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: usher-exemptions
  labels:
    app.kubernetes.io/name: usher
