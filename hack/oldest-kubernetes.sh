#!/bin/sh
# Prints a folder with the control plane of the oldest Kubernetes that Usher supports, after
# installing conda-forge's build into the user's cache folder if need be.
set -eu

version=1.34.3
prefix=${XDG_CACHE_HOME:-$HOME/.cache}/usher/kubernetes-v$version
if [ ! -x "$prefix/bin/kube-apiserver" ]; then
	if ! command -v micromamba >/dev/null; then
		echo "Fetching Kubernetes $version needs micromamba; install it, or set KUBEBUILDER_ASSETS and run go test ./test/e2e" >&2
		exit 1
	fi
	micromamba create -qy -p "$prefix" -c conda-forge kubernetes-server=$version kubernetes-client=$version etcd >&2
fi
echo "$prefix/bin"
