# The default installation, with certificates from cert-manager.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../default
- rbac.yaml
patches:
- target: {kind: Deployment}
  patch: |-
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --cert-manager}
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --exempt-namespaces=cert-manager}
