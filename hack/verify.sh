#!/bin/sh
# Fails if go.mod is untidy or unfit for go install, or if regenerating changes anything.
set -eu
cd "$(dirname "$0")/.."

go mod tidy -diff
# This fails if one of Kubernetes' staging modules has lost its version; see hack/staging.
go list -m all >/dev/null
if go mod edit -json | grep -Eq '"(Replace|Exclude)": \['; then
	echo "go install ...@version refuses a go.mod that has a replace or an exclude directive; remove it." >&2
	exit 1
fi

state() { git ls-files --cached --others --exclude-standard | while read -r file; do [ ! -f "$file" ] || cksum "$file"; done; }
before=$(state)
hack/generate.sh
if [ "$before" != "$(state)" ]; then
	echo "Generated files were out of date and have been regenerated; commit them:" >&2
	git status --short >&2
	exit 1
fi
