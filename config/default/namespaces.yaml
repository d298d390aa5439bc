# Generated from the chart by make generate.
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: usher-placeholder
  labels:
    app.kubernetes.io/name: usher
value: 0
preemptionPolicy: Never
description: Usher's placeholder pods, which hold capacity for ProvisioningRequests and never preempt.
---
apiVersion: v1
kind: Namespace
metadata:
  name: "usher-reservations"
  labels:
    app.kubernetes.io/name: usher
    # Placeholders meet the restricted level, but only this one admits their host ports.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: Namespace
metadata:
  name: "usher-proxies"
  labels:
    app.kubernetes.io/name: usher
    pod-security.kubernetes.io/enforce: restricted
