apiVersion: v2
name: usher
description: Admission control for capacity on Kubernetes
type: application
version: 0.1.0
appVersion: dev
kubeVersion: ">=1.34.0-0"
