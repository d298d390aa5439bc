#!/bin/sh
# For go test -toolexec. Go links each test binary anew in every run, and with Kubernetes' libraries
# that takes longer than most tests do. This keeps each package's latest binary in bin/links, by the
# build ID that Go derives from all of the linker's inputs.
set -eu
case ${1##*/} in link) ;; *) exec "$@" ;; esac
# A hosted runner has no next run, and no gigabytes to spare.
[ -z "${GITHUB_ACTIONS:-}" ] || exec "$@"

id= output= imports= race= previous=
for argument; do
	case $previous in -o) output=$argument ;; -importcfg) imports=$argument ;; esac
	case $argument in -buildid=*) id=$(echo "${argument#*=}" | tr / .) ;; -race) race=-race ;; esac
	previous=$argument
done
[ -n "$id" ] || exec "$@"

package=$(sed -n 's/^packagefile \([^=]*\)=.*/\1/p; q' "$imports")
dir=$(dirname "$0")/../bin/links$race/$package
cp "$dir/id-$id" "$output" 2>/dev/null && exit
"$@"
mkdir -p "$dir"
rm -f "$dir"/id-*
cp "$output" "$dir/$$"
mv "$dir/$$" "$dir/id-$id"
