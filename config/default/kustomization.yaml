# The chart's defaults. Name your image in an overlay, under `images`. The ProvisioningRequest CRD
# is left out, since a cluster may have its own: kubectl create -f config/crd/upstream
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../crd
- system-namespace.yaml
- namespaces.yaml
- priority.yaml
- rbac.yaml
- user-roles.yaml
- deployments.yaml
- gateways.yaml
- webhooks.yaml
- metrics.yaml
