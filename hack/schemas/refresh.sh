#!/bin/sh
# Regenerates the schemas of Flux's and Argo CD's kinds. It needs bin/controller-gen.
# For a newer Flux, first raise its modules in this folder's go.mod. The other kinds are described by the packages here.
set -eu
cd "$(dirname "$0")"

crds=$(mktemp -d)
trap 'rm -r "$crds"' EXIT
# Flux may need a newer Go than Usher does.
export GOTOOLCHAIN=auto
go mod tidy
# shellcheck disable=SC2046 # Each package is one word.
../../bin/controller-gen crd:maxDescLen=0 "output:crd:dir=$crds" paths=./argocd/... paths=./extensions/... paths=./image/... \
	$(go list -f '{{join .Imports "\n"}}' . | sed -n 's|^github.com/fluxcd/|paths=&|p')

cd ../..
deployers=./internal/offline/deployers
rm -f $deployers/crds/*.json.gz
go run $deployers/pack "$crds" $deployers/crds
