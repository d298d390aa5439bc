#!/bin/sh
# Regenerates deep copies, CRDs and RBAC, their copies in the chart, and the Kustomize bases.
set -eu
cd "$(dirname "$0")/.."

chart=config/chart
bin/controller-gen object crd paths=./api/... output:crd:dir=config/crd
# No marker reaches the quantities in a map. Kubernetes' pattern for them takes any exponent, and one such as
# 1e-999999999 would hang every client that decodes it. The limits are those of internal/kube/quantity. A status has room for sums.
for crd in config/crd/*.yaml; do
	awk '/^          spec:/ { exponent = 2; size = 100 } /^          status:/ { exponent = 3; size = 1000 }
		/^ *pattern: .*KMGTPE/ {
			print substr($0, 1, index($0, "pattern:") - 1) "maxLength: " size
			$0 = substr($0, 1, index($0, "[eE]") - 1) "[eE](\\+|-)?0*[0-9]{1," exponent "}))?$"
		} { print }' "$crd" >"$crd.new"
	mv "$crd.new" "$crd"
done
bin/controller-gen object paths=./internal/kube/provreq/...
bin/controller-gen rbac:roleName=usher-controllers,fileName=roles.yaml output:rbac:dir=$chart/generated \
	paths=./certs paths=./cmd/... paths=./controllers/... paths=./internal/admission/... paths=./internal/capacity/... paths=./internal/egress/gateway/... paths=./webhooks

cp config/crd/*.yaml config/crd/upstream/*.yaml $chart/generated/
# Under this name, kubectl apply -f passes it by.
(cd config/crd && echo "resources:" && printf -- '- %s\n' *.yaml) >config/crd/Kustomization

# render TEMPLATE [FLAG...] leaves out what differs between versions of Helm.
render() {
	template=$1
	shift
	echo "# Generated from the chart by make generate."
	rendered=$(bin/helm template usher $chart --namespace usher-system --kube-version 1.34.0 --show-only "templates/$template.yaml" "$@")
	echo "$rendered" | grep -v -e '^# Source:' -e '^ *$'
}
for template in deployments gateways metrics namespaces priority rbac user-roles webhooks; do
	render $template >config/default/$template.yaml
done
render rbac --set certManager.enabled=true |
	awk 'function flush() { if (document ~ /^#|name: usher-cert-manager/) printf "%s", document; document = "" }
		/^---$/ { flush() } { document = document $0 "\n" } END { flush() }' >config/cert-manager/rbac.yaml

go run ./internal/kube/apiserver/generate
